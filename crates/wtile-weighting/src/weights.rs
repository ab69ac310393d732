use std::f64::consts::{LN_2, PI};
use std::ops::{Add, RangeInclusive};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ndarray::{ArrayView2, ArrayViewMut3, Axis};
use rayon::prelude::*;

use crate::cells::{Cell, Cells, block_rows, check_shapes};
use crate::{Error, Scheme, Weighting};

/// The cells' values may span this many octaves, which leaves room for the rank filter's sums.
const MAX_VALUE_OCTAVES: f64 = 220.0;
/// New weights that would lie below the first octave are raised to the second.
const RAISED_OCTAVES: [f64; 2] = [-64.0, -32.0];

/// Samples that had weight until [`ImagingWeights::apply`] took it away.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dropped {
    /// Those outside the weight grid: baselines too long for the pixel size.
    pub outside: u64,
    /// Those in a cell of value zero, as the uv cuts make them.
    pub cut: u64,
}

impl Add for Dropped {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            outside: self.outside + other.outside,
            cut: self.cut + other.cut,
        }
    }
}

/// What one column or row of cells contributes to the taper and the cuts, which are separable.
#[derive(Clone, Copy, Debug)]
struct Line {
    squared_wavelengths: f64,
    taper: f32,
}

/// The cells' values before the taper and the cuts.
#[derive(Clone, Debug)]
pub(crate) struct Values {
    /// [y, x], in units.
    pub of_cells: Vec<f32>,
    /// A power of two.
    pub unit: f64,
    /// The logarithms to base 2 of the least value and of the greatest.
    pub octaves: [f64; 2],
}

/// The value of each uv cell, from [`crate::Density::finish`].
#[derive(Clone, Debug)]
pub struct ImagingWeights {
    cells: Cells,
    /// `None` is 1 everywhere.
    values: Option<Values>,
    /// The first chunk that has weight settles it.
    scale: OnceLock<f64>,
    columns: Vec<Line>,
    rows: Vec<Line>,
    kept_squared_wavelengths: RangeInclusive<f64>,
    /// Whether there is a taper or a cut.
    is_shaped: bool,
}

impl ImagingWeights {
    pub(crate) fn new(weighting: &Weighting, cells: Cells, values: Option<Values>) -> Self {
        // Uniform weights have no scale, and natural ones are exact unless they are tapered.
        let needs_scale = match weighting.scheme {
            Scheme::Natural => weighting.taper_gaussian > 0.0,
            Scheme::Uniform => false,
            Scheme::Briggs(_) => true,
        };
        let line = |wavelengths: f64| Line {
            squared_wavelengths: wavelengths * wavelengths,
            taper: (-(PI * weighting.taper_gaussian * wavelengths).powi(2) / (4.0 * LN_2)).exp()
                as f32,
        };
        Self {
            cells,
            values,
            scale: if needs_scale {
                OnceLock::new()
            } else {
                1.0.into()
            },
            columns: (0..cells.width).map(|x| line(cells.u(x))).collect(),
            rows: (0..cells.height).map(|y| line(cells.v(y))).collect(),
            kept_squared_wavelengths: weighting.min_uv.powi(2)..=weighting.max_uv.powi(2),
            is_shaped: weighting.taper_gaussian > 0.0
                || weighting.min_uv > 0.0
                || weighting.max_uv.is_finite(),
        }
    }

    /// The power of two by which all weights from [`ImagingWeights::apply`] exceed their definition.
    /// It is 1 unless they would lie below about 1e-19, on their way to losing digits. A normalised
    /// image does not depend on it; divide a sum of weights, or any other image, by it.
    pub fn scale(&self) -> f64 {
        self.scale.get().copied().unwrap_or(1.0)
    }

    fn settle_scale(&self, weights: &ArrayViewMut3<f32>) {
        if self.scale.get().is_some() {
            return;
        }
        let least_value = self.values.as_ref().map_or(0.0, |values| values.octaves[0]);
        let least_plain = (RAISED_OCTAVES[0] - least_value).exp2();
        let mut largest = 0f64;
        for &weight in weights.iter().filter(|weight| weight.is_finite()) {
            largest = largest.max(weight.into());
            if largest >= least_plain {
                self.scale.get_or_init(|| 1.0);
                return;
            }
        }
        if largest > 0.0 {
            let octaves = RAISED_OCTAVES[1] - least_value - largest.log2();
            self.scale.get_or_init(|| octaves.round().exp2());
        }
    }

