"""Turns radio-interferometer visibilities into sky images and back, on CUDA or the CPU.

    predict:  V_pq = sum over pixels of  A_p B A_q^H exp(+2 pi i (ul + vm + w(n - 1)))
    image:    the adjoint, applied to weight * visibility

A `Plan` does both for `Rows` of data. `wtile.wgridder` offers them with ducc0's keywords.
"""

from . import aterm, wgridder
from ._beam import AverageBeam
from ._cuda import Device, devices
from ._plan import Plan, Resident
from ._records import Geometry, Report, Rows, SampleCounts
from ._weighting import ImagingWeights
from ._wtile import VERSION

__version__ = VERSION
__all__ = [
    "AverageBeam",
    "Device",
    "Geometry",
    "ImagingWeights",
    "Plan",
    "Report",
    "Resident",
    "Rows",
    "SampleCounts",
    "aterm",
    "devices",
    "wgridder",
]
