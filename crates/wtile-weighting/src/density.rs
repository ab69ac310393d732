use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ndarray::{ArrayView2, Zip};
use rayon::prelude::*;

use crate::cells::{Cells, check_shapes};
use crate::rank_filter::rank_filter;
use crate::{Error, ImagingWeights, Scheme, Weighting};

/// The sum of the data weights in each uv cell.
#[derive(Clone, Debug)]
pub struct Density {
    weighting: Weighting,
    cells: Cells,
    /// [y, x]. Empty for natural weighting.
    sums: Vec<f64>,
}

impl Density {
    /// An empty grid for an image of `size` pixels in x and y, each `pixel` radians wide.
    pub fn new(weighting: Weighting, size: [usize; 2], pixel: [f64; 2]) -> Result<Self, Error> {
        let cells = Cells::new(&weighting, size, pixel)?;
        let count = if weighting.needs_density() {
            cells.count()
        } else {
            0
        };
        Ok(Self {
            weighting,
            cells,
            sums: vec![0.0; count],
        })
    }

    /// Adds a chunk, in parallel: `uvw` as [row, 3] in metres, `frequencies` in Hz, and the data
    /// weights as [row, channel]. Give flagged samples weight zero. Weights that are negative or
    /// not finite count as zero.
    pub fn add(
        &mut self,
        uvw: ArrayView2<f64>,
        frequencies: &[f64],
        weights: ArrayView2<f32>,
    ) -> Result<(), Error> {
        check_shapes(uvw, frequencies, [weights.nrows(), weights.ncols()])?;
        if !self.weighting.needs_density() {
            return Ok(());
        }
        let cells = self.cells;
        let sums = as_atomics(&mut self.sums);
        let deposit = |cell: Option<[usize; 2]>, weight: f64| {
            if let (Some([x, y]), true) = (cell, weight > 0.0) {
                let add = |bits| Some((f64::from_bits(bits) + weight).to_bits());
                let _always_ok = sums[y * cells.width + x].fetch_update(Relaxed, Relaxed, add);
            }
        };
        Zip::from(uvw.rows())
            .and(weights.rows())
            .par_for_each(|uvw, weights| {
                // Neighbouring channels mostly share a cell, so a run costs one atomic addition.
                let (mut run_cell, mut run_weight) = (None, 0.0);
                for (cell, &weight) in cells.track(uvw, frequencies).zip(weights) {
                    if cell != run_cell {
                        deposit(run_cell, run_weight);
                        (run_cell, run_weight) = (cell, 0.0);
                    }
                    if weight > 0.0 && weight.is_finite() {
                        run_weight += f64::from(weight);
                    }
                }
                deposit(run_cell, run_weight);
            });
        Ok(())
    }

    /// The sums. Processes that each saw a share of the data add these together, element by
    /// element, before they finish.
    pub fn sums_mut(&mut self) -> &mut [f64] {
        &mut self.sums
    }

    /// Turns the sums into the value of each cell.
    pub fn finish(self) -> ImagingWeights {
        let Self {
            weighting,
            cells,
            sums,
        } = self;
        // Both schemes are 1/(offset + D·slope).
        let (offset, slope) = match weighting.scheme {
            Scheme::Natural => return ImagingWeights::new(&weighting, cells, None),
            Scheme::Uniform => (0.0, 1.0),
            Scheme::Briggs(robustness) => {
                let total: f64 = sums.par_iter().sum();
                let squares: f64 = sums.par_iter().map(|sum| sum * sum).sum();
                (
                    1.0,
                    (5.0 * 10f64.powf(-robustness)).powi(2) * total / squares,
                )
            }
        };
        let value = |sum: f64| {
            if sum > 0.0 {
                (offset + sum * slope).recip() as f32
            } else {
                0.0
            }
        };
        let mut values: Vec<f32> = sums.into_par_iter().map(value).collect();
        if weighting.rank_filter > 0.0 {
            values = rank_filter(&values, cells.width, weighting.rank_filter as f32);
        }
        ImagingWeights::new(&weighting, cells, Some(values))
    }
}

fn as_atomics(values: &mut [f64]) -> &[AtomicU64] {
    const { assert!(align_of::<AtomicU64>() == align_of::<f64>()) };
    // SAFETY: the types have one size and alignment, every bit pattern is valid in both, and the
    // exclusive borrow keeps all other access out.
    unsafe { std::slice::from_raw_parts(values.as_mut_ptr().cast(), values.len()) }
}
