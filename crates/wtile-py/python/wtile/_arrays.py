"""Between the caller's arrays, on the host or on a GPU, and those of the native module."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

#: A NumPy, CuPy or PyTorch array, or anything that NumPy can convert.
Array: TypeAlias = Any

_DLPACK_CUDA = 2


def _library(array: Array) -> str | None:
    for name, array_type in (("torch", "Tensor"), ("cupy", "ndarray")):
        if name in sys.modules and isinstance(array, getattr(sys.modules[name], array_type)):
            return name
    return None


def gpu_of(array: Array) -> int | None:
    """The number of the GPU that holds an array, if any does."""
    kind, number = array.__dlpack_device__() if hasattr(array, "__dlpack_device__") else (0, 0)
    return int(number) if kind == _DLPACK_CUDA else None


def host(array: Array) -> NDArray[Any]:
    """A NumPy array of the same values, which shares host memory where it can."""
    match _library(array):
        case "torch":
            array = array.numpy(force=True)
        case "cupy":
            array = array.get()
    if np.ma.is_masked(array):
        raise ValueError("an array has masked values; give flags, or fill them")
    return np.asarray(array)


def _is_native(array: NDArray[Any]) -> bool:
    return array.flags.aligned and not any(stride % array.itemsize for stride in array.strides)


def convert(name: str, array: Array, dtype: DTypeLike, axes: str) -> NDArray[Any]:
    """The array on the host, copied only if it is not of this type. `axes` names its axes."""
    given = host(array)
    if given.ndim != axes.count(",") + 1:
        raise ValueError(f"{name} has shape {given.shape}, but must be [{axes}]")
    casting: Any = "unsafe" if dtype is np.bool_ else "same_kind"
    converted = given.astype(dtype, casting=casting, copy=False)
    return converted if _is_native(converted) else converted.copy()


def like(template: Array, values: NDArray[Any]) -> Array:
    """`values` in the library of `template`, and on its device."""
    match _library(template):
        case "torch":
            return sys.modules["torch"].from_numpy(values).to(template.device)
        case "cupy":
            with template.device:
                return sys.modules["cupy"].asarray(values)
    return values


def empty_image(template: Array, shape: tuple[int, ...]) -> Array:
    """A float32 array in the library of `template`, and on its device."""
    match _library(template):
        case "torch":
            torch = sys.modules["torch"]
            return torch.empty(shape, dtype=torch.float32, device=template.device)
        case "cupy":
            with template.device:
                return sys.modules["cupy"].empty(shape, np.float32)
    return np.empty(shape, np.float32)


def export(array: Array) -> object:
    """The DLPack capsule of an array on a GPU."""
    if _library(array) == "torch":
        # `__dlpack__` refuses a tensor whose device is not current. wtile waits for every stream.
        return sys.modules["torch"].utils.dlpack.to_dlpack(array.detach().resolve_neg())
    return array.__dlpack__()


class Output:
    """A host buffer for a result, which is the caller's own `out` wherever that can be."""

    def __init__(self, out: Array | None, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self._out = out
        if out is not None and tuple(out.shape) != shape:
            raise ValueError(f"the output has shape {tuple(out.shape)}, but {shape} is needed")
        if isinstance(out, np.ndarray):
            if out.dtype.kind != np.dtype(dtype).kind:
                raise TypeError(f"the output is {out.dtype}, but must be {np.dtype(dtype)}")
            if out.dtype == dtype and _is_native(out):
                self.buffer = out
                return
        self.buffer = np.empty(shape, dtype)

    def result(self, template: Array) -> Array:
        """The filled `out`, or else an array like `template`."""
        if self._out is None:
            return like(template, self.buffer)
        if self._out is not self.buffer:
            self._out[...] = like(self._out, self.buffer)
        return self._out
