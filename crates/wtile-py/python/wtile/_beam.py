"""The weighted average beam."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from . import _wtile
from ._arrays import Array, convert, like
from ._plan import Plan
from ._records import Chunks, Rows


class AverageBeam:
    """How a plan's A-terms scale and mix the planes of the dirty image of these rows."""

    def __init__(self, plan: Plan, rows: Rows | Iterable[Rows] = ()) -> None:
        self._native = _wtile.AverageBeam(plan._native)
        self._shape = plan.image_shape
        self.add(rows)

    def add(self, rows: Rows | Iterable[Rows]) -> None:
        """Adds rows, with the weights and flags that they were imaged with."""
        for chunk in Chunks(rows):
            self._native.add(chunk)

    def power(self) -> NDArray[np.float32]:
        """The rms power beam, [plane, y, x]. A dirty image divided by it has even noise."""
        power = np.empty(self._shape, np.float32)
        self._native.power(power)
        return power

    def correct(self, image: Array, *, limit: float = 0.05, blank: float = 0.0) -> Array:
        """A dirty image in true fluxes: `blank` where the beam is under `limit` of its peak."""
        corrected = convert("the image", image, np.float32, "plane, y, x").copy()
        self._native.correct(corrected, limit, blank)
        return like(image, corrected)

    def mueller(self, x: int, y: int) -> NDArray[np.float64]:
        """The matrix at a pixel, [plane of the dirty image, plane of the sky]."""
        return self._native.mueller(x, y)
