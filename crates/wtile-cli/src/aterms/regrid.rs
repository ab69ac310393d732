//! Brings a screen with a tangent point, frame or orientation of its own onto the image's plane.
//!
//! The library's interpolant serves only rectangular grids. So it first refines the screen in the
//! screen's own plane, where a short polynomial can then reach any point.

use anyhow::{Context, Result, ensure};
use ndarray::{Array3, ArrayView3, Axis, Zip, s};
use wtile::aterm::{ATermQuery, ATerms, JonesKind, Screen, ScreenAxes};
use wtile::{BoxError, Complex32, ImageGeometry};
use wtile_io::fits::{LinearAxis, SkyGrid, SkyMap};

use crate::gridder::geometry;
use crate::selection::Observation;

/// The refined points in each of the screen's pixels, along each axis.
const REFINEMENT: f64 = 4.0;
/// The refined points that the polynomial passes through, along each axis.
const TAPS: usize = 8;
/// The new pixels in each of the screen's. A turn of 45° needs √2.
const OVERSAMPLING: f64 = 2.0;
/// The new pixels beyond the image on each side, as far as the screen reaches. Interpolants are
/// least accurate near their ends.
const MARGINS: [usize; 5] = [16, 8, 4, 2, 1];
const LEAST_PIXELS: usize = 16;
/// The pixels that a screen reaches beyond its outermost centres, with a little for rounding.
const OVERHANG: f64 = 1.05;
/// A screen this many of its pixels from the phase centre is taken as it is.
const CENTRED: f64 = 1e-4;
/// The library is given the screen's pixels as a small field of this scale.
const NOMINAL_PIXEL: f64 = 1e-7;

/// A polynomial through some of the refined points along one axis.
struct Stencil {
    first: usize,
    weights: [f32; TAPS],
}

impl Stencil {
    fn at(position: f64, points: LinearAxis) -> Self {
        let index = if points.step > 0.0 {
            (position - points.first) / points.step
        } else {
            0.0
        };
        let first = (index as usize)
            .saturating_sub(TAPS / 2 - 1)
            .min(points.len - TAPS);
        let weight = |tap: usize| {
            let factor =
                |other: usize| (index - (first + other) as f64) / (tap as f64 - other as f64);
            (0..TAPS)
                .filter(|&other| other != tap)
                .map(factor)
                .product::<f64>() as f32
        };
        Self {
            first,
            weights: std::array::from_fn(weight),
        }
    }
}

pub struct Regridder {
    /// The screen's pixels, as the library is told of them.
    nominal: ImageGeometry,
    /// The refined points in that field, along l and m.
    refined: [Vec<f64>; 2],
    /// For each new pixel, row by row: along x and y.
    stencils: Vec<[Stencil; 2]>,
    size: [usize; 2],
}

/// A screen's pixels about the phase centre, and what resamples its planes if they are not those.
pub fn placed(
    sky: &SkyMap,
    observation: &Observation,
    image: &SkyGrid,
) -> Result<(ImageGeometry, Option<Regridder>)> {
    if sky.size == [1, 1] {
        return Ok((ImageGeometry::new(1, 1, NOMINAL_PIXEL), None));
    }
    let centre = sky.centre.converted(sky.frame, observation.frame);
    if let (Some(grid), Some([0.0, 0.0])) = (
        sky.grid(),
        sky.offset_from(observation.centre, observation.frame),
    ) && centre.separation(observation.centre) <= CENTRED * sky.pixel_size()
    {
        return Ok((geometry(&grid), None));
    }
    let pixel_of = |[l, m]: [f64; 2]| {
        ensure!(
            l * l + m * m < 1.0,
            "the image reaches beyond the horizon, so the screen must be in the SIN projection about the phase centre"
        );
        let direction = observation.centre.at_cosines(l, m);
        let is_within = |pixel: &[f64; 2]| {
            let along = |(&at, size): (&f64, usize)| {
                size == 1 || (-OVERHANG..=(size - 1) as f64 + OVERHANG).contains(&at)
            };
            pixel.iter().zip(sky.size).all(along)
        };
        (sky.pixel_of(direction, observation.frame).filter(is_within)).with_context(|| {
            format!(
                "the image reaches {direction}, outside the screen's {} × {} pixels about {} in {:?}",
                sky.size[0], sky.size[1], sky.centre, sky.frame
            )
        })
    };
    let with_margin = |margin: usize| {
        let grid = spanning(image, sky, margin);
        let pixels = ndarray::indices((grid.height, grid.width)).into_iter();
        let positions = pixels.map(|(y, x)| pixel_of(grid.cosines(x, y)));
        Ok::<_, anyhow::Error>((grid, positions.collect::<Result<Vec<_>>>()?))
    };
    let widest = MARGINS
        .into_iter()
        .find_map(|margin| with_margin(margin).ok());
    let (grid, positions) = widest.map_or_else(|| with_margin(0), Ok)?;
    Ok((
        geometry(&grid),
        Some(Regridder::new(
            sky.size,
            &positions,
            [grid.width, grid.height],
        )),
    ))
}

