use std::f64::consts::{LN_2, PI};
use std::ops::{Add, RangeInclusive};

use ndarray::{ArrayView2, ArrayViewMut3, Axis};
use rayon::prelude::*;

use crate::cells::{Cell, Cells, block_rows, check_shapes};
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
    /// Whether there is a taper or a cut.
    is_shaped: bool,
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
            is_shaped: weighting.taper_gaussian > 0.0
                || weighting.min_uv > 0.0
                || weighting.max_uv.is_finite(),
        }
    }

    #[inline]
    fn value(&self, [x, y]: [usize; 2]) -> f32 {
        let value = (self.values.as_ref()).map_or(1.0, |values| values[y * self.cells.width + x]);
        if !self.is_shaped {
            return value;
        }
        let (column, row) = (self.columns[x], self.rows[y]);
        let squared = column.squared_wavelengths + row.squared_wavelengths;
        match self.kept_squared_wavelengths.contains(&squared) {
            true => value * column.taper * row.taper,
            false => 0.0,
        }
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
        if weights.is_empty() {
            return Ok(Dropped::default());
        }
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
                Some(weights) if planes == 1 => self.multiply(cells, weights),
                _ => {
                    let planes = weights.axis_iter_mut(Axis(2));
                    Vec::from_iter(planes.map(|plane| self.multiply(cells, plane)))[0]
                }
            }
        };
        Ok(blocks
            .map_init(Vec::new, apply)
            .reduce(Dropped::default, Add::add))
    }

    #[inline(always)]
    fn multiply<'a>(
        &self,
        cells: &[Cell],
        weights: impl IntoIterator<Item = &'a mut f32>,
    ) -> Dropped {
        let mut dropped = Dropped::default();
        for (cell, weight) in cells.iter().zip(weights) {
            let value = cell.place().map_or(0.0, |place| self.value(place));
            if value == 0.0 && *weight > 0.0 {
                match cell.place() {
                    Some(_) => dropped.cut += 1,
                    None => dropped.outside += 1,
                }
            }
            *weight *= value;
        }
        dropped
    }
}
