"""A-terms: the antennas' direction-dependent gains.

A term has 1 element (scalar), 2 (diagonal) or 4 (a full Jones matrix, row by row).
"""

import copy
from collections.abc import Callable, Iterable
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _wtile
from ._arrays import Array, convert, host
from ._records import Geometry, Rows, native

__all__ = [
    "ATerms",
    "AiryBeam",
    "Function",
    "GaussianBeam",
    "Product",
    "Screen",
    "TecScreen",
    "Term",
]


def _list(values: ArrayLike) -> list[float]:
    return [float(value) for value in np.atleast_1d(host(values))]


class Term:
    """The base of all terms."""

    _native: _wtile.Term

    def __call__(
        self, antenna: int, time: float, frequency: float, l: ArrayLike, m: ArrayLike
    ) -> NDArray[np.complex64]:
        """Its values, [element, m, l]."""
        return self._native.evaluate(antenna, time, frequency, _list(l), _list(m))


class GaussianBeam(Term):
    """A beam whose power is `fwhm` radians wide at `frequency` Hz, and peaks at (l, m)."""

    def __init__(
        self, fwhm: float, frequency: float, pointing: tuple[float, float] = (0.0, 0.0)
    ) -> None:
        self._native = _wtile.Term.gaussian(fwhm, frequency, pointing)


class AiryBeam(Term):
    """The beam of an evenly lit dish that is `diameter` metres across, and points at (l, m)."""

    def __init__(self, diameter: float, pointing: tuple[float, float] = (0.0, 0.0)) -> None:
        self._native = _wtile.Term.airy(diameter, pointing)


class Screen(Term):
    """Gains on a grid that covers the image: [time, frequency, antenna, element, y, x].

    A single time, frequency or antenna serves all. A complex64 array is read in place, so a
    `numpy.memmap` need not fit in memory.
    """

    def __init__(
        self, values: Array, geometry: Geometry, times: ArrayLike, frequencies: ArrayLike
    ) -> None:
        axes = "time, frequency, antenna, element, y, x"
        values = convert("the screen", values, np.complex64, axes)
        self._native = _wtile.Term.screen(values, geometry, _list(times), _list(frequencies))


class TecScreen(Term):
    """The ionosphere in TEC units, on a grid that covers the image: [time, antenna, y, x]."""

    def __init__(self, tec: Array, geometry: Geometry, times: ArrayLike) -> None:
        tec = convert("the TEC screen", tec, np.float32, "time, antenna, y, x")
        self._native = _wtile.Term.tec_screen(tec, geometry, _list(times))


class Function(Term):
    """Gains from `function(antenna, time, frequency, l, m)`, where l and m are [m, l].

    It returns [element, m, l]; a scalar term may leave out the first axis. It is called from other
    threads, with the GIL held.
    """

    def __init__(
        self,
        function: Callable[[int, float, float, NDArray[np.float64], NDArray[np.float64]], Array],
        kind: Literal["scalar", "diagonal", "full"] = "scalar",
    ) -> None:
        def evaluate(
            antenna: int, time: float, frequency: float, l: NDArray[Any], m: NDArray[Any]
        ) -> NDArray[np.complex64]:
            values = host(function(antenna, time, frequency, *np.meshgrid(l, m, copy=False)))
            if kind == "scalar" and values.ndim == 2:
                values = values[np.newaxis]
            return convert("the term", values, np.complex64, "element, m, l")

        self._native = _wtile.Term.function(evaluate, kind)


class Product(Term):
    """Terms in the order in which the signal meets them: a later one multiplies on the left."""

    def __init__(self, *terms: Term) -> None:
        self._native = _wtile.Term.product([term._native for term in terms])


class ATerms:
    """A term, and the slots in which a plan takes it as constant.

    Each sample uses the nearest of `times` and of `frequencies`, which both ascend. The plan
    measures the support in uv cells, or checks the one that is stated.
    """

    def __init__(
        self,
        term: Term,
        antennas: int,
        times: ArrayLike,
        frequencies: ArrayLike,
        support: int | None = None,
    ) -> None:
        self._native = term._native
        self.antennas = antennas
        self.times, self.frequencies = _list(times), _list(frequencies)
        self.support = support
        self._used: tuple[list[int], list[float], list[float]] | None = None

    def only_for(self, rows: Rows | Iterable[Rows]) -> Self:
        """A copy of which a plan measures only the antennas and slots that these rows use.

        The plan then refuses rows that need any other.
        """
        antennas: set[int] = set()
        times: set[float] = set()
        frequencies: set[float] = set()
        for chunk in [rows] if isinstance(rows, Rows) else rows:
            given = native(chunk, values=False)
            if given.antenna1 is None or given.antenna2 is None or given.times is None:
                raise ValueError("A-terms need the rows' antennas and times")
            antennas.update(np.union1d(given.antenna1, given.antenna2).tolist())
            times.update(np.unique(given.times).tolist())
            frequencies.update(given.frequencies.tolist())
        limited = copy.copy(self)
        # The run refuses a negative antenna, and names its row.
        limited._used = [one for one in antennas if one >= 0], list(times), list(frequencies)
        return limited
