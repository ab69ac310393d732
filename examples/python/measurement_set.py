"""Reads field 0 of a Measurement Set with one spectral window, and its LOFAR station beam."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from casacore import tables
from numpy.typing import NDArray

import wtile
from wtile import aterm

CORRELATIONS = dict(
    enumerate(["I", "Q", "U", "V", "RR", "RL", "LR", "LL", "XX", "XY", "YX", "YY"], 1)
)
CHUNK_SAMPLES = 20_000_000
#: The station beam is taken as constant over this many seconds and this many Hz.
BEAM_SECONDS = 120.0
BEAM_HZ = 1e6
#: The beam is worked out on this many pixels across the image, and this many more on each side.
BEAM_PIXELS = 32
BEAM_MARGIN = 2


class MeasurementSet:
    def __init__(self, path: str) -> None:
        self.path = path
        self._table = tables.table(path, ack=False).query(
            "FIELD_ID = 0 AND ANTENNA1 != ANTENNA2 AND NOT FLAG_ROW"
        )
        descriptions = np.unique(self._table.getcol("DATA_DESC_ID"))
        if len(descriptions) != 1:
            raise ValueError(f"field 0 has {len(descriptions)} spectral windows in use, not one")
        description = self._row("DATA_DESCRIPTION", descriptions[0])
        window = self._row("SPECTRAL_WINDOW", description["SPECTRAL_WINDOW_ID"])
        self.frequencies, self.widths = window["CHAN_FREQ"], abs(window["CHAN_WIDTH"])
        codes = self._row("POLARIZATION", description["POLARIZATION_ID"])["CORR_TYPE"]
        self.correlations = [CORRELATIONS[code] for code in codes]
        self.ra, self.dec = self._row("FIELD", 0)["PHASE_DIR"][0]
        self.column = "CORRECTED_DATA" if self._has("CORRECTED_DATA") else "DATA"

    def _row(self, subtable: str, row: int) -> dict[str, Any]:
        return dict(tables.table(f"{self.path}/{subtable}", ack=False)[int(row)])

    def _has(self, column: str) -> bool:
        return column in self._table.colnames() and self._table.iscelldefined(column, 0)

    def chunks(self, channels: range) -> Iterator[wtile.Rows]:
        step = math.ceil(CHUNK_SAMPLES / len(channels))
        corners = [channels[0], 0], [channels[-1], len(self.correlations) - 1]
        for first in range(0, self._table.nrows(), step):
            rows = {"startrow": first, "nrow": min(step, self._table.nrows() - first)}
            column = functools.partial(self._table.getcol, **rows)
            cells = functools.partial(self._table.getcolslice, **rows)
            if self._has("WEIGHT_SPECTRUM"):
                weights = cells("WEIGHT_SPECTRUM", *corners)
            else:
                weights = column("WEIGHT")[:, np.newaxis]
            yield wtile.Rows(
                column("UVW"),
                self.frequencies[channels],
                cells(self.column, *corners),
                weights=weights,
                flags=cells("FLAG", *corners),
                antenna1=column("ANTENNA1"),
                antenna2=column("ANTENNA2"),
                times=column("TIME"),
            )

    def station_beam(self, image: wtile.Geometry, channels: range) -> aterm.ATerms:
        """Full Jones terms, less any beam that the data column says was applied to it."""
        import everybeam

        mode = everybeam.BeamNormalisationMode.pre_applied
        telescope = everybeam.load_telescope(self.path, self.column, mode)
        pixels = BEAM_PIXELS + 2 * BEAM_MARGIN
        pixel_size = image.width * image.pixel_sizes[0] / BEAM_PIXELS
        grid = everybeam.GridSettings()
        grid.width = grid.height = pixels
        grid.dl = grid.dm = pixel_size
        grid.ra, grid.dec, grid.l_shift, grid.m_shift = self.ra, self.dec, 0.0, 0.0

        @functools.lru_cache(maxsize=64)
        def screen(time: float, frequency: float) -> aterm.Screen:
            jones = telescope.gridded_response(grid, time, frequency)
            values = jones.reshape(1, 1, -1, pixels, pixels, 4).transpose(0, 1, 2, 5, 3, 4)
            return aterm.Screen(values, wtile.Geometry(pixels, pixels, pixel_size), time, frequency)

        term = aterm.Function(
            lambda at, time, hz, l, m: screen(time, hz)(at, time, hz, l[0], m[:, 0]), "full"
        )
        times = _slots(self._table.getcol("TIME"), BEAM_SECONDS)
        frequencies = _slots(self.frequencies[channels], BEAM_HZ)
        return aterm.ATerms(term, telescope.nr_stations, times, frequencies)


def _slots(values: NDArray[np.float64], widest: float) -> NDArray[np.float64]:
    """The centres of equal slots that cover the values."""
    first, span = values.min(), np.ptp(values)
    count = max(math.ceil(span / widest), 1)
    return np.asarray(first + span * (np.arange(count) + 0.5) / count)
