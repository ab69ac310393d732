"""Which samples count, and how much."""

import dataclasses

import numpy as np
import pytest
from observation import (
    GEOMETRY,
    direct_image,
    direct_predict,
    error,
    part,
    random_model,
    random_rows,
)

import wtile


def with_autocorrelations(rows, known_by):
    """The first ten rows become bright autocorrelations."""
    rows.data[:10] = 100.0
    if known_by == "uvw":
        rows.uvw[:10] = 0.0
        return dataclasses.replace(rows, antenna1=None, antenna2=None, times=None)
    rows.antenna2[:10] = rows.antenna1[:10]
    return dataclasses.replace(rows, times=None)


@pytest.mark.parametrize("known_by", ["uvw", "antennas"])
def test_autocorrelations_are_skipped_and_counted_unless_kept(backend, known_by):
    rows, model = with_autocorrelations(random_rows(), known_by), random_model()
    cross, plan = part(rows, slice(10, None)), wtile.Plan(GEOMETRY, backend=backend)
    assert error(plan.image(rows), direct_image(cross)) < 1e-4
    assert (plan.report.samples[0].used, plan.report.samples[0].autocorrelations) == (100, 20)
    assert error(plan.predict(rows, model), direct_predict(rows, model)) < 1e-4
    weighted, expected = (
        wtile.ImagingWeights(plan, it, "briggs").apply(it) for it in (rows, cross)
    )
    assert error(plan.image(weighted), plan.image(expected)) < 1e-4
    keeping = wtile.Plan(GEOMETRY, backend=backend, keep_autocorrelations=True)
    assert error(keeping.image(rows), direct_image(rows)) < 1e-4


def test_the_wgridder_images_a_uvw_of_zero():
    image = wtile.wgridder.vis2dirty(
        uvw=np.zeros((1, 3)),
        freq=np.array([1e9]),
        vis=np.ones((1, 1), np.complex64),
        npix_x=32,
        npix_y=32,
        pixsize_x=1e-4,
        pixsize_y=1e-4,
        epsilon=1e-4,
    )
    assert error(image, np.ones((32, 32))) < 1e-4


@pytest.mark.parametrize("scheme", ["natural", "uniform", "briggs"])
@pytest.mark.parametrize("octave", [-149, -125, 124])
def test_the_scale_of_the_weights_does_not_matter(backend, scheme, octave):
    rows = random_rows(200, correlations=2)
    weights = np.random.default_rng(1).integers(1, 16, rows.data.shape)
    plan = wtile.Plan(GEOMETRY, backend=backend, correlations=["XX", "YY"])

    def image(scale):
        scaled = dataclasses.replace(rows, weights=weights * scale)
        cells = wtile.ImagingWeights(plan, scaled, scheme, taper_gaussian=5e-3)
        return plan.image(cells.apply(scaled)), plan.report.samples[0].weight_sum / cells.scale

    (expected, total), (found, scaled_total) = image(1.0), image(2.0**octave)
    assert error(found, expected) < 1e-4
    assert scaled_total / total / (1 if scheme == "uniform" else 2.0**octave) == pytest.approx(1)
