//! The planner: everything about a run that follows from its rows.
//!
//! Channels are sorted into *bands*, and the rows of a band are cut into *chunks*. A row's samples
//! are its channels, or the knots that [`crate::compression`] puts in their place. They are split into
//! *runs* that lie in one box. A chunk's runs of one box and one pair of A-terms form work *items*,
//! and the items of one box share a *subgrid*.

mod aterms;
mod band;
mod boxes;
mod chunk;
mod order;
mod partition;
mod sort;
mod track;
mod wedge;

use std::ops::Range;

pub(crate) use band::{Band, bands};
pub use band::{FREQUENCY_PADDING, MAX_BAND_CHANNELS, MAX_BAND_FREQUENCIES};
use bytemuck::{Pod, Zeroable};
pub use chunk::Chunk;
pub(crate) use chunk::{Form, RowState, RowTag};
pub(crate) use order::{Input, RowOrder, direction};
pub(crate) use wedge::Planner;
pub use wedge::{Tally, Wedge};

use crate::backend::Preferences;
use crate::compression;
use crate::layout::Layout;
use crate::memory::Capacity;

/// The most samples in a work item, which bounds both its time and the length of its `f32` sums.
pub const MAX_ITEM_SAMPLES: usize = 2048;
/// The most work items in a subgrid, for the same reasons.
pub const MAX_SUBGRID_ITEMS: usize = 128;

/// A row of a chunk. Rows with negative U are mirrored, and their samples conjugated.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Row {
    /// Cells along u and v, and wavelengths of w, for each Hz.
    pub per_hz: [f64; 3],
    /// The samples that each lane has in the chunk's earlier rows.
    pub first_sample: u32,
    /// The frequency of its first sample, counted within the chunk's.
    pub first_frequency: u16,
    /// Its samples in each lane.
    pub length: u16,
}

impl Row {
    /// Where its sample at one of the chunk's frequencies is, among values `[row, lane, sample]`.
    #[inline(always)]
    pub fn value_index(&self, (lane, lanes): (usize, usize), frequency: usize) -> usize {
        let sample = frequency - usize::from(self.first_frequency);
        self.first_sample as usize * lanes + lane * usize::from(self.length) + sample
    }
}

/// Adjacent samples of one row that lie in one box.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Run {
    /// Counted within the chunk.
    pub row: u32,
    /// The frequency of its first sample, counted within the chunk's.
    pub frequency: u16,
    /// The samples in this run and the item's earlier runs.
    pub end: u16,
}

/// The runs of one box that share their A-terms.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Item {
    /// Counted within the chunk.
    pub first_run: u32,
    /// The number of its runs.
    pub runs: u32,
    /// Counted within the chunk.
    pub subgrid: u32,
    /// The chunk's A-terms for the first and the second antenna.
    pub aterms: [u32; 2],
    /// 1 if its rows are mirrored, so that the product of its A-terms must be conjugated.
    pub mirrored: u32,
}

/// The items of one box.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Subgrid {
    /// The box's centre: cells along u and v, and wavelengths.
    pub centre: [f64; 3],
    /// Counted within the chunk.
    pub first_item: u32,
    /// The number of its items.
    pub items: u32,
    /// Its group: adjacent subgrids of one leaf. Counted within the chunk.
    pub group: u32,
    /// Its slab within the leaf.
    pub slab: u32,
    /// Its first cell within the leaf.
    pub offset: [u32; 2],
}

/// Adjacent subgrids of one chunk whose leaves are all in the pool.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// The subgrids.
    pub subgrids: Range<usize>,
    /// Their items.
    pub items: Range<usize>,
    /// The leaf group of the first subgrid.
    pub first_group: usize,
    /// The slot of each group's leaf, from that group on.
    pub leaves: Vec<u32>,
}

impl Batch {
    /// Takes the next `subgrids`, all of one group, while it has at most `most_items`. Returns how
    /// many it took.
    pub(crate) fn extend(&mut self, subgrids: &[Subgrid], leaf: u32, most_items: usize) -> usize {
        let end = |subgrid: &Subgrid| (subgrid.first_item + subgrid.items) as usize;
        let fits = |subgrid: &Subgrid| end(subgrid) - self.items.start <= most_items;
        let taken = match subgrids.last().is_some_and(fits) {
            true => subgrids.len(),
            false => subgrids.partition_point(fits),
        };
        if let Some(last) = subgrids[..taken].last() {
            if self.leaves.is_empty() {
                self.first_group = last.group as usize;
            }
            self.leaves.push(leaf);
            self.subgrids.end += taken;
            self.items.end = end(last);
        }
        taken
    }

    /// The slot of a subgrid's leaf.
    #[inline]
    pub fn leaf_of(&self, subgrid: &Subgrid) -> usize {
        self.leaves[subgrid.group as usize - self.first_group] as usize
    }
}

/// The boxes that each sample is put in: several on the whole sky, else one.
pub(crate) fn copies(layout: &Layout) -> usize {
    (layout.subgrid.w_kernel.taps as usize).max(1)
}

/// An upper bound on the planner's host memory.
pub(crate) fn host_bytes(layout: &Layout, capacity: &Capacity, liked: &Preferences) -> usize {
    let aterms = capacity.chunk_aterms * layout.aterm_values() * size_of::<crate::Complex32>();
    let chunk = capacity.chunk_rows * chunk::BYTES_PER_ROW
        + capacity.chunk_runs * wedge::BYTES_PER_RUN
        + aterms;
    let batch = capacity.batch_items * size_of::<u32>();
    let order = RowOrder::bytes(layout, capacity, liked);
    // One more chunk is planned while those in the slots are in flight.
    (capacity.slots + 1) * chunk
        + batch
        + order
        + wedge::scratch_bytes(capacity)
        + compression::Cache::BYTES
}