/// Pixels that are fine enough for the screen, as far to each side of the image's centre as its
/// first pixel, and `margin` more.
fn spanning(image: &SkyGrid, sky: &SkyMap, margin: usize) -> SkyGrid {
    let spans = [image.width, image.height].map(|pixels| (pixels.max(2) / 2 * 2) as f64);
    let extent = [0, 1].map(|axis| spans[axis] * image.pixel[axis]);
    // A screen that covers the image never needs more, and one that does not is refused.
    let most = (4 * (sky.size[0] + sky.size[1])).max(LEAST_PIXELS);
    let [width, height] = extent.map(|extent| {
        ((OVERSAMPLING * extent / sky.pixel_size()).ceil() as usize).clamp(LEAST_PIXELS, most)
    });
    let mut grid = SkyGrid {
        width: width + 2 * margin,
        height: height + 2 * margin,
        pixel: [
            extent[0] / (width - 1) as f64,
            extent[1] / (height - 1) as f64,
        ],
        shift: [0.0; 2],
        ..*image
    };
    grid.shift = [0, 1].map(|axis| image.cosines(0, 0)[axis] - grid.cosines(margin, margin)[axis]);
    grid
}

impl Regridder {
    /// From a screen of this size to `size` pixels, which lie at these positions in it.
    fn new([width, height]: [usize; 2], positions: &[[f64; 2]], size: [usize; 2]) -> Self {
        let points = [0, 1].map(|axis| {
            let along = positions.iter().map(|position| position[axis]);
            let first = along.clone().fold(f64::INFINITY, f64::min);
            let span = along.fold(first, f64::max) - first;
            let len =
                (REFINEMENT * span.min(([width, height][axis] + 2) as f64)) as usize + 2 * TAPS;
            LinearAxis {
                first,
                step: span / (len - 1) as f64,
                len,
            }
        });
        let nominal = ImageGeometry::new(width, height, NOMINAL_PIXEL);
        let stencils =
            |position: &[f64; 2]| [0, 1].map(|axis| Stencil::at(position[axis], points[axis]));
        Self {
            refined: [
                points[0]
                    .values()
                    .map(|x| nominal.l(0) - x * NOMINAL_PIXEL)
                    .collect(),
                points[1]
                    .values()
                    .map(|y| nominal.m(0) + y * NOMINAL_PIXEL)
                    .collect(),
            ],
            nominal,
            stencils: positions.iter().map(stencils).collect(),
            size,
        }
    }

    /// Both are [part, y, x].
    pub fn apply(&self, parts: ArrayView3<f32>) -> Result<Array3<f32>, BoxError> {
        let mut regridded = Array3::zeros((parts.len_of(Axis(0)), self.size[1], self.size[0]));
        // The library interpolates real and imaginary parts apart, so each pass serves two.
        let pairs = parts.axis_chunks_iter(Axis(0), 2);
        for (pair, mut out) in pairs.zip(regridded.axis_chunks_iter_mut(Axis(0), 2)) {
            let refined = self.refine(pair)?;
            for (mut out, [x, y]) in out.lanes_mut(Axis(0)).into_iter().zip(&self.stencils) {
                let near = refined.slice(s![0, y.first..y.first + TAPS, x.first..x.first + TAPS]);
                // Summing only the differences keeps a large constant from adding its rounding.
                let base = near[[TAPS / 2, TAPS / 2]];
                let weighted = near
                    .indexed_iter()
                    .map(|((j, i), value)| (value - base) * (y.weights[j] * x.weights[i]));
                let value = base + weighted.sum::<Complex32>();
                out.iter_mut()
                    .zip([value.re, value.im])
                    .for_each(|(out, part)| *out = part);
            }
        }
        Ok(regridded)
    }

    /// One or two parts as one complex plane, at the refined points.
    fn refine(&self, pair: ArrayView3<f32>) -> Result<Array3<Complex32>, BoxError> {
        let plane = Zip::from(pair.slice(s![..1, .., ..]))
            .and(pair.slice(s![-1.., .., ..]))
            .map_collect(|&re, &im| Complex32::new(re, im));
        let axes = ScreenAxes {
            geometry: self.nominal,
            antennas: 1,
            times: vec![0.0],
            frequencies: vec![0.0],
        };
        let screen = Screen::lazy(axes, JonesKind::Scalar, move |_, mut values| {
            values.assign(&plane);
            Ok(())
        })?;
        let [l, m] = &self.refined;
        let query = ATermQuery {
            antenna: 0,
            time: 0.0,
            frequency: 0.0,
            l,
            m,
        };
        let mut refined = Array3::zeros((1, m.len(), l.len()));
        screen.evaluate(&query, refined.view_mut())?;
        Ok(refined)
    }
}
