import dataclasses
import multiprocessing
import signal
import threading
import tracemalloc

import numpy as np
import pytest
from observation import (
    GEOMETRY,
    LINEAR,
    direct_image,
    direct_predict,
    error,
    part,
    random_model,
    random_rows,
)

import wtile
from wtile import _wtile


def test_both_directions_equal_the_direct_sums(backend):
    plan, rows, model = wtile.Plan(GEOMETRY, backend=backend), random_rows(), random_model()
    assert plan.backend == backend and f"backend   {backend}" in plan.dry_run(rows)
    assert error(plan.predict(rows, model), direct_predict(rows, model)) < 1e-4
    weights = np.linspace(1, 2, 60)[:, None, None]
    flags = np.arange(120).reshape(60, 2, 1) % 5 == 0
    image = plan.image(dataclasses.replace(rows, weights=weights, flags=flags))
    assert image.dtype == np.float32
    assert error(image, direct_image(rows, weights * ~flags)) < 1e-4
    assert plan.report.samples[0][:2] == (96, 24)


def test_chunks_give_what_one_call_does(backend):
    plan, rows, model = wtile.Plan(GEOMETRY, backend=backend), random_rows(), random_model()
    chunks = [part(rows, slice(*ends)) for ends in [(0, 25), (25, 25), (25, 60)]]
    assert error(plan.image(iter(chunks)), direct_image(rows)) < 1e-4
    stored = []
    plan.predict_chunks(chunks, model, lambda *pair: stored.append(pair))
    assert [chunk for chunk, _ in stored] == chunks
    assert error(np.concatenate([data for _, data in stored]), direct_predict(rows, model)) < 1e-4


@pytest.mark.parametrize("in_chunks", [False, True])
def test_the_resident_cycle(backend, in_chunks):
    plan, rows, model = wtile.Plan(GEOMETRY, backend=backend), random_rows(), random_model()
    halves = (part(rows, half) for half in (slice(0, 20), slice(20, None)))
    resident = wtile.Resident(plan, halves if in_chunks else rows)
    predicted, centre = direct_predict(rows, model), np.zeros_like(model)
    centre[0, 16, 20] = 1
    for image, data in [
        (resident.image(), rows.data),
        (resident.residual(model), rows.data - predicted),
        (resident.psf(), direct_predict(rows, centre)),
    ]:
        assert error(image, direct_image(dataclasses.replace(rows, data=data))) < 2e-4
    result = resident.predict(model)
    assert error(np.concatenate(result) if in_chunks else result, predicted) < 1e-4
    assert resident.share_on_device == (backend != "cpu")
    with pytest.raises(ValueError, match="share no memory"):
        resident.residual(model, out=model)
    with pytest.raises(RuntimeError, match="become a Resident"):
        plan.image(rows)


def test_any_type_and_layout_of_array():
    plan, rows = wtile.Plan(GEOMETRY), random_rows()
    record = np.zeros(rows.data.shape, [("weight", "f4"), ("value", "c8")])
    record["value"] = rows.data
    for data in [
        rows.data.astype(">c16"),
        np.asfortranarray(rows.data),
        rows.data[::-1].copy()[::-1],
        record["value"],
        rows.data.tolist(),
    ]:
        given = wtile.Rows(rows.uvw.tolist(), rows.frequencies, data)
        for out in [np.empty((40, 33, 1), np.float32).T, np.empty((1, 33, 40))]:
            assert plan.image(given, out) is out
            assert error(out, direct_image(rows)) < 1e-4


