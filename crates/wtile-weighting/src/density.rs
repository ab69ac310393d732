use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ndarray::{ArrayView2, Axis, aview1};
use rayon::prelude::*;

use crate::cells::{Cell, Cells, block_rows, check_shapes};
use crate::rank_filter::rank_filter;
use crate::weights::Values;
use crate::{Error, ImagingWeights, Scheme, Weighting};

/// The grid is dealt out to this many stripes, in pieces of adjacent cells. One thread adds to a
/// stripe at a time, since atomic additions to the crowded middle would take turns.
const STRIPES: usize = 64;
const PIECE_CELLS: usize = 1 << 9;
/// The blocks that a thread sorts into stripes before the stripes are added.
const ROUND_BLOCKS: usize = 16;
/// Values within this many octaves of 1 are held as they are.
const PLAIN_OCTAVES: f64 = 100.0;

/// What one thread has found for each stripe: a cell's index, and weight to add there.
struct Deposits {
    by_stripe: [Vec<(usize, f64)>; STRIPES],
    located: Vec<Cell>,
    keeps_zero_uvw: bool,
}

impl Deposits {
    fn add(&mut self, cells: &Cells, uvw: ArrayView2<f64>, frequencies: &[f64], weights: &[f32]) {
        cells.locate(uvw, frequencies, &mut self.located);
        for row in (0..uvw.nrows()).filter(|_| !self.keeps_zero_uvw) {
            if (0..3).all(|axis| uvw[[row, axis]] == 0.0) {
                self.located[row * frequencies.len()..][..frequencies.len()].fill(Cell::NONE);
            }
        }
        let mut deposit = |cell: Cell, weight: f64| {
            if let Some([x, y]) = cell.place().filter(|_| weight > 0.0) {
                let index = y * cells.width + x;
                self.by_stripe[index / PIECE_CELLS % STRIPES].push((index, weight));
            }
        };
        // Neighbouring channels often share a cell.
        let (mut run_cell, mut run_weight) = (Cell::NONE, 0.0);
        for (&cell, &weight) in self.located.iter().zip(weights) {
            if cell != run_cell {
                deposit(run_cell, run_weight);
                (run_cell, run_weight) = (cell, 0.0);
            }
            if weight > 0.0 && weight.is_finite() {
                run_weight += f64::from(weight);
            }
        }
        deposit(run_cell, run_weight);
    }
}

