import dataclasses
import signal
import time

import numpy as np
import pytest
from observation import (
    ANTENNAS,
    FREQUENCIES,
    GEOMETRY,
    LINEAR,
    TIMES,
    direct_polarized,
    error,
    random_model,
    random_rows,
)

import wtile
from wtile import aterm

GRID = wtile.Geometry(24, 20, 5e-3, shift=GEOMETRY.shift)


def jones(antenna, time, frequency, l, m):
    phase = np.exp(1j * (antenna * l * 9 + time * m / 5 + frequency / 1e8))
    return np.array([phase * (1 + 4 * l), 3j * m + 0.1 * antenna, l * m * 50, phase.conj()])


def polarized_plan(term, backend="auto", **options):
    aterms = aterm.ATerms(term, ANTENNAS, TIMES, FREQUENCIES, **options)
    return wtile.Plan(
        GEOMETRY, correlations=LINEAR, polarizations="IQUV", aterms=aterms, backend=backend
    )


def screen():
    l, m = np.meshgrid(GRID.l, GRID.m)
    values = [[[jones(a, t, f, l, m) for a in range(ANTENNAS)] for f in FREQUENCIES] for t in TIMES]
    return aterm.Screen(values, GRID, TIMES, FREQUENCIES)


@pytest.mark.parametrize(
    "make", [screen, lambda: aterm.Function(jones, "full")], ids=["array", "function"]
)
def test_full_jones_terms_and_their_beam(backend, make):
    plan, rows, model = (
        polarized_plan(make(), backend),
        random_rows(correlations=4),
        random_model(4),
    )
    assert error(plan.predict(rows, model), direct_polarized(rows, model, jones)) < 1e-4

    fluxes, model[:] = np.array([5.0, 1.0, -0.7, 0.3]), 0
    model[:, 28, 6] = fluxes
    rows = dataclasses.replace(rows, data=direct_polarized(rows, model, jones))
    dirty, beam = plan.image(rows), wtile.AverageBeam(plan, rows)
    assert error(dirty[:, 28, 6], beam.mueller(6, 28) @ fluxes) < 1e-3
    assert error(beam.correct(dirty)[:, 28, 6], fluxes) < 1e-3
    assert error(beam.power()[:, 28, 6] ** 2, beam.mueller(6, 28).diagonal()) < 1e-6
    assert np.isnan(beam.correct(dirty, limit=0.99, blank=np.nan)).any()


def test_ready_made_terms():
    l, m = np.meshgrid(GRID.l, GRID.m)
    tec = aterm.TecScreen((0.5 * l - m)[None, None], GRID, [0.0])
    feeds = aterm.Function(lambda a, t, f, l, m: [1 + l, 2 + m], "diagonal")
    product = aterm.Product(tec, aterm.GaussianBeam(0.04, 1e8, pointing=(0.01, 0.0)), feeds)
    expected = np.exp(-8.44797245e9j * 0.01 / 2e8) * np.sqrt(0.5) * np.array([1.02, 2.0])
    assert error(product(3, 0.0, 2e8, [0.02], [0.0])[:, 0, 0], expected) < 1e-5
    first_null = 1.2196699 * 0.2 / 25
    values = aterm.AiryBeam(25.0)(0, 0.0, 299792458 / 0.2, [0.0, first_null], [0.0])
    assert error(values, np.array([[[1.0, 0.0]]])) < 1e-5


def test_faulty_terms_name_the_cause():
    with pytest.raises(ZeroDivisionError) as raised:
        polarized_plan(aterm.Function(lambda antenna, t, f, l, m: l + 1 / (antenna - 2)))
    assert "antenna 2" in raised.value.__notes__[0]
    with pytest.raises(ValueError, match="the term has shape"):
        polarized_plan(aterm.Function(jones, "diagonal"))
    with pytest.raises(ValueError, match="the screen has shape"):
        aterm.Screen(np.ones((1, 1, 1, 1, 24, 20)), GRID, [0.0], [1e8])
    with pytest.raises(ValueError, match=r"need a support of \d+ cells, but 1 was stated"):
        polarized_plan(aterm.GaussianBeam(0.02, 3e8), support=1)
    with pytest.raises(ValueError, match="baselines"):
        polarized_plan(screen()).image(dataclasses.replace(random_rows(correlations=4), times=None))


def test_ctrl_c_stops_the_measuring_of_the_support():
    calls = []

    def slow(antenna, when, frequency, l, m):
        calls.append(antenna)
        if len(calls) == 1:
            signal.raise_signal(signal.SIGINT)
        time.sleep(0.05)
        return np.ones_like(l)

    with pytest.raises(KeyboardInterrupt):
        wtile.Plan(GEOMETRY, aterms=aterm.ATerms(aterm.Function(slow), 10_000, TIMES, FREQUENCIES))
    assert len(calls) < 10_000


def test_only_the_terms_of_given_rows_are_measured():
    asked = set()

    def gains(antenna, time, frequency, l, m):
        asked.add((antenna, time))
        return np.ones_like(l)

    rows = random_rows()
    terms = aterm.ATerms(aterm.Function(gains), 50, [*TIMES, 600.0], FREQUENCIES)
    plan = wtile.Plan(GEOMETRY, aterms=terms.only_for(rows))
    assert asked == {(antenna, time) for antenna in range(ANTENNAS) for time in TIMES}
    plan.image(rows)
    rows.times[0] = 600.0
    with pytest.raises(ValueError, match="a time"):
        plan.image(rows)