def test_single_precision_is_not_copied():
    plan, rows = wtile.Plan(GEOMETRY), random_rows(100_000)
    weights = np.ones((100_000, 2, 2), np.float32)[..., :1]
    rows = dataclasses.replace(rows, weights=weights, flags=weights == 0)
    tracemalloc.start()
    plan.predict(rows, plan.image(rows), out=rows.data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.flags.nbytes / 2


def test_ctrl_c_stops_a_run_and_leaves_the_plan_usable():
    """The signal comes from another thread, which can run only if the GIL is released."""
    plan, small = wtile.Plan(GEOMETRY, threads=1), random_rows()
    channels = np.linspace(2e8, 3e8, 1000)
    hours_of_work = wtile.Rows(
        np.broadcast_to(small.uvw[0], (50_000_000, 3)),
        channels,
        np.broadcast_to(np.complex64(1), (50_000_000, 1000, 1)),
    )
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        plan.image(hours_of_work)
    assert error(plan.image(small), direct_image(small)) < 1e-4


def image_error():
    return error(
        wtile.Plan(GEOMETRY, backend="cpu").image(random_rows()), direct_image(random_rows())
    )


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_threads_of_its_own():
    assert image_error() < 1e-4
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(image_error).get(timeout=60) < 1e-4


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"epsilon": 1e-6}, ValueError, "1e-5 to 1e-2"),
        ({"backend": "tpu"}, ValueError, "auto, cpu, cuda or hybrid"),
        ({"correlations": ["XX", "XZ"]}, ValueError, "XZ"),
        ({"correlations": ["XX", "YY"], "polarizations": "iv"}, ValueError, "cannot make V"),
        ({"host_memory": 1}, MemoryError, "host memory"),
        ({"backend": "cuda", "device": 9999}, RuntimeError, "not available"),
    ],
)
def test_bad_settings_name_the_cause(options, kind, message):
    with pytest.raises(kind, match=message):
        wtile.Plan(GEOMETRY, **options).image(random_rows())


def test_bad_arrays_name_the_cause():
    plan, rows = wtile.Plan(GEOMETRY), random_rows()
    for changes, message in [
        ({"data": None}, "no data"),
        ({"data": rows.data[..., 0]}, "row, channel, correlation"),
        ({"data": np.ma.masked_greater(rows.data, 0)}, "masked"),
        ({"uvw": rows.uvw[1:]}, "has shape"),
        ({"frequencies": [1e8, -1e8]}, "positive"),
    ]:
        with pytest.raises(ValueError, match=message):
            plan.image(dataclasses.replace(rows, **changes))
    with pytest.raises(ValueError, match="writable"):
        plan.image(rows, np.broadcast_to(np.float32(0), plan.image_shape))
    with pytest.raises(TypeError, match="int64"):
        plan.image(rows, np.zeros(plan.image_shape, np.int64))


def test_one_parallel_hand():
    rows = random_rows(correlations=4)
    image = wtile.Plan(GEOMETRY, correlations=LINEAR, polarizations="yy").image(rows)
    assert error(image, direct_image(dataclasses.replace(rows, data=rows.data[..., 3:]))) < 1e-4


def test_imaging_weights():
    """Two rows share a cell, one is alone, and one is too long for the pixels."""
    uvw = [[100, 40, 0], [100, 40, 5], [-50, 90, 0], [9000, 0, 0]]
    rows = wtile.Rows(uvw, [3e8], np.ones((4, 1, 2)), weights=np.array([1, 3, 2, 1])[:, None, None])
    plan = wtile.Plan(GEOMETRY, correlations=["XX", "YY"])
    densities = 4 * np.array([4, 4, 2])
    briggs = 1 / (1 + densities * (5 * 10**-0.5) ** 2 / (320 / 24))
    for scheme, cells in [("natural", 1), ("uniform", 1 / densities), ("briggs", briggs)]:
        weights = wtile.ImagingWeights(plan, [rows], scheme, robustness=0.5)
        expected = np.append(np.array([1, 3, 2]) * cells, 0)
        np.testing.assert_allclose(
            weights.apply(rows).weights[:, 0], np.c_[expected, expected], 1e-6
        )
        assert (weights.outside, weights.cut) == (1, 0)


def test_dlpack_capsules_are_read():
    image = np.zeros((2, 4, 6), np.float32)
    for array, message in [
        (image.astype(np.int32), "float32"),
        (image[0], "plane, y, x"),
        (image[..., ::2], "contiguous"),
        (image, "CUDA memory"),
    ]:
        with pytest.raises(ValueError, match=message):
            _wtile.DeviceImage(array.__dlpack__())
