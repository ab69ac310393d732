"""A small random observation, and its measurement equation summed directly."""

import dataclasses

import numpy as np

import wtile

GEOMETRY = wtile.Geometry(40, 33, (2e-3, 1.5e-3), shift=(0.02, -0.01))
ANTENNAS = 4
TIMES = [0.0, 60.0]
FREQUENCIES = [2.9e8, 3.1e8]
LINEAR = ["XX", "XY", "YX", "YY"]
PAULI = np.array([[[1, 0], [0, 1]], [[1, 0], [0, -1]], [[0, 1], [1, 0]], [[0, 1j], [-1j, 0]]])


def random_rows(count=60, correlations=1):
    rng = np.random.default_rng(count)
    shape = (count, len(FREQUENCIES), correlations)
    rows = wtile.Rows(
        rng.uniform(-200, 200, (count, 3)),
        np.array(FREQUENCIES),
        (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(np.complex64),
        antenna1=rng.integers(0, ANTENNAS, count, np.int32),
        antenna2=rng.integers(1, ANTENNAS, count, np.int32),
        times=rng.choice(TIMES, count),
    )
    return dataclasses.replace(rows, antenna2=(rows.antenna1 + rows.antenna2) % ANTENNAS)


def part(rows, which):
    names = [field.name for field in dataclasses.fields(rows) if field.name != "frequencies"]
    given = {name: getattr(rows, name) for name in names}
    return dataclasses.replace(rows, **{k: v[which] for k, v in given.items() if v is not None})


def random_model(planes=1):
    shape = (planes, GEOMETRY.height, GEOMETRY.width)
    return np.random.default_rng(2).normal(size=shape).astype(np.float32)


def fringes(rows):
    """[row, channel, y, x]."""
    l, m = np.meshgrid((20 - np.arange(40)) * 2e-3 + 0.02, (np.arange(33) - 16) * 1.5e-3 - 0.01)
    path = np.tensordot(rows.uvw, [l, m, np.sqrt(1 - l * l - m * m) - 1], 1)
    return np.exp(2j * np.pi * path[:, None] * rows.frequencies[:, None, None] / 299792458)


def direct_image(rows, weights=None):
    weights = np.ones(rows.data.shape) if weights is None else weights
    return (
        np.einsum("rcp,rcyx->pyx", rows.data * weights, fringes(rows).conj()).real / weights.sum()
    )


def direct_predict(rows, model):
    return np.einsum("pyx,rcyx->rcp", model, fringes(rows))


def direct_polarized(rows, model, jones):
    """`jones` is a full A-term's function."""
    l, m = np.meshgrid(GEOMETRY.l, GEOMETRY.m)
    p, q = (
        np.array(
            [
                [jones(a, t, f, l, m) for f in FREQUENCIES]
                for a, t in zip(side, rows.times, strict=True)
            ]
        ).reshape(len(side), len(FREQUENCIES), 2, 2, *l.shape)
        for side in (rows.antenna1, rows.antenna2)
    )
    brightness = np.einsum("sab,syx->abyx", PAULI, model)
    seen = np.einsum("rciayx,abyx,rcjbyx,rcyx->rcij", p, brightness, q.conj(), fringes(rows))
    return seen.reshape(len(rows.uvw), -1, 4)


def error(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)
