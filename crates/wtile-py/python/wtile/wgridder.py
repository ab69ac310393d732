"""ducc0's `vis2dirty` and `dirty2vis`, with its keywords, defaults and conventions.

They run on the GPU if there is one. The last plan is kept for the next call, until `release`.
"""

import contextlib
import dataclasses
import math
import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import Array, Output, convert, host, like
from ._plan import Plan
from ._records import Geometry, Rows

__all__ = ["dirty2vis", "release", "vis2dirty"]

_LOOSEST_EPSILON = 1e-2
#: With no w-gridding the image is shrunk to this many radians, so that it has no horizon.
_FLAT_FIELD = 1e-4
#: Pixels of n that are worked out at once, within the cache.
_BLOCK_PIXELS = 1 << 16

_idle_plans: dict[tuple[object, ...], Plan] = {}


def release() -> None:
    """Frees the kept plan and its buffers."""
    _idle_plans.clear()


@contextlib.contextmanager
def _plan(geometry: Geometry, epsilon: float, nthreads: int, verbosity: int) -> Iterator[Plan]:
    key = (geometry, epsilon, nthreads, os.getpid())
    # While it is in use it is not in the table, so another thread makes its own.
    plan = _idle_plans.pop(key, None)
    if plan is None:
        release()
        epsilon = min(epsilon, _LOOSEST_EPSILON)
        plan = Plan(
            geometry,
            epsilon=epsilon,
            normalize=False,
            keep_autocorrelations=True,
            threads=nthreads or None,
        )
    yield plan
    if verbosity:
        print(plan.dry_run(), plan.report, sep="\n", file=sys.stderr)
    release()
    _idle_plans[key] = plan


def _translate(
    uvw: Array,
    shape: tuple[int, ...],
    pixel_sizes: tuple[float, float],
    center: tuple[float, float],
    flips: tuple[bool, bool, bool],
    do_wgridding: bool,
) -> tuple[Geometry, NDArray[np.float64]]:
    """The geometry and uvw with which wtile's [y, x] array is ducc0's [x, y] one."""
    u_sign, v_sign, w_sign = (-1.0 if flip else 1.0 for flip in flips)
    reach = max(n * size + abs(c) for n, size, c in zip(shape, pixel_sizes, center, strict=True))
    zoom = 1.0 if do_wgridding else max(reach / _FLAT_FIELD, 1.0)
    geometry = Geometry(
        shape[1],
        shape[0],
        (pixel_sizes[1] / zoom, pixel_sizes[0] / zoom),
        (-v_sign * center[1] / zoom, u_sign * center[0] / zoom),
    )
    given = convert("uvw", uvw, np.float64, "row, 3")
    if given.shape[1] != 3:
        raise ValueError(f"uvw has shape {given.shape}, but must be [row, 3]")
    turned = np.zeros_like(given)
    np.multiply(given[:, 1], v_sign * zoom, out=turned[:, 0])
    np.multiply(given[:, 0], -u_sign * zoom, out=turned[:, 1])
    if do_wgridding:
        np.multiply(given[:, 2], w_sign, out=turned[:, 2])
    return geometry, turned


def _divide_by_n(geometry: Geometry, image: NDArray[Any], out: NDArray[Any]) -> None:
    """Pixels beyond the horizon are left as they are."""
    across, down = 1.0 - geometry.l**2, geometry.m**2
    step = math.ceil(_BLOCK_PIXELS / geometry.width)
    for top in range(0, geometry.height, step):
        rows = slice(top, top + step)
        squared = (across - down[rows, np.newaxis]).astype(np.float32)
        squared[squared <= 0.0] = 1.0
        np.divide(image[rows], np.sqrt(squared, out=squared), out=out[rows])


def _per_sample(name: str, array: Array, dtype: type, shape: tuple[int, ...]) -> NDArray[Any]:
    converted = convert(name, array, dtype, "row, channel")
    if converted.shape != shape:
        raise ValueError(f"{name} has shape {converted.shape}, but {shape} is needed")
    return converted


