"""Plans, and the data that stay with one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _wtile
from ._arrays import Array, Output, convert, empty_image, export, gpu_of, like
from ._cuda import load_libraries
from ._records import Chunks, Geometry, Report, Rows, native, report_of
from .aterm import ATerms


def _names(names: str | Sequence[str]) -> list[str]:
    """Splits "IQUV" into letters, but not "XX"."""
    is_one = isinstance(names, str) and not set(names.upper()) <= set("IQUV")
    return [str(names)] if is_one else list(names)


def _model(model: Array) -> NDArray[np.float32]:
    return convert("the model", model, np.float32, "plane, y, x")


class Plan:
    """An image's geometry and settings, made ready on a backend. Keep it for every major cycle.

    - epsilon: the relative L2 error allowed, from 1e-5 to 1e-2.
    - backend: "auto" takes the GPU if there is one.
    - correlations: the data's last axis, such as ["XX", "XY", "YX", "YY"], or Stokes parameters.
    - polarizations: the image's planes: letters of "IQUV", or one parallel hand such as "XX".
    - normalize: whether images are divided by the sum of their weights.
    - keep_autocorrelations: whether they are imaged. They are the rows whose antennas are equal
      or, if no antennas are given, whose uvw is zero. They are always predicted.
    - device_memory, host_memory: budgets in bytes. The default is most of what is free.
    - threads: the default is one for each core.

    A plan serves one thread at a time. `report` is the account of its last run.
    """

    def __init__(
        self,
        geometry: Geometry,
        *,
        epsilon: float = 1e-4,
        backend: Literal["auto", "cpu", "cuda", "hybrid"] = "auto",
        correlations: str | Sequence[str] = "I",
        polarizations: str | Sequence[str] = "I",
        aterms: ATerms | None = None,
        normalize: bool = True,
        keep_autocorrelations: bool = False,
        device: int = 0,
        device_memory: int | None = None,
        host_memory: int | None = None,
        threads: int | None = None,
    ) -> None:
        if backend != "cpu":
            load_libraries()
        self.geometry, self._device = geometry, device
        self.correlations, self.polarizations = _names(correlations), _names(polarizations)
        self.report: Report | None = None
        options = {
            "epsilon": epsilon,
            "backend": backend,
            "correlations": self.correlations,
            "polarizations": self.polarizations,
            "aterms": aterms,
            "normalize": normalize,
            "keep_autocorrelations": keep_autocorrelations,
            "device": device,
            "device_memory": device_memory,
            "host_memory": host_memory,
            "threads": threads,
        }
        self._native = _wtile.Plan(geometry, options)

    @property
    def backend(self) -> str:
        """Where it runs. "auto" moves to the CPU if the GPU cannot allocate for the first run."""
        return self._native.backend()[0]

    @property
    def backend_note(self) -> str:
        """The GPU's name, or why "auto" chose the CPU."""
        return self._native.backend()[1]

    @property
    def aterm_support(self) -> int:
        """The cells that it allows the A-terms: as stated, or as measured."""
        return self._native.aterm_support

    @property
    def image_shape(self) -> tuple[int, int, int]:
        """[plane, y, x]."""
        return len(self.polarizations), self.geometry.height, self.geometry.width

    def dry_run(self, rows: Rows | None = None) -> str:
        """A table of the sizes and the memory that a run would use."""
        return self._native.dry_run(native(rows) if rows else None)

    def image(self, rows: Rows | Iterable[Rows], out: Array | None = None) -> Array:
        """The dirty image, float32 [plane, y, x]. Chunks of an iterable are held one at a time."""
        output = Output(out, self.image_shape, np.float32)
        if isinstance(rows, Rows):
            self.report = report_of(self._native.image(native(rows), output.buffer))
            return output.result(rows.data)
        chunks = Chunks(rows)
        self.report = report_of(self._native.image_chunks(chunks, output.buffer))
        return output.result(chunks.template)

    def predict(self, rows: Rows, model: Array, out: Array | None = None) -> Array:
        """The visibilities of `model`, complex64 [row, channel, correlation]."""
        coordinates = native(rows, values=False)
        output = Output(out, self._data_shape(coordinates), np.complex64)
        self.report = report_of(self._native.predict(coordinates, _model(model), output.buffer))
        return output.result(model)

    def predict_chunks(
        self, chunks: Iterable[Rows], model: Array, store: Callable[[Rows, Array], object]
    ) -> None:
        """Transforms `model` once, and calls `store` with each chunk and its visibilities."""

        def each() -> Iterator[tuple[SimpleNamespace, NDArray[np.complex64]]]:
            for rows in chunks:
                coordinates = native(rows, values=False)
                predicted = np.empty(self._data_shape(coordinates), np.complex64)
                yield coordinates, predicted
                store(rows, like(model, predicted))

        self.report = report_of(self._native.predict_chunks(each(), _model(model)))

    def _data_shape(self, rows: SimpleNamespace) -> tuple[int, int, int]:
        return len(rows.uvw), len(rows.frequencies), len(self.correlations)


class Resident:
    """Data that are weighted, planned and uploaded once, for many major cycles.

    It copies the rows and takes over the plan, which then runs nothing itself. Models and outputs
    that are on the plan's GPU are used in place, and must be contiguous float32.
    """

    def __init__(self, plan: Plan, rows: Rows | Iterable[Rows]) -> None:
        self.image_shape = plan.image_shape
        self.report: Report | None = None
        self._is_whole = isinstance(rows, Rows)
        self._shapes = []
        chunks = Chunks(rows)
        whole = next(iter(chunks)) if self._is_whole else None
        self._native = plan._native.make_resident(whole)
        self._gpu = plan._device if plan.backend == "cuda" else None
        for chunk in [whole] if whole else chunks:
            self._native.add(chunk)
            self._shapes.append(chunk.data.shape)
        self._template = chunks.template

    @property
    def share_on_device(self) -> float:
        """The share of the samples that fit the GPU. The rest are streamed in each call."""
        return self._native.share_on_device()

    def image(self, out: Array | None = None) -> Array:
        """The dirty image."""
        return self._write(self._native.image, out, self._template)

    def psf(self, out: Array | None = None) -> Array:
        """The dirty image of 1 Jy at the centre pixel, seen through any A-terms."""
        return self._write(self._native.psf, out, self._template)

    def residual(self, model: Array, out: Array | None = None) -> Array:
        """The dirty image of the data less the visibilities of `model`."""
        source = self._in_place(model) or _model(model)
        return self._write(lambda target: self._native.residual(source, target), out, model)

    def predict(self, model: Array) -> Array:
        """The visibilities of `model`: an array, or a list of them if the rows came in chunks."""
        outputs = [np.empty(shape, np.complex64) for shape in self._shapes]
        source = self._in_place(model) or _model(model)
        self.report = report_of(self._native.predict(source, outputs))
        results = [like(model, output) for output in outputs]
        return results[0] if self._is_whole else results

    def _in_place(self, image: Array | None) -> _wtile.DeviceImage | None:
        is_here = self._gpu is not None and gpu_of(image) == self._gpu
        return _wtile.DeviceImage(export(image)) if is_here else None

    def _write(
        self, run: Callable[[Any], dict[str, Any]], out: Array | None, template: Array
    ) -> Array:
        if out is None:
            out = empty_image(template, self.image_shape)
        if target := self._in_place(out):
            self.report = report_of(run(target))
            return out
        output = Output(out, self.image_shape, np.float32)
        self.report = report_of(run(output.buffer))
        return output.result(None)
