import ctypes
import dataclasses
import gc

import numpy as np
import pytest
from observation import GEOMETRY, direct_image, direct_predict, error, random_model, random_rows

import wtile

pytestmark = pytest.mark.gpu


@pytest.fixture(params=["cupy", "torch"])
def transfers(request):
    """Functions to the GPU and back. The second takes nothing but that library's GPU arrays."""
    if request.param == "cupy":
        import cupy

        return cupy.asarray, cupy.ndarray.get
    import torch

    def down(tensor):
        assert tensor.is_cuda
        return tensor.cpu().numpy()

    return lambda array: torch.from_numpy(array).cuda(), down


def test_the_gpu_is_listed():
    assert wtile.devices()[0].capability >= (7, 5)


def test_plans_take_and_return_device_arrays(transfers, backend):
    (up, down), rows, model = transfers, random_rows(), random_model()
    plan = wtile.Plan(GEOMETRY, backend=backend)
    given = wtile.Rows(up(rows.uvw), up(rows.frequencies), up(rows.data))
    assert error(down(plan.image(given)), direct_image(rows)) < 1e-4
    assert error(down(plan.image([given])), direct_image(rows)) < 1e-4
    assert error(down(plan.predict(given, up(model))), direct_predict(rows, model)) < 1e-4


def test_the_resident_cycle_stays_on_the_device(transfers, backend):
    (up, down), rows, model = transfers, random_rows(), random_model()
    resident = wtile.Resident(wtile.Plan(GEOMETRY, backend=backend), rows)
    out = up(np.stack([model, model]))[1]
    assert resident.image(out) is out
    assert error(down(out), direct_image(rows)) < 1e-4
    predicted = direct_predict(rows, model)
    expected = direct_image(dataclasses.replace(rows, data=rows.data - predicted))
    assert error(down(resident.residual(up(model / 2) * 2)), expected) < 2e-4
    assert error(down(resident.predict(up(model))), predicted) < 1e-4
    given = dataclasses.replace(rows, data=up(rows.data))
    resident = wtile.Resident(wtile.Plan(GEOMETRY, backend=backend), given)
    assert error(down(resident.image()), direct_image(rows)) < 1e-4


def test_the_wgridder_takes_and_returns_device_arrays(transfers):
    (up, down), rows = transfers, random_rows()
    options = {"pixsize_x": 1e-3, "pixsize_y": 1e-3, "epsilon": 1e-4, "do_wgridding": True}
    on_host = {"uvw": rows.uvw, "freq": rows.frequencies} | options
    on_gpu = {"uvw": up(rows.uvw), "freq": up(rows.frequencies)} | options
    vis = rows.data[..., 0]
    image = wtile.wgridder.vis2dirty(vis=vis, npix_x=32, npix_y=48, **on_host)
    result = wtile.wgridder.vis2dirty(vis=up(vis), npix_x=32, npix_y=48, **on_gpu)
    assert error(down(result), image) < 1e-5
    predicted = wtile.wgridder.dirty2vis(dirty=result, **on_gpu)
    assert error(down(predicted), wtile.wgridder.dirty2vis(dirty=image, **on_host)) < 1e-5


def test_a_torch_tensor_need_not_be_on_the_current_device(monkeypatch):
    import torch

    rows = random_rows()
    resident = wtile.Resident(wtile.Plan(GEOMETRY, backend="cuda"), rows)
    out = torch.zeros(resident.image_shape, device="cuda:0")
    with monkeypatch.context() as patch:
        # PyTorch's own check asks this, so one GPU is enough.
        patch.setattr(torch.cuda, "current_device", lambda: 1)
        resident.image(out)
    assert error(out.cpu().numpy(), direct_image(rows)) < 1e-4


def test_the_current_context_is_kept():
    driver, own = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert driver.cuInit(0) == 0
    assert driver.cuCtxCreate_v2(ctypes.byref(own), 0, 0) == 0

    def current():
        context = ctypes.c_void_p()
        assert driver.cuCtxGetCurrent(ctypes.byref(context)) == 0
        return context.value

    try:
        plan = wtile.Plan(GEOMETRY, backend="cuda")
        plan.image(random_rows())
        resident = wtile.Resident(plan, random_rows())
        resident.image()
        assert current() == own.value
        del plan, resident
        gc.collect()
        assert current() == own.value
    finally:
        driver.cuCtxDestroy_v2(own)
