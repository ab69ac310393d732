//! The samples of one work item, gathered from its runs.

use std::ops::Range;

use fearless_simd::{Simd, prelude::*};
use wtile_core::layout::Layout;
use wtile_core::plan::{Chunk, FREQUENCY_PADDING, Item, MAX_ITEM_SAMPLES, Subgrid, Wedge};

use wtile_core::simd::prefetch;

use crate::aligned::Aligned;
use crate::vector::{WIDEST, load, phasor, store};

/// Runs are copied this many samples at a time, and the next run overwrites the excess.
pub const STEP: usize = FREQUENCY_PADDING / 2;
/// About the runs of a typical item. Longer items overlap their own loads.
const PREFETCHED_RUNS: usize = 24;
/// The room for one value of each sample.
pub const ITEM_ROOM: usize = MAX_ITEM_SAMPLES + 2 * WIDEST;

/// A work item with what it refers to.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub layout: &'a Layout,
    pub chunk: &'a Chunk,
    pub wedge: &'a Wedge,
    pub subgrid: &'a Subgrid,
    pub item: &'a Item,
}

impl Work<'_> {
    /// For each run: where it lies in the item, its row, and its first frequency.
    #[inline(always)]
    pub fn runs(&self) -> impl Iterator<Item = (Range<usize>, usize, usize)> {
        self.wedge.runs_of(self.item).iter().scan(0, |start, run| {
            let end = usize::from(run.end);
            Some((
                std::mem::replace(start, end)..end,
                run.row as usize,
                usize::from(run.frequency),
            ))
        })
    }

    /// Starts to fetch the rows and samples of the runs after this item's, which are scattered in
    /// memory, so that they arrive while it is computed.
    #[inline(always)]
    pub fn prefetch_next<T>(&self, simd: impl Simd, samples: &[T]) {
        let end = (self.item.first_run + self.item.runs) as usize - self.wedge.start.runs;
        let runs = &self.wedge.runs[end..];
        // A row says where its samples are, so it must come earlier than they do.
        for run in runs.iter().skip(PREFETCHED_RUNS).take(PREFETCHED_RUNS) {
            let row = run.row as usize;
            prefetch(simd, self.chunk.rows.get(row..row + 1), 0);
        }
        for run in runs.iter().take(PREFETCHED_RUNS) {
            let row = run.row as usize;
            for lane in 0..self.layout.mixing.lanes() {
                let first = self.sample_index(row, lane, run.frequency.into());
                prefetch(simd, samples.get(first..first + 1), 0);
            }
        }
    }

    /// Where a sample is in the chunk's buffer.
    #[inline(always)]
    pub fn sample_index(&self, row: usize, lane: usize, frequency: usize) -> usize {
        self.chunk.rows[row].value_index((lane, self.layout.mixing.lanes()), frequency)
    }
}

/// Each sample's place relative to the centre of its box.
pub struct Offsets {
    pub count: usize,
    /// Cells along u and v.
    pub cells: [Aligned<f32>; 2],
    /// Slab thicknesses along w.
    pub w: Aligned<f32>,
    /// Turns of phase at the image's centre.
    pub phase: Aligned<f32>,
}

impl Offsets {
    pub fn new() -> Self {
        let room = || Aligned::new(ITEM_ROOM);
        Self {
            count: 0,
            cells: [room(), room()],
            w: room(),
            phase: room(),
        }
    }

    #[inline(always)]
    pub fn gather(&mut self, work: &Work) {
        let centre = work.subgrid.centre;
        let per_slab = work.layout.subgrid.slab_thickness.recip();
        let [us, vs] = &mut self.cells;
        let (us, vs, ws, phases) = (
            &mut us[..],
            &mut vs[..],
            &mut self.w[..],
            &mut self.phase[..],
        );
        for (span, row, frequency) in work.runs() {
            let per_hz @ [u, v, w] = work.chunk.rows[row].per_hz;
            let phase = work.layout.field.centre_phase(per_hz);
            for step in (0..span.len()).step_by(STEP) {
                let hz = &work.chunk.frequencies()[frequency + step..][..STEP];
                let at = span.start + step;
                convert(hz, &mut us[at..], |hz| u * hz - centre[0]);
                convert(hz, &mut vs[at..], |hz| v * hz - centre[1]);
                convert(hz, &mut ws[at..], |hz| (w * hz - centre[2]) * per_slab);
                convert(hz, &mut phases[at..], |hz| {
                    phase * hz - (phase * hz).round_ties_even()
                });
            }
            self.count = span.end;
        }
    }

    /// Writes `exp(sign · 2πi · phase)` along one axis for the samples in `block`, as
    /// `[node, (re, im), sample]` with rows of `stride`. The phase of the centre goes with axis 0.
    #[inline(always)]
    pub fn phasors<S: Simd>(
        &self,
        simd: S,
        (layout, axis, sign): (&Layout, usize, f32),
        block: Range<usize>,
        (phasors, stride): (&mut [f32], usize),
    ) {
        let nodes = layout.subgrid.nodes;
        let positions = &layout.subgrid.positions[axis * nodes..][..nodes];
        let curvatures = &layout.subgrid.curvatures[axis * nodes..][..nodes];
        for at in block.clone().step_by(S::f32s::LEN) {
            let cells = load(simd, &self.cells[axis], at) * sign;
            let w = load(simd, &self.w, at) * sign;
            let phase = load(simd, &self.phase, at) * if axis == 0 { sign } else { 0.0 };
            let rows = phasors.chunks_exact_mut(2 * stride);
            for ((rows, &position), &curvature) in rows.zip(positions).zip(curvatures) {
                let [re, im] = phasor(simd, cells.mul_add(position, w.mul_add(curvature, phase)));
                store::<S>(re, rows, at - block.start);
                store::<S>(im, rows, stride + at - block.start);
            }
        }
    }

    /// On the whole sky, multiplies each sample by its weight on this item's w plane.
    #[inline(always)]
    pub fn apply_w_kernel(&self, layout: &Layout, values: &mut [wtile_core::Complex32]) {
        let (kernel, thickness) = (
            layout.subgrid.w_kernel,
            layout.subgrid.slab_thickness as f32,
        );
        if kernel.is_used() {
            for (value, w) in values[..self.count].iter_mut().zip(&self.w[..]) {
                *value *= kernel.weight(w * thickness);
            }
        }
    }
}

#[inline(always)]
fn convert(frequencies: &[f64], values: &mut [f32], of: impl Fn(f64) -> f64) {
    let mut converted = [0.0; STEP];
    for (value, &hz) in converted.iter_mut().zip(frequencies) {
        *value = of(hz) as f32;
    }
    values[..STEP].copy_from_slice(&converted);
}