def vis2dirty(
    *,
    uvw: Array,
    freq: Array,
    vis: Array,
    wgt: Array | None = None,
    npix_x: int = 0,
    npix_y: int = 0,
    pixsize_x: float,
    pixsize_y: float,
    epsilon: float,
    do_wgridding: bool = False,
    nthreads: int = 1,
    verbosity: int = 0,
    mask: Array | None = None,
    flip_u: bool = False,
    flip_v: bool = False,
    flip_w: bool = False,
    divide_by_n: bool = True,
    dirty: Array | None = None,
    sigma_min: float = 1.1,
    sigma_max: float = 2.6,
    center_x: float = 0.0,
    center_y: float = 0.0,
    allow_nshift: bool = True,
    double_precision_accumulation: bool = False,
) -> Array:
    """The dirty image [x, y] of `vis` [row, channel], in the precision and library of `vis`.

    An epsilon under 1e-5 is a ValueError. `sigma_min`, `sigma_max`, `allow_nshift` and
    `double_precision_accumulation` have no effect.
    """
    shape = (npix_x, npix_y)
    if dirty is not None and len(dirty.shape) == 2:
        shape = (npix_x or dirty.shape[0], npix_y or dirty.shape[1])
    sizes, center, flips = (pixsize_x, pixsize_y), (center_x, center_y), (flip_u, flip_v, flip_w)
    geometry, turned = _translate(uvw, shape, sizes, center, flips, do_wgridding)
    given = host(vis)
    data = _per_sample("vis", given, np.complex64, (len(turned), len(freq)))[..., None]
    weights = None if wgt is None else _per_sample("wgt", wgt, np.float32, given.shape)[..., None]
    flags = None if mask is None else ~_per_sample("mask", mask, np.bool_, given.shape)[..., None]
    rows = Rows(turned, freq, data, weights=weights, flags=flags)

    with _plan(geometry, epsilon, nthreads, verbosity) as plan:
        output = Output(dirty, shape, np.float32)
        plan.image(rows, output.buffer[None])
        # A plan skips negative weights, which ducc0 uses.
        skipped = plan.report and plan.report.samples[0].invalid_data
        if skipped and weights is not None and (weights < 0).any():
            signed = dataclasses.replace(rows, data=data * np.sign(weights), weights=abs(weights))
            plan.image(signed, output.buffer[None])
    if do_wgridding and divide_by_n:
        _divide_by_n(geometry, output.buffer, output.buffer)
    if dirty is None and given.dtype == np.complex128:
        return like(vis, output.buffer.astype(np.float64))
    return output.result(vis)


def dirty2vis(
    *,
    uvw: Array,
    freq: Array,
    dirty: Array,
    wgt: Array | None = None,
    pixsize_x: float,
    pixsize_y: float,
    epsilon: float,
    do_wgridding: bool = False,
    nthreads: int = 1,
    verbosity: int = 0,
    mask: Array | None = None,
    flip_u: bool = False,
    flip_v: bool = False,
    flip_w: bool = False,
    divide_by_n: bool = True,
    vis: Array | None = None,
    sigma_min: float = 1.1,
    sigma_max: float = 2.6,
    center_x: float = 0.0,
    center_y: float = 0.0,
    allow_nshift: bool = True,
) -> Array:
    """The visibilities [row, channel] of `dirty` [x, y], in the precision and library of `dirty`.

    An epsilon under 1e-5 is a ValueError. `sigma_min`, `sigma_max` and `allow_nshift` have no
    effect.
    """
    given = host(dirty)
    model = convert("dirty", given, np.float32, "x, y")
    sizes, center, flips = (pixsize_x, pixsize_y), (center_x, center_y), (flip_u, flip_v, flip_w)
    geometry, turned = _translate(uvw, model.shape, sizes, center, flips, do_wgridding)
    shape = (len(turned), len(freq))
    weights = None if wgt is None else _per_sample("wgt", wgt, np.float32, shape)
    flags = None if mask is None else ~_per_sample("mask", mask, np.bool_, shape)
    if flags is not None:
        # Rows that are wholly masked may have any coordinates.
        turned[flags.all(axis=1)] = np.nan
    if do_wgridding and divide_by_n:
        undivided, model = model, np.empty(model.shape, np.float32)
        _divide_by_n(geometry, undivided, model)

    output = Output(vis, shape, np.complex64)
    with _plan(geometry, epsilon, nthreads, verbosity) as plan:
        plan.predict(Rows(turned, freq), model[None], output.buffer[..., None])
    if weights is not None:
        output.buffer *= weights
    if flags is not None:
        np.copyto(output.buffer, 0, where=flags)
    if vis is None and given.dtype == np.float64:
        return like(dirty, output.buffer.astype(np.complex128))
    return output.result(dirty)
