//! Sorts the runs of a chunk into work items and subgrids.
//!
//! The rows are divided by direction into *wedges* of the uv plane, which share few boxes, so each
//! wedge is planned by one thread with no merging afterwards.

use std::ops::Range;
use std::sync::Mutex;

use fearless_simd::{Level, Simd, dispatch};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::track::{LANES, Track};
use super::{
    Chunk, Item, MAX_BAND_CHANNELS, MAX_ITEM_SAMPLES, MAX_SUBGRID_ITEMS, Row, RowTag, Run, Subgrid,
    copies,
};
use crate::layout::{Layout, TileKey};
use crate::memory::Capacity;

/// Runs in a wedge: few enough that its tables stay in a core's cache.
const WEDGE_RUNS: usize = 1 << 17;
/// Steps in direction that wedges are made of.
const BINS: usize = 1024;
const GATHERED_ROWS: usize = 32;

/// At worst each run has an item and a subgrid of its own.
pub(super) const BYTES_PER_RUN: usize = size_of::<Run>() + size_of::<Item>() + size_of::<Subgrid>();

pub(super) fn scratch_bytes(capacity: &Capacity) -> usize {
    let per_run = size_of::<(u32, Run)>() + size_of::<OpenItem>() + 2 * size_of::<(ItemKey, u32)>();
    capacity
        .chunk_runs
        .min(rayon::current_num_threads() * WEDGE_RUNS)
        * per_run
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

/// One stretch of each of a chunk's lists.
#[derive(Debug, Default)]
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

/// A box's place along U, V and w, the A-terms, and whether the rows are mirrored, in two words.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ItemKey(u64, u64);

impl ItemKey {
    /// U is never negative, which leaves its sign bit for `mirrored`.
    #[inline(always)]
    fn new([u, v, w]: [i32; 3], [p, q]: [u16; 2], mirrored: bool) -> Self {
        let word = |high: i32, low: u32| u64::from(high as u32) << 32 | u64::from(low);
        Self(
            word(v, u as u32 | u32::from(mirrored) << 31),
            word(w, u32::from(p) << 16 | u32::from(q)),
        )
    }

    fn place(self) -> [i32; 3] {
        [
            self.0 as i32 & i32::MAX,
            (self.0 >> 32) as i32,
            (self.1 >> 32) as i32,
        ]
    }

    fn aterms(self) -> [u32; 2] {
        [self.1 as u32 >> 16, u32::from(self.1 as u16)]
    }

    fn mirrored(self) -> u32 {
        self.0 as u32 >> 31
    }
}

struct OpenItem {
    key: ItemKey,
    samples: u16,
    runs: u32,
}

/// One thread's tables.
#[derive(Default)]
struct Scratch {
    /// The item that each key is filling.
    open: FxHashMap<ItemKey, u32>,
    items: Vec<OpenItem>,
    /// Each run after its item.
    runs: Vec<(u32, Run)>,
    /// Each item after its leaf and its box within the leaf.
    order: Vec<(u128, u32)>,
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
    /// Fills the chunk's wedges. It has at most `run_bound` runs.
    pub fn plan(&mut self, layout: &Layout, level: Level, chunk: &mut Chunk, run_bound: usize) {
        let threads = rayon::current_num_threads();
        let shared = (2 * threads).min(run_bound / 4096).max(1);
        let bins = self.bin_rows(&chunk.tags, shared.max(run_bound / WEDGE_RUNS));
        let mut frequencies = chunk.band.frequencies.clone();
        frequencies.extend([0.0; LANES]);

        chunk.wedges.resize_with(bins.len(), Wedge::default);
        let wedges = chunk.wedges.par_iter_mut().zip(bins).with_max_len(1);
        wedges.for_each(|(wedge, bins)| {
            let spare = || self.scratch.lock().expect("no planner thread panics");
            let mut scratch = spare().pop().unwrap_or_default();
            for binned in &self.binned {
                let range = binned.starts[bins.start] as usize..binned.starts[bins.end] as usize;
                let (rows, tags) = (&chunk.rows[..], &chunk.tags[..]);
                let members = &binned.rows[range];
                dispatch!(level, simd => scratch.add_rows(simd, layout, &frequencies, rows, tags, members));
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

impl Scratch {
    /// Splits rows into runs. `frequencies` is followed by padding.
    #[inline(always)]
    fn add_rows<S: Simd>(
        &mut self,
        simd: S,
        layout: &Layout,
        frequencies: &[f64],
        rows: &[Row],
        tags: &[RowTag],
        members: &[u32],
    ) {
        let spread = copies(layout) as i32 / 2;
        let mut starts = [0; MAX_BAND_CHANNELS + 1];
        // Gathering first lets the cache misses of many rows overlap.
        for block in members.chunks(GATHERED_ROWS) {
            let mut gathered = [(Row::default(), RowTag::default()); GATHERED_ROWS];
            for (entry, &row) in gathered.iter_mut().zip(block) {
                *entry = (rows[row as usize], tags[row as usize]);
            }
            for (&row, (coordinates, tag)) in block.iter().zip(&gathered) {
                let track = Track::new(layout, coordinates);
                let mirrored = tag.mirrored && layout.mixing.jones.is_some();
                for run in track
                    .split(simd, frequencies, tag.live, &mut starts)
                    .windows(2)
                {
                    let [u, v, w] = track.place(frequencies[usize::from(run[0])]);
                    for slab in w - spread..w + spread + 1 {
                        let key = ItemKey::new([u, v, slab], tag.aterms, mirrored);
                        self.push(key, row, run[0]..run[1]);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn push(&mut self, key: ItemKey, row: u32, channels: Range<u16>) {
        let has_room = |&index: &u32| {
            usize::from(self.items[index as usize].samples) + channels.len() <= MAX_ITEM_SAMPLES
        };
        let index = match self.open.get(&key).copied().filter(has_room) {
            Some(index) => index,
            None => self.open_item(key),
        };
        let item = &mut self.items[index as usize];
        item.samples += channels.len() as u16;
        item.runs += 1;
        let run = Run {
            row,
            channel: channels.start,
            end: item.samples,
        };
        self.runs.push((index, run));
    }

    #[inline(never)]
    fn open_item(&mut self, key: ItemKey) -> u32 {
        let index = self.items.len() as u32;
        self.open.insert(key, index);
        self.items.push(OpenItem {
            key,
            samples: 0,
            runs: 0,
        });
        index
    }

    /// Sorts the items by leaf and box into `wedge`, and empties the tables.
    fn finish(&mut self, layout: &Layout, wedge: &mut Wedge) {
        let (boxes, slabs) = (layout.tiles.leaf_boxes as i32, layout.subgrid.slabs as i32);
        let locate = |[u, v, w]: [i32; 3]| {
            let w = w + slabs / 2;
            let leaf = [
                u.div_euclid(boxes),
                v.div_euclid(boxes),
                w.div_euclid(slabs),
            ];
            let within = [
                u - leaf[0] * boxes,
                v - leaf[1] * boxes,
                w - leaf[2] * slabs,
            ];
            (leaf, within.map(|index| index as u32))
        };
        self.order
            .extend(self.items.iter().zip(0..).map(|(item, index)| {
                let (leaf, [u, v, slab]) = locate(item.key.place());
                let leaf = leaf
                    .iter()
                    .fold(0, |rank, &index| rank << 32 | u128::from(index as u32));
                (leaf << 32 | u128::from(u << 20 | v << 8 | slab), index)
            }));
        self.order.sort_unstable_by_key(|&(rank, _)| rank);

        wedge.items.clear();
        wedge.subgrids.clear();
        wedge.groups.clear();
        let box_cells = layout.subgrid.box_cells;
        let (mut first_run, mut stacked) = (0, 0);
        let boxes = self.order.chunk_by(|a, b| a.0 == b.0);
        for members in boxes.flat_map(|members| members.chunks(MAX_SUBGRID_ITEMS)) {
            let place = self.items[members[0].1 as usize].key.place();
            let (key, [u, v, slab]) = locate(place);
            let (index, offset) = (wedge.subgrids.len(), [u, v].map(|i| i * box_cells as u32));
            if wedge.groups.last().is_none_or(|leaf| leaf.key != key) {
                wedge.groups.push(LeafGroup {
                    key,
                    subgrids: index..index,
                    additions: 0,
                });
            }
            let leaf = wedge.groups.last_mut().expect("pushed above");
            let same_cells =
                !leaf.subgrids.is_empty() && wedge.subgrids[index - 1].offset == offset;
            stacked = if same_cells { stacked + 1 } else { 1 };
            leaf.additions = leaf.additions.max(stacked);
            leaf.subgrids.end += 1;
            let middle = |index: i32| (f64::from(index) + 0.5) * box_cells as f64;
            let w = f64::from(place[2]) * layout.subgrid.slab_thickness;
            wedge.subgrids.push(Subgrid {
                centre: [middle(place[0]), middle(place[1]), w],
                first_item: wedge.items.len() as u32,
                items: members.len() as u32,
                group: wedge.groups.len() as u32 - 1,
                slab,
                offset,
            });
            for &(_, member) in members {
                let item = &mut self.items[member as usize];
                // From here on `runs` is where the item's next run goes.
                let runs = std::mem::replace(&mut item.runs, first_run);
                wedge.items.push(Item {
                    first_run,
                    runs,
                    subgrid: index as u32,
                    aterms: item.key.aterms(),
                    mirrored: item.key.mirrored(),
                });
                first_run += runs;
            }
        }
        wedge.runs.resize(self.runs.len(), Run::default());
        for (item, run) in self.runs.drain(..) {
            let next = &mut self.items[item as usize].runs;
            wedge.runs[*next as usize] = run;
            *next += 1;
        }
        self.open.clear();
        self.items.clear();
        self.order.clear();
    }
}
