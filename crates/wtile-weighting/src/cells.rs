//! The weight grid: the half plane v ≥ 0, in cells of 1/(G·p) wavelengths.

use ndarray::{ArrayView1, ArrayView2};

use crate::settings::{Error, Weighting, positive};

const LIGHT_SPEED: f64 = 299_792_458.0;
/// Far beyond any memory, and small enough that cell counts cannot overflow.
const MAX_CELLS_ACROSS: usize = 1 << 20;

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

    /// The cell [x, y] of each channel of one row. `None` lies outside the grid or is not finite.
    pub(crate) fn track(
        &self,
        uvw: ArrayView1<f64>,
        frequencies: &[f64],
    ) -> impl Iterator<Item = Option<[usize; 2]>> {
        let fold = if uvw[1] < 0.0 { -1.0 } else { 1.0 };
        let [u, v] = [0, 1].map(|axis| fold * uvw[axis] * self.per_wavelength[axis] / LIGHT_SPEED);
        let (width, height) = (self.width as f64, self.height as f64);
        frequencies.iter().map(move |frequency| {
            let (x, y) = (u * frequency + width / 2.0, v * frequency);
            let inside = (0.0..width).contains(&x) && (0.0..height).contains(&y);
            inside.then_some([x as u32 as usize, y as u32 as usize])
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
