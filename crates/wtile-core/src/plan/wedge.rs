//! Shares the planning of a chunk among threads.
//!
//! The rows are divided by direction into *wedges* of the uv plane, which share few boxes, so each
//! wedge is planned by one thread with no merging afterwards.

use std::ops::Range;
use std::sync::Mutex;

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::boxes::Scratch;
use super::{Chunk, Item, RowTag, Run, Subgrid};
use crate::layout::{Layout, TileKey};
use crate::memory::Capacity;

/// Runs in a wedge: few enough that its tables stay in a core's cache.
const WEDGE_RUNS: usize = 1 << 17;
/// Steps in direction that wedges are made of.
const BINS: usize = 1024;

/// At worst each run has an item and a subgrid of its own.
pub(super) const BYTES_PER_RUN: usize = size_of::<Run>() + size_of::<Item>() + size_of::<Subgrid>();

pub(super) fn scratch_bytes(capacity: &Capacity) -> usize {
    capacity
        .chunk_runs
        .min(rayon::current_num_threads() * WEDGE_RUNS)
        * Scratch::BYTES_PER_RUN
}

/// The subgrids of a wedge that lie in one leaf.
#[derive(Clone, Debug)]
pub(crate) struct LeafGroup {
    pub key: TileKey,
    /// Counted within the wedge.
    pub subgrids: Range<usize>,
    /// The most subgrids that fall on the same cells.
    pub additions: u32,
}

/// A number for each of a plan's lists.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Tally {
    pub runs: usize,
    pub items: usize,
    pub subgrids: usize,
    pub groups: usize,
}

/// One stretch of each of a chunk's lists. It has its own cache lines, since threads fill neighbours.
#[derive(Debug, Default)]
#[repr(align(128))]
#[allow(missing_docs)]
pub struct Wedge {
    /// Where its stretches begin.
    pub start: Tally,
    pub runs: Vec<Run>,
    pub items: Vec<Item>,
    pub subgrids: Vec<Subgrid>,
    pub(crate) groups: Vec<LeafGroup>,
}

impl Wedge {
    /// Where its stretches end.
    pub fn end(&self) -> Tally {
        Tally {
            runs: self.start.runs + self.runs.len(),
            items: self.start.items + self.items.len(),
            subgrids: self.start.subgrids + self.subgrids.len(),
            groups: self.start.groups + self.groups.len(),
        }
    }

    /// The items of one of its subgrids.
    #[inline]
    pub fn items_of(&self, subgrid: &Subgrid) -> &[Item] {
        &self.items[subgrid.first_item as usize - self.start.items..][..subgrid.items as usize]
    }

    /// The runs of one of its items.
    #[inline]
    pub fn runs_of(&self, item: &Item) -> &[Run] {
        &self.runs[item.first_run as usize - self.start.runs..][..item.runs as usize]
    }

    /// Makes its numbers, which count from its own start, count from the chunk's.
    fn renumber(&mut self) {
        for item in &mut self.items {
            item.first_run += self.start.runs as u32;
            item.subgrid += self.start.subgrids as u32;
        }
        for subgrid in &mut self.subgrids {
            subgrid.first_item += self.start.items as u32;
            subgrid.group += self.start.groups as u32;
        }
    }
}

/// Rows of one stretch of the chunk, sorted by direction.
#[derive(Default)]
struct Binned {
    rows: Vec<u32>,
    /// Where each bin begins in `rows`, and where the last ends.
    starts: Vec<u32>,
}

/// Keeps its tables from chunk to chunk, since fresh pages cost more than planning does.
#[derive(Default)]
pub(crate) struct Planner {
    scratch: Mutex<Vec<Scratch>>,
    binned: Vec<Binned>,
}

impl Planner {
    /// Fills the chunk's wedges.
    pub fn plan(&mut self, layout: &Layout, level: Level, chunk: &mut Chunk) {
        let run_bound = chunk.run_bound;
        let threads = rayon::current_num_threads();
        let shared = (2 * threads).min(run_bound / 4096).max(1);
        let bins = self.bin_rows(&chunk.tags, shared.max(run_bound / WEDGE_RUNS));
        let frequencies = &chunk.band.frequencies;

        chunk.wedges.resize_with(bins.len(), Wedge::default);
        let wedges = chunk.wedges.par_iter_mut().zip(bins).with_max_len(1);
        wedges.for_each(|(wedge, bins)| {
            let spare = || self.scratch.lock().expect("no planner thread panics");
            let mut scratch = spare().pop().unwrap_or_default();
            for binned in &self.binned {
                let range = binned.starts[bins.start] as usize..binned.starts[bins.end] as usize;
                let (rows, tags) = (&chunk.rows[..], &chunk.tags[..]);
                let members = &binned.rows[range];
                dispatch!(level, simd => scratch.add_rows(simd, layout, frequencies, rows, tags, members));
            }
            scratch.finish(layout, wedge);
            spare().push(scratch);
        });
        let mut start = Tally::default();
        for wedge in &mut chunk.wedges {
            wedge.start = start;
            start = wedge.end();
        }
        chunk.wedges.par_iter_mut().for_each(Wedge::renumber);
    }

    /// Sorts the live rows into bins, and returns the bins of about `wedges` equal wedges.
    fn bin_rows(&mut self, tags: &[RowTag], wedges: usize) -> Vec<Range<usize>> {
        let is_live = |tag: &RowTag| tag.live[0] < tag.live[1];
        let live = tags
            .par_iter()
            .with_min_len(1 << 14)
            .filter(|tag| is_live(tag));
        let (low, high) = live
            .map(|tag| (tag.direction, tag.direction))
            .reduce(|| (1.0, 0.0), |a, b| (a.0.min(b.0), a.1.max(b.1)));
        let scale = BINS as f32 / (high - low).max(1e-6);
        let bin = |tag: &RowTag| (((tag.direction - low) * scale) as usize).min(BINS - 1);

        let stretch = tags
            .len()
            .div_ceil(rayon::current_num_threads())
            .max(1 << 13);
        self.binned
            .resize_with(tags.len().div_ceil(stretch), Binned::default);
        let stretches = self
            .binned
            .par_iter_mut()
            .zip(tags.par_chunks(stretch))
            .enumerate();
        stretches.for_each(|(index, (binned, tags))| {
            let live = || {
                (index * stretch..)
                    .zip(tags)
                    .filter(|(_, tag)| is_live(tag))
            };
            let mut next = [0u32; BINS + 1];
            live().for_each(|(_, tag)| next[bin(tag) + 1] += 1);
            (0..BINS).for_each(|bin| next[bin + 1] += next[bin]);
            binned.starts = next.to_vec();
            binned.rows.resize(next[BINS] as usize, 0);
            for (row, tag) in live() {
                binned.rows[next[bin(tag)] as usize] = row as u32;
                next[bin(tag)] += 1;
            }
        });

        let before = |bin: usize| {
            self.binned
                .iter()
                .map(|b| b.starts[bin] as usize)
                .sum::<usize>()
        };
        let share = before(BINS).div_ceil(wedges).max(1);
        let mut cuts = vec![0];
        cuts.extend((1..BINS).filter(|&bin| before(bin) / share > before(bin - 1) / share));
        cuts.push(BINS);
        cuts.windows(2).map(|pair| pair[0]..pair[1]).collect()
    }
}
