"""The restoring beam, and FITS images."""

import math
from typing import NamedTuple

import numpy as np
from astropy.io import fits
from astropy.modeling import fitting, models
from numpy.typing import NDArray
from scipy import ndimage, signal

Image = NDArray[np.float32]

FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))
#: The PSF's main lobe is fitted down to this level.
MAIN_LOBE = 0.2


class RestoringBeam(NamedTuple):
    """FWHMs in pixels, and the major axis's angle in radians from x towards y."""

    major: float
    minor: float
    angle: float

    @classmethod
    def fit(cls, psf: Image) -> "RestoringBeam":
        centre = psf.shape[0] // 2, psf.shape[1] // 2
        islands, _ = ndimage.label(psf > MAIN_LOBE)
        y, x = np.nonzero(ndimage.binary_dilation(islands == islands[centre]))
        width = math.sqrt(len(x)) / 3
        fixed = dict.fromkeys(["amplitude", "x_mean", "y_mean"], True)
        start = models.Gaussian2D(1.0, centre[1], centre[0], 1.1 * width, width, 0.5, fixed=fixed)
        best = fitting.TRFLSQFitter()(start, x, y, psf[y, x])
        first, second = FWHM_PER_SIGMA * best.x_stddev.value, FWHM_PER_SIGMA * best.y_stddev.value
        turn = 0.0 if first >= second else math.pi / 2
        return cls(max(first, second), min(first, second), best.theta.value + turn)

    def convolve(self, model: Image) -> Image:
        reach = math.ceil(3 * self.major)
        y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
        sigmas = self.major / FWHM_PER_SIGMA, self.minor / FWHM_PER_SIGMA
        kernel = models.Gaussian2D(1.0, 0.0, 0.0, *sigmas, self.angle)(x, y).astype(np.float32)
        return np.asarray(signal.oaconvolve(model, kernel, mode="same"), np.float32)


class Sky(NamedTuple):
    """What the images' headers share. Angles are in radians, and frequencies in Hz."""

    ra: float
    dec: float
    pixel_size: float
    frequency: float
    bandwidth: float
    beam: RestoringBeam

    def write(self, path: str, image: Image, unit: str = "JY/BEAM") -> None:
        pixel = math.degrees(self.pixel_size)
        axes = [
            ("RA---SIN", image.shape[1] // 2 + 1, math.degrees(self.ra) % 360, -pixel, "deg"),
            ("DEC--SIN", image.shape[0] // 2 + 1, math.degrees(self.dec), pixel, "deg"),
            ("FREQ", 1, self.frequency, self.bandwidth, "Hz"),
            ("STOKES", 1, 1, 1, ""),
        ]
        header = fits.Header({"BUNIT": unit, "EQUINOX": 2000.0})
        for number, axis in enumerate(axes, 1):
            for key, value in zip(["CTYPE", "CRPIX", "CRVAL", "CDELT", "CUNIT"], axis, strict=True):
                header[f"{key}{number}"] = value
        header["BMAJ"], header["BMIN"] = self.beam.major * pixel, self.beam.minor * pixel
        # From north through east, which is towards lower x.
        header["BPA"] = (math.degrees(self.beam.angle) - 90) % 180
        fits.writeto(path, image[np.newaxis, np.newaxis], header, overwrite=True)
