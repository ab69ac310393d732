"""`wtile.wgridder` against ducc0, which runs in double precision at 1e-9."""

import inspect
import itertools
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ducc0 import wgridder as ducc
from observation import error

from wtile import wgridder

SWITCHES = ["flip_u", "flip_v", "flip_w", "do_wgridding", "divide_by_n"]


def job(seed, radians=0.3):
    rng = np.random.default_rng(seed)
    shape = tuple(int(size) for size in 2 * rng.integers(16, 40, 2))
    options = {
        "uvw": rng.uniform(-1, 1, (150, 3)) * 25 / radians,
        "freq": np.linspace(2e8, 3e8, 3),
        "pixsize_x": radians / shape[0],
        "pixsize_y": 0.8 * radians / shape[1],
    }
    vis = (rng.normal(size=(150, 3)) + 1j * rng.normal(size=(150, 3))).astype(np.complex64)
    return options, vis, rng.normal(size=shape).astype(np.float32), rng


def compare(options, vis, dirty, epsilon, visible=True):
    sizes = {"npix_x": dirty.shape[0], "npix_y": dirty.shape[1]}
    exact = options | {"epsilon": 1e-9}
    if "wgt" in options:
        exact["wgt"] = options["wgt"].astype(np.float64)
    image = wgridder.vis2dirty(vis=vis, epsilon=epsilon, **sizes, **options)
    expected = ducc.vis2dirty(vis=vis.astype(np.complex128), **sizes, **exact)
    predicted = wgridder.dirty2vis(dirty=dirty * visible, epsilon=epsilon, **options)
    errors = [
        error(image, np.where(visible, expected, 0)),
        error(predicted, ducc.dirty2vis(dirty=dirty.astype(np.float64) * visible, **exact)),
    ]
    print(f"worst share of epsilon: {max(errors) / epsilon:.2f}")
    assert max(errors) < epsilon
    assert (image.dtype, predicted.dtype) == (dirty.dtype, vis.dtype)


@pytest.mark.parametrize("function", ["vis2dirty", "dirty2vis"])
def test_the_keywords_and_defaults_are_those_of_ducc0(function):
    signature = getattr(ducc, function).__doc__.splitlines()[0]
    theirs = re.findall(r"(\w+): [^,=]+?(?: = ([\w.]+))?(?=[,)])", signature)
    ours = inspect.signature(getattr(wgridder, function)).parameters.values()
    assert [(p.name, "" if p.default is p.empty else repr(p.default)) for p in ours] == theirs


@pytest.mark.parametrize("seed", range(64))
def test_every_combination_of_switches(seed):
    options, vis, dirty, rng = job(seed, radians=[0.01, 0.3, 0.7][seed % 3])
    options |= {name: bool(seed >> bit & 1) for bit, name in enumerate(SWITCHES)}
    options["nthreads"] = int(rng.integers(3))
    if seed >= 32:
        options |= {"center_x": rng.uniform(-0.2, 0.2), "center_y": rng.uniform(-0.2, 0.2)}
    if rng.random() < 0.5:
        options["wgt"] = rng.uniform(rng.choice([-1, 0]), 2, vis.shape).astype(np.float32)
    if rng.random() < 0.5:
        options["mask"] = rng.choice(np.array([0, 1, 7], np.uint8), vis.shape)
    if rng.random() < 0.3:
        vis, dirty = vis.astype(np.complex128), dirty.astype(np.float64)
        options |= {"sigma_min": 1.4, "sigma_max": 2.0, "allow_nshift": False}
    compare(options, vis, dirty, rng.choice([0.1, 1e-2, 1e-3, 1e-4, 1e-5]))


@pytest.mark.parametrize("divide_by_n", [False, True])
def test_an_image_that_crosses_the_horizon(divide_by_n):
    options, vis, dirty, _ = job(1, radians=2.2)
    compare(options, vis, dirty, 1e-4)
    l, m = (
        (np.arange(size) - size // 2) * options[name]
        for size, name in zip(dirty.shape, ["pixsize_x", "pixsize_y"], strict=True)
    )
    options |= {"do_wgridding": True, "divide_by_n": divide_by_n}
    compare(options, vis, dirty, 1e-4, visible=np.add.outer(l * l, m * m) < 1)


def test_outputs_that_are_given_are_filled():
    options, vis, dirty, _ = job(2)
    options |= {"epsilon": 1e-4, "do_wgridding": True, "mask": np.ones(vis.shape, np.uint8)}
    options["mask"][7], options["uvw"][7] = 0, 1e15
    for real, complex_ in [(np.float32, np.complex64), (np.float64, np.complex128)]:
        image, data = np.full(dirty.shape, np.nan, real), np.full(vis.shape, np.nan, complex_)
        inputs = {"vis": vis.astype(complex_)}, {"dirty": dirty.astype(real)}
        assert wgridder.vis2dirty(dirty=image, **inputs[0], **options) is image
        assert wgridder.dirty2vis(vis=data, **inputs[1], **options) is data
        assert error(image, ducc.vis2dirty(dirty=image.copy(), **inputs[0], **options)) < 2e-4
        assert error(data, ducc.dirty2vis(**inputs[1], **options)) < 2e-4


def test_threads_do_not_share_a_plan():
    options, _, dirty, _ = job(3)

    def predict(scale):
        return wgridder.dirty2vis(dirty=dirty * scale, epsilon=1e-4, **options) / scale

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(predict, range(1, 13)))
    assert all(error(a, b) < 1e-4 for a, b in itertools.pairwise(results))


def test_refusals():
    options, vis, dirty, _ = job(4)
    options |= {"vis": vis, "npix_x": 32, "npix_y": 32, "epsilon": 1e-4}
    for changes, message in [
        ({"epsilon": 1e-7}, "epsilon"),
        ({"epsilon": np.nan}, "epsilon"),
        ({"npix_x": 0}, "must have pixels"),
        ({"npix_x": 2_000_000, "npix_y": 2_000_000}, "262144"),
        ({"dirty": dirty}, "the output has shape"),
        ({"wgt": np.ones((150, 1))}, "wgt has shape"),
        ({"uvw": options["uvw"][:, :2]}, "uvw has shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            wgridder.vis2dirty(**options | changes)
