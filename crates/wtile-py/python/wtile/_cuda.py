"""Finds NVIDIA's libraries, and the GPUs."""

import contextlib
import functools
from typing import NamedTuple

from . import _wtile


@functools.cache
def load_libraries() -> None:
    """Loads cuFFT and NVRTC from NVIDIA's wheels, where the system's loader would not look."""
    try:
        from cuda import pathfinder
    except ImportError:
        return
    for name in ("cufft", "nvrtc"):
        # The plan names what is missing, or goes on with the CPU.
        with contextlib.suppress(RuntimeError):
            pathfinder.load_nvidia_dynamic_lib(name)


class Device(NamedTuple):
    """A GPU, with its compute capability and its memory in bytes."""

    name: str
    capability: tuple[int, int]
    memory: int


def devices() -> list[Device]:
    """The GPUs of this machine. If none can be used, a RuntimeError says why."""
    load_libraries()
    return [Device(*fields) for fields in _wtile.devices()]
