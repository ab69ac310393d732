"""A full Stokes I clean: Briggs weights with a taper, joined channels, LOFAR's station beam as
A-terms, and multiscale deconvolution with auto-masking and a spectral fit.

It writes NAME-image.fits, -residual, -model and -psf; with --beam also -beam and -image-pb.
For the beam, set EVERYBEAM_DATADIR to the share/everybeam folder of the Python environment.
"""

import argparse
import itertools
import math

import numpy as np
import radler
from measurement_set import MeasurementSet
from restore import Image, RestoringBeam, Sky

import wtile

ARCSECOND = math.radians(1 / 3600)
#: Where the power beam is under this share of its peak, nothing is cleaned or corrected.
BEAM_LIMIT = 0.05


class Band:
    """One output channel. Its images are the sky times the power beam, with even noise."""

    def __init__(
        self,
        observation: MeasurementSet,
        channels: range,
        options: argparse.Namespace,
        share: float,
    ) -> None:
        geometry = wtile.Geometry(options.size, options.size, options.scale * ARCSECOND)
        centres, halves = observation.frequencies[channels], observation.widths[channels] / 2
        self.edges = (centres - halves).min(), (centres + halves).max()
        plan = wtile.Plan(
            geometry,
            correlations=observation.correlations,
            aterms=observation.station_beam(geometry, channels) if options.beam else None,
            backend=options.backend,
            device_memory=None
            if options.gpu_memory is None
            else int(share * options.gpu_memory * 1e9),
        )
        weights = wtile.ImagingWeights(
            plan,
            observation.chunks(channels),
            "briggs",
            robustness=options.briggs,
            rank_filter=options.rank_filter,
            taper_gaussian=options.taper * ARCSECOND,
        )
        self.power = np.ones(plan.image_shape[1:], np.float32)
        if options.beam:
            beam = wtile.AverageBeam(plan, map(weights.apply, observation.chunks(channels)))
            self.power = beam.power()[0]
        self._data = wtile.Resident(plan, map(weights.apply, observation.chunks(channels)))
        psf = self._data.psf()[0]
        report = self._data.report
        self.weight = report.samples[0].weight_sum / weights.scale if report else 0.0
        self.psf = psf / psf[options.size // 2, options.size // 2] if self.weight else psf
        print(f"channels {channels[0]} to {channels[-1]} are on the {plan.backend} backend")

    def residual(self, model: Image) -> Image:
        true_model = divide_by_beam(model, self.power)
        return divide_by_beam(self._data.residual(true_model[np.newaxis])[0], self.power)


def divide_by_beam(image: Image, power: Image, blank: float = 0.0) -> Image:
    out = np.full_like(image, blank)
    np.divide(image, power, out=out, where=power > BEAM_LIMIT * power.max())
    return out


def deconvolve(
    bands: list[Band], beam: RestoringBeam, options: argparse.Namespace
) -> tuple[Image, Image]:
    """The major cycles. Gives each band's model and residual."""
    settings = radler.Settings()
    settings.algorithm_type = radler.AlgorithmType.multiscale
    settings.trimmed_image_width = settings.trimmed_image_height = options.size
    settings.pixel_scale.x = settings.pixel_scale.y = options.scale * ARCSECOND
    settings.minor_iteration_count, settings.major_loop_gain = options.iterations, 0.8
    settings.auto_mask_sigma, settings.auto_threshold_sigma = options.mask, options.threshold
    settings.channels_out = len(bands)
    if len(bands) > options.spectral_terms:
        settings.spectral_fitting.mode = radler.SpectralFittingMode.polynomial
        settings.spectral_fitting.terms = options.spectral_terms

    # Radler works in these arrays.
    psfs = np.stack([band.psf for band in bands])
    models = np.zeros_like(psfs)
    residuals = np.stack([band.residual(model) for band, model in zip(bands, models, strict=True)])
    minor_cycles = radler.Radler(
        settings,
        psfs,
        residuals,
        models,
        beam.minor * options.scale * ARCSECOND,
        frequencies=np.array([band.edges for band in bands]),
        weights=np.array([band.weight for band in bands]),
    )
    for cycle in range(1, options.cycles + 1):
        is_unfinished = minor_cycles.perform(cycle)
        for band, model, residual in zip(bands, models, residuals, strict=True):
            residual[:] = band.residual(model)
        if not is_unfinished:
            break
    return models, residuals


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("path", help="the Measurement Set")
    add("--name", default="wtile", help="the start of the output files' names")
    add("--size", type=int, required=True, help="pixels across")
    add("--scale", type=float, required=True, help="a pixel's size in arcseconds")
    add("--briggs", type=float, default=-0.5, help="the robustness")
    add("--rank-filter", type=float, default=3.0, help="the weights' rank filter; 0 for none")
    add("--taper", type=float, default=0.0, help="a Gaussian taper's FWHM in arcseconds")
    add("--channels-out", type=int, default=1, help="bands that are cleaned together")
    add("--spectral-terms", type=int, default=2, help="terms of the polynomial over the bands")
    add("--beam", action="store_true", help="grid with LOFAR's station beam")
    add("--mask", type=float, default=5.0, help="the auto-mask's level, in sigma")
    add("--threshold", type=float, default=1.0, help="the level to stop at, in sigma")
    add("--iterations", type=int, default=100_000, help="the most minor cycles")
    add("--cycles", type=int, default=20, help="the most major cycles")
    add("--backend", default="auto", choices=["auto", "cpu", "cuda", "hybrid"])
    add("--gpu-memory", type=float, help="gigabytes of GPU memory to share among the bands")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    observation = MeasurementSet(options.path)
    channels, count = len(observation.frequencies), options.channels_out
    if not 1 <= count <= channels:
        raise SystemExit(f"--channels-out must be 1 to {channels}")
    limits = itertools.pairwise(index * channels // count for index in range(count + 1))
    bands = [Band(observation, range(*pair), options, 1 / count) for pair in limits]
    bands = [band for band in bands if band.weight > 0]
    if not bands:
        raise SystemExit("no sample is left: all are flagged, or too long for this pixel size")

    def joined(images: Image | list[Image]) -> Image:
        weights = np.array([band.weight for band in bands])
        return np.tensordot((weights / weights.sum()).astype(np.float32), images, 1)

    psf = joined([band.psf for band in bands])
    beam = RestoringBeam.fit(psf)
    model, residual = map(joined, deconvolve(bands, beam, options))
    restored = beam.convolve(model) + residual

    edges = np.array([band.edges for band in bands])
    middle, width = (edges.min() + edges.max()) / 2, np.ptp(edges)
    sky = Sky(observation.ra, observation.dec, options.scale * ARCSECOND, middle, width, beam)
    for kind, image in [("psf", psf), ("residual", residual), ("image", restored)]:
        sky.write(f"{options.name}-{kind}.fits", image)
    sky.write(f"{options.name}-model.fits", model, "JY/PIXEL")
    if options.beam:
        power = joined([band.power for band in bands])
        sky.write(f"{options.name}-beam.fits", power, "")
        sky.write(f"{options.name}-image-pb.fits", divide_by_beam(restored, power, math.nan))
    print(f"the restored peak is {restored.max():.5g} Jy/beam, over an rms of {residual.std():.3g}")


if __name__ == "__main__":
    main()