    /// In the unit of the values.
    #[inline]
    fn value(&self, [x, y]: [usize; 2]) -> f64 {
        let at = y * self.cells.width + x;
        let value = (self.values.as_ref()).map_or(1.0, |values| f64::from(values.of_cells[at]));
        if !self.is_shaped {
            return value;
        }
        let (column, row) = (self.columns[x], self.rows[y]);
        let squared = column.squared_wavelengths + row.squared_wavelengths;
        match self.kept_squared_wavelengths.contains(&squared) {
            true => value * f64::from(column.taper * row.taper),
            false => 0.0,
        }
    }

    /// Multiplies a chunk's data weights by the values of their cells and by
    /// [`ImagingWeights::scale`], in parallel. Give flagged samples weight zero.
    ///
    /// `uvw` is [row, 3] in metres and `frequencies` are in Hz. `weights` is [row, channel, plane],
    /// where the planes are correlations or Stokes parameters. The counts are those of the first.
    pub fn apply(
        &self,
        uvw: ArrayView2<f64>,
        frequencies: &[f64],
        mut weights: ArrayViewMut3<f32>,
    ) -> Result<Dropped, Error> {
        check_shapes(uvw, frequencies, [weights.dim().0, weights.dim().1])?;
        if weights.is_empty() {
            return Ok(Dropped::default());
        }
        let values = self.values.as_ref();
        if values.is_some_and(|values| values.octaves[1] - values.octaves[0] > MAX_VALUE_OCTAVES) {
            return Err(Error::Range);
        }
        self.settle_scale(&weights);
        let factor = self.scale() * values.map_or(1.0, |values| values.unit);
        let overflowed = AtomicBool::new(false);
        let how = (factor, &overflowed);
        let (rows, planes) = (block_rows(frequencies.len()), weights.dim().2);
        let edges =
            [f64::min, f64::max].map(|pick| frequencies.iter().copied().fold(f64::NAN, pick));
        let is_flat =
            self.values.is_none() && !self.is_shaped && frequencies.iter().all(|hz| hz.is_finite());
        let blocks = (uvw.axis_chunks_iter(Axis(0), rows).into_par_iter())
            .zip(weights.axis_chunks_iter_mut(Axis(0), rows));
        let apply = |cells: &mut Vec<Cell>, (uvw, mut weights): (_, ArrayViewMut3<f32>)| {
            // A row is a straight line, so it is inside the grid if its ends are.
            if is_flat {
                self.cells.locate(uvw, &edges, cells);
                if !cells.contains(&Cell::NONE) {
                    return Dropped::default();
                }
            }
            self.cells.locate(uvw, frequencies, cells);
            match weights.as_slice_mut() {
                Some(weights) if planes == 1 => self.multiply(cells, how, weights),
                _ => {
                    let planes = weights.axis_iter_mut(Axis(2));
                    Vec::from_iter(planes.map(|plane| self.multiply(cells, how, plane)))[0]
                }
            }
        };
        let dropped = blocks
            .map_init(Vec::new, apply)
            .reduce(Dropped::default, Add::add);
        match overflowed.into_inner() {
            true => Err(Error::Range),
            false => Ok(dropped),
        }
    }

    #[inline(always)]
    fn multiply<'a>(
        &self,
        cells: &[Cell],
        (factor, overflowed): (f64, &AtomicBool),
        weights: impl IntoIterator<Item = &'a mut f32>,
    ) -> Dropped {
        let (dropped, overflows) = match &self.values {
            // Single precision is faster, and here gives the same products.
            Some(Values { of_cells, .. }) if factor == 1.0 && !self.is_shaped => {
                let value = |[x, y]: [usize; 2]| of_cells[y * self.cells.width + x];
                multiply_each(cells, weights, value, |weight, value| weight * value)
            }
            _ => multiply_each(
                cells,
                weights,
                |place| self.value(place),
                |weight, value| (f64::from(weight) * factor * value) as f32,
            ),
        };
        if overflows {
            overflowed.store(true, Relaxed);
        }
        dropped
    }
}

/// Also returns whether a product overflowed.
#[inline(always)]
fn multiply_each<'a, T: Copy + Default + PartialEq>(
    cells: &[Cell],
    weights: impl IntoIterator<Item = &'a mut f32>,
    value_at: impl Fn([usize; 2]) -> T,
    product: impl Fn(f32, T) -> f32,
) -> (Dropped, bool) {
    let (mut dropped, mut overflows) = (Dropped::default(), false);
    for (cell, weight) in cells.iter().zip(weights) {
        let (given, value) = (*weight, cell.place().map_or(T::default(), &value_at));
        if value == T::default() && given > 0.0 {
            match cell.place() {
                Some(_) => dropped.cut += 1,
                None => dropped.outside += 1,
            }
        }
        *weight = product(given, value);
        if *weight > f32::MAX {
            std::hint::cold_path();
            overflows |= given.is_finite();
        }
    }
    (dropped, overflows)
}