/// The sum of the data weights in each uv cell.
#[derive(Clone, Debug)]
pub struct Density {
    weighting: Weighting,
    cells: Cells,
    /// [y, x]. Empty for natural weighting.
    sums: Vec<f64>,
    keeps_zero_uvw: bool,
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
            keeps_zero_uvw: false,
        })
    }

    /// The same grid, but counting rows whose uvw is zero. By default they are taken for
    /// autocorrelations, and left out as the gridder leaves them out.
    pub fn with_autocorrelations(self) -> Self {
        Self {
            keeps_zero_uvw: true,
            ..self
        }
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
        self.add_multiplied(uvw, frequencies, weights, 1.0)
    }

    /// As [`Density::add`], with every weight multiplied by `factor` in double precision.
    pub fn add_multiplied(
        &mut self,
        uvw: ArrayView2<f64>,
        frequencies: &[f64],
        weights: ArrayView2<f32>,
        factor: f64,
    ) -> Result<(), Error> {
        check_shapes(uvw, frequencies, [weights.nrows(), weights.ncols()])?;
        if !self.weighting.needs_density() {
            return Ok(());
        }
        let keeps_zero_uvw = self.keeps_zero_uvw;
        let (cells, sums) = (&self.cells, as_atomics(&mut self.sums));
        let rows = block_rows(frequencies.len());
        let empty = |_| Deposits {
            by_stripe: std::array::from_fn(|_| Vec::new()),
            located: Vec::new(),
            keeps_zero_uvw,
        };
        let mut threads = Vec::from_iter((0..rayon::current_num_threads()).map(empty));
        let blocks =
            (uvw.axis_chunks_iter(Axis(0), rows)).zip(weights.axis_chunks_iter(Axis(0), rows));
        for round in Vec::from_iter(blocks).chunks(ROUND_BLOCKS * threads.len()) {
            let shares = round.par_chunks(round.len().div_ceil(threads.len()));
            let used = &mut threads[..shares.len()];
            used.par_iter_mut()
                .zip(shares)
                .for_each(|(deposits, blocks)| {
                    deposits.by_stripe.iter_mut().for_each(Vec::clear);
                    for (uvw, weights) in blocks {
                        let weights = weights.as_standard_layout();
                        let weights = weights.as_slice().expect("it is in standard layout");
                        deposits.add(cells, uvw.view(), frequencies, weights);
                    }
                });
            (0..STRIPES).into_par_iter().for_each(|stripe| {
                for &(index, weight) in used.iter().flat_map(|its| &its.by_stripe[stripe]) {
                    let sum = f64::from_bits(sums[index].load(Relaxed)) + factor * weight;
                    sums[index].store(sum.to_bits(), Relaxed);
                }
            });
        }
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
            ..
        } = self;
        // Both schemes are 1/(offset + D·slope).
        let (offset, slope) = match weighting.scheme {
            Scheme::Natural => return ImagingWeights::new(&weighting, cells, None),
            Scheme::Uniform => (0.0, 1.0),
            Scheme::Briggs(robustness) => {
                let of_row = |row: &[f64]| [aview1(row).sum(), aview1(row).dot(&aview1(row))];
                let rows: Vec<_> = sums.par_chunks(cells.width).map(of_row).collect();
                let [total, squares] = [0, 1].map(|at| rows.iter().map(|row| row[at]).sum::<f64>());
                (
                    1.0,
                    (5.0 * 10f64.powf(-robustness)).powi(2) * total / squares,
                )
            }
        };
        let value = |sum: f64| (offset + sum * slope).recip();
        let widen =
            |[least, most]: [f64; 2], [low, high]: [f64; 2]| [least.min(low), most.max(high)];
        let none = [f64::INFINITY, 0.0];
        let of_row = |row: &[f64]| {
            let occupied = row.iter().filter(|&&sum| sum > 0.0);
            occupied.fold(none, |range, &sum| widen(range, [sum; 2]))
        };
        let [least, most] = sums
            .par_chunks(cells.width)
            .map(of_row)
            .reduce(|| none, widen);
        let octaves = match most > 0.0 {
            true => [value(most), value(least)].map(f64::log2),
            false => [0.0; 2],
        };
        // The middle of their range suits any scale of the data weights.
        let unit = match octaves.iter().all(|octave| octave.abs() < PLAIN_OCTAVES) {
            true => 1.0,
            false => ((octaves[0] + octaves[1]) / 2.0).round().exp2(),
        };
        let in_units = |sum: f64| match sum > 0.0 {
            true => (unit * (offset + sum * slope)).recip() as f32,
            false => 0.0,
        };
        let sums = sums.into_par_iter().with_min_len(1 << 12);
        let mut of_cells: Vec<f32> = sums.map(in_units).collect();
        if weighting.rank_filter > 0.0 {
            of_cells = rank_filter(&of_cells, cells.width, weighting.rank_filter as f32);
        }
        let values = Values {
            of_cells,
            unit,
            octaves,
        };
        ImagingWeights::new(&weighting, cells, Some(values))
    }
}

fn as_atomics(values: &mut [f64]) -> &[AtomicU64] {
    const { assert!(align_of::<AtomicU64>() == align_of::<f64>()) };
    // SAFETY: the types have one size and alignment, every bit pattern is valid in both, and the
    // exclusive borrow keeps all other access out.
    unsafe { std::slice::from_raw_parts(values.as_mut_ptr().cast(), values.len()) }
}
