//! The weight grid: the half plane v ≥ 0, in cells of 1/(G·p) wavelengths.

use fearless_simd::{Level, dispatch};
use ndarray::ArrayView2;

use crate::settings::{Error, Weighting, positive};

const LIGHT_SPEED: f64 = 299_792_458.0;
/// Far beyond any memory, and small enough that cell counts cannot overflow.
const MAX_CELLS_ACROSS: usize = 1 << 20;

/// The samples that are placed at a time, so that their cells stay in a core's cache.
const BLOCK_SAMPLES: usize = 1 << 12;
/// Adding this to a whole number leaves that in the low bits, with no conversion.
const ROUNDER: f64 = (1u64 << 52) as f64;

/// A sample's cell, in one word so that many are found at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cell(u64);

impl Cell {
    /// Of a sample that lies outside the grid or is not finite.
    pub(crate) const NONE: Self = Self(u64::MAX);

    /// Its [x, y].
    #[inline(always)]
    pub(crate) fn place(self) -> Option<[usize; 2]> {
        (self != Self::NONE).then_some([self.0 as u32 as usize, (self.0 >> 32) as usize])
    }
}

/// The rows of a block whose rows have so many channels.
pub(crate) fn block_rows(channels: usize) -> usize {
    BLOCK_SAMPLES.div_ceil(channels.max(1))
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cells {
    pub width: usize,
    /// Half of G, since only v ≥ 0 is kept.
    pub height: usize,
    per_wavelength: [f64; 2],
}

impl Cells {
    pub(crate) fn new(
        weighting: &Weighting,
        size: [usize; 2],
        pixel: [f64; 2],
    ) -> Result<Self, Error> {
        weighting.check()?;
        let across = |axis: usize| {
            positive("image size", size[axis] as f64)?;
            positive("pixel size", pixel[axis])?;
            let padded = ((1.2 * size[axis] as f64).ceil() / 4.0).ceil() * 4.0;
            let cells = (padded / weighting.super_weight).round().max(1.0);
            if cells > MAX_CELLS_ACROSS as f64 {
                return Err(Error::TooLarge {
                    cells,
                    limit: MAX_CELLS_ACROSS,
                });
            }
            Ok((cells as usize).next_multiple_of(2))
        };
        let (width, full_height) = (across(0)?, across(1)?);
        Ok(Self {
            width,
            height: full_height / 2,
            per_wavelength: [width as f64 * pixel[0], full_height as f64 * pixel[1]],
        })
    }

    pub(crate) fn count(&self) -> usize {
        self.width * self.height
    }

    /// The u of the corner of column `x`, in wavelengths.
    pub(crate) fn u(&self, x: usize) -> f64 {
        (x as f64 - (self.width / 2) as f64) / self.per_wavelength[0]
    }

    /// The v of the corner of row `y`, in wavelengths.
    pub(crate) fn v(&self, y: usize) -> f64 {
        y as f64 / self.per_wavelength[1]
    }

    /// Sets `cells` to those of some rows, as [row, channel].
    pub(crate) fn locate(&self, uvw: ArrayView2<f64>, frequencies: &[f64], cells: &mut Vec<Cell>) {
        cells.resize(uvw.nrows() * frequencies.len(), Cell::NONE);
        let (width, height) = (self.width as f64, self.height as f64);
        dispatch!(Level::new(), _ => {
            for (row, cells) in cells.chunks_exact_mut(frequencies.len().max(1)).enumerate() {
                let metres = [uvw[[row, 0]], uvw[[row, 1]]];
                let fold = if metres[1] < 0.0 { -1.0 } else { 1.0 };
                let u = fold * metres[0] * self.per_wavelength[0] / LIGHT_SPEED;
                let v = fold * metres[1] * self.per_wavelength[1] / LIGHT_SPEED;
                for (cell, frequency) in cells.iter_mut().zip(frequencies) {
                    let (x, y) = (u * frequency + width / 2.0, v * frequency);
                    let inside = (x >= 0.0) & (x < width) & (y >= 0.0) & (y < height);
                    let (x, y) = ((x.floor() + ROUNDER).to_bits(), (y.floor() + ROUNDER).to_bits());
                    *cell = if inside { Cell(y << 32 | x & 0xffff_ffff) } else { Cell::NONE };
                }
            }
        })
    }
}

pub(crate) fn check_shapes(
    uvw: ArrayView2<f64>,
    frequencies: &[f64],
    weights: [usize; 2],
) -> Result<(), Error> {
    let (uvw, channels) = ([uvw.nrows(), uvw.ncols()], frequencies.len());
    let fits = uvw[1] == 3 && weights == [uvw[0], channels];
    fits.then_some(()).ok_or(Error::Shape {
        uvw,
        channels,
        weights,
    })
}
