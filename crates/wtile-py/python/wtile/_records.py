"""What goes into a plan, and the account that comes out."""

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._arrays import Array, convert, empty_image


@dataclass(frozen=True)
class Geometry:
    """The size and place of an image. Its arrays are [plane, y, x], with east to the left.

    `pixel_size` is in radians: one number, or one each for x and y. `shift` is the (l, m) of the
    centre pixel.
    """

    width: int
    height: int
    pixel_size: float | tuple[float, float]
    shift: tuple[float, float] = (0.0, 0.0)

    def __post_init__(self) -> None:
        if min(self.width, self.height) < 1:
            raise ValueError(f"the image is {self.width} x {self.height}, but must have pixels")

    @property
    def pixel_sizes(self) -> tuple[float, float]:
        """The pixel's size along x and y."""
        along_x, along_y = np.broadcast_to(self.pixel_size, 2)
        return float(along_x), float(along_y)

    @property
    def l(self) -> NDArray[np.float64]:
        """The direction cosine l of each column."""
        return (self.width // 2 - np.arange(self.width)) * self.pixel_sizes[0] + self.shift[0]

    @property
    def m(self) -> NDArray[np.float64]:
        """The direction cosine m of each row."""
        return (np.arange(self.height) - self.height // 2) * self.pixel_sizes[1] + self.shift[1]


_SAMPLES = "row, channel, correlation"
_COORDINATES = {
    "uvw": (np.float64, "row, 3"),
    "frequencies": (np.float64, "channel"),
    "antenna1": (np.int32, "row"),
    "antenna2": (np.int32, "row"),
    "times": (np.float64, "row"),
}
_VALUES = {
    "data": (np.complex64, _SAMPLES),
    "weights": (np.float32, _SAMPLES),
    "flags": (np.bool_, _SAMPLES),
}


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows of an observation, laid out as in a Measurement Set. Arrays of the types below are read
    in place, with any strides; others are converted.

    - uvw: float64 [row, 3], in metres.
    - frequencies: float64 [channel], in Hz.
    - data, weights, flags: complex64, float32 and bool [row, channel, correlation]. Predicting
      needs none. Weights and flags may have length 1 along any axis.
    - antenna1, antenna2, times: int32, int32 and float64 [row], in seconds. A-terms need them all,
      and the antennas tell the autocorrelations.
    """

    uvw: Array
    frequencies: Array
    data: Array | None = None
    _: KW_ONLY
    weights: Array | None = None
    flags: Array | None = None
    antenna1: Array | None = None
    antenna2: Array | None = None
    times: Array | None = None


def native(rows: Rows, *, values: bool = True) -> SimpleNamespace:
    """The rows as the native module takes them: with their values, or their coordinates alone."""
    fields: dict[str, Any] = dict.fromkeys(_COORDINATES | _VALUES)
    for name, (dtype, axes) in (_COORDINATES | _VALUES if values else _COORDINATES).items():
        if getattr(rows, name) is not None:
            fields[name] = convert(name, getattr(rows, name), dtype, axes)
    for name in ("weights", "flags"):
        if fields["data"] is not None and fields[name] is not None:
            fields[name] = np.broadcast_to(fields[name], fields["data"].shape)
    return SimpleNamespace(**fields)


class Chunks:
    """Rows as the native module takes them, one chunk at a time.

    `template` is an empty array in the library of the last chunk's data, and on its device.
    """

    def __init__(self, rows: Rows | Iterable[Rows]) -> None:
        self._chunks = [rows] if isinstance(rows, Rows) else rows
        self.template: Array = None

    def __iter__(self) -> Iterator[SimpleNamespace]:
        for rows in self._chunks:
            self.template = empty_image(rows.data, (0,))
            yield native(rows)


class SampleCounts(NamedTuple):
    """The fate of one plane's samples, and the sum of the used ones' weights."""

    used: int
    flagged: int
    invalid_data: int
    invalid_uvw: int
    invalid_aterm: int
    weight_sum: float
    autocorrelations: int


class Report(NamedTuple):
    """The account of a run: each plane's samples, each stage's seconds, and the bytes held."""

    samples: list[SampleCounts]
    seconds: dict[str, float]
    device_memory: int
    host_memory: int


def report_of(account: dict[str, Any]) -> Report:
    samples = [SampleCounts(*counts) for counts in account["samples"]]
    return Report(samples, dict(account["seconds"]), *account["memory"])
