import pytest

ON_GPU = [pytest.param(name, marks=pytest.mark.gpu) for name in ("cuda", "hybrid")]


@pytest.fixture(params=["cpu", *ON_GPU])
def backend(request):
    return request.param
