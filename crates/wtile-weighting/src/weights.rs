use std::f64::consts::{LN_2, PI};
use std::ops::{Add, RangeInclusive};

use ndarray::{ArrayView2, ArrayViewMut3, Zip};

use crate::cells::{Cells, check_shapes};
use crate::{Error, Weighting};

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

/// The value of each uv cell, from [`crate::Density::finish`].
#[derive(Clone, Debug)]
pub struct ImagingWeights {
    cells: Cells,
    /// [y, x], before the taper and the cuts. `None` is 1 everywhere.
    values: Option<Vec<f32>>,
    columns: Vec<Line>,
    rows: Vec<Line>,
    kept_squared_wavelengths: RangeInclusive<f64>,
}

impl ImagingWeights {
    pub(crate) fn new(weighting: &Weighting, cells: Cells, values: Option<Vec<f32>>) -> Self {
        let line = |wavelengths: f64| Line {
            squared_wavelengths: wavelengths * wavelengths,
            taper: (-(PI * weighting.taper_gaussian * wavelengths).powi(2) / (4.0 * LN_2)).exp()
                as f32,
        };
        Self {
            cells,
            values,
            columns: (0..cells.width).map(|x| line(cells.u(x))).collect(),
            rows: (0..cells.height).map(|y| line(cells.v(y))).collect(),
            kept_squared_wavelengths: weighting.min_uv.powi(2)..=weighting.max_uv.powi(2),
        }
    }

    #[inline]
    fn value(&self, [x, y]: [usize; 2]) -> f32 {
        let (column, row) = (self.columns[x], self.rows[y]);
        if !self
            .kept_squared_wavelengths
            .contains(&(column.squared_wavelengths + row.squared_wavelengths))
        {
            return 0.0;
        }
        let value = self
            .values
            .as_ref()
            .map_or(1.0, |values| values[y * self.cells.width + x]);
        value * column.taper * row.taper
    }

    /// Multiplies a chunk's data weights by the values of their cells, in parallel.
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
        let rows = Zip::from(uvw.rows()).and(weights.outer_iter_mut());
        Ok(rows.par_fold(
            Dropped::default,
            |mut dropped, uvw, mut weights| {
                for (plane, weights) in weights.columns_mut().into_iter().enumerate() {
                    for (cell, weight) in self.cells.track(uvw, frequencies).zip(weights) {
                        let value = cell.map_or(0.0, |cell| self.value(cell));
                        if value == 0.0 && plane == 0 && *weight > 0.0 {
                            *(if cell.is_some() {
                                &mut dropped.cut
                            } else {
                                &mut dropped.outside
                            }) += 1;
                        }
                        *weight *= value;
                    }
                }
                dropped
            },
            Add::add,
        ))
    }
}
