import signal

import pytest

ON_GPU = [pytest.param(name, marks=pytest.mark.gpu) for name in ("cuda", "hybrid")]


@pytest.fixture(params=["cpu", *ON_GPU])
def backend(request):
    return request.param


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_interrupts():
    """A shell's background job starts with SIGINT ignored, and Python then leaves it so."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
