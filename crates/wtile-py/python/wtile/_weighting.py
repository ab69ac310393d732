"""Imaging weights, which equal WSClean's."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Literal

import numpy as np

from . import _wtile
from ._plan import Plan
from ._records import Chunks, Rows, native


class ImagingWeights:
    """The weight of each uv cell of a plan's image, from the data weights of its first plane.

    - robustness: Briggs's, from about -2 (uniform) to 2 (natural).
    - super_weight: makes the cells this many times as wide.
    - rank_filter: caps a cell at this many times its neighbours' mean; 0 turns that off.
    - taper_gaussian: the taper's FWHM on the sky, in radians.
    - min_uv, max_uv: cuts, in wavelengths.

    `outside` and `cut` count the samples that `apply` has left with no weight: those too long for
    the pixel size, and those beyond the cuts.
    """

    def __init__(
        self,
        plan: Plan,
        rows: Rows | Iterable[Rows],
        scheme: Literal["natural", "uniform", "briggs"] = "uniform",
        *,
        robustness: float = 0.0,
        super_weight: float = 1.0,
        rank_filter: float = 3.0,
        taper_gaussian: float = 0.0,
        min_uv: float = 0.0,
        max_uv: float = math.inf,
    ) -> None:
        options = {
            "scheme": scheme,
            "robustness": robustness,
            "super_weight": super_weight,
            "rank_filter": rank_filter,
            "taper_gaussian": taper_gaussian,
            "min_uv": min_uv,
            "max_uv": max_uv,
        }
        self._native = _wtile.ImagingWeights(plan._native, Chunks(rows), options)
        self.outside = self.cut = 0

    @property
    def scale(self) -> float:
        """The power of two by which `apply` raises all weights: 1, unless they are below 1e-19."""
        return self._native.scale

    def apply(self, rows: Rows) -> Rows:
        """The same rows with new weights: their own, times those of their cells.

        Flagged samples get none, nor do autocorrelations that the plan leaves out.
        """
        given = native(rows)
        if given.data is None:
            raise ValueError("the rows have no data")
        weights = np.ones(given.data.shape, np.float32)
        if given.weights is not None:
            weights *= given.weights
        if given.flags is not None:
            weights[given.flags] = 0.0
        outside, cut = self._native.apply(given, weights)
        self.outside += outside
        self.cut += cut
        return dataclasses.replace(rows, weights=weights)
