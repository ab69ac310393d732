//! Sorts the runs of one wedge into work items and subgrids.

use std::ops::Range;

use fearless_simd::Simd;
use rustc_hash::FxHashMap;

use super::track::Track;
use super::wedge::LeafGroup;
use super::{
    Item, MAX_BAND_CHANNELS, MAX_ITEM_SAMPLES, MAX_SUBGRID_ITEMS, Row, RowTag, Run, Subgrid, Wedge,
    copies,
};
use crate::layout::{Layout, TileKey};

const GATHERED_ROWS: usize = 32;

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
pub(super) struct Scratch {
    /// The item that each key is filling.
    open: FxHashMap<ItemKey, u32>,
    items: Vec<OpenItem>,
    /// Each run after its item.
    runs: Vec<(u32, Run)>,
    /// For each leaf, its items' numbers below their boxes' ranks within it.
    by_leaf: Vec<Vec<u64>>,
    leaves: FxHashMap<TileKey, usize>,
}

impl Scratch {
    /// At worst each run has an item of its own.
    pub const BYTES_PER_RUN: usize = size_of::<(u32, Run)>()
        + size_of::<OpenItem>()
        + size_of::<u64>()
        + 2 * size_of::<(ItemKey, u32)>();

    /// Splits rows into runs.
    #[inline(always)]
    pub fn add_rows<S: Simd>(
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
                let live = tag.live.map(|sample| coordinates.first_frequency + sample);
                for run in track.split(simd, frequencies, live, &mut starts).windows(2) {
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
    fn push(&mut self, key: ItemKey, row: u32, frequencies: Range<u16>) {
        let has_room = |&index: &u32| {
            usize::from(self.items[index as usize].samples) + frequencies.len() <= MAX_ITEM_SAMPLES
        };
        let index = match self.open.get(&key).copied().filter(has_room) {
            Some(index) => index,
            None => self.open_item(key),
        };
        let item = &mut self.items[index as usize];
        item.samples += frequencies.len() as u16;
        item.runs += 1;
        let run = Run {
            row,
            frequency: frequencies.start,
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

    /// Fills `by_leaf`, and returns the leaves in order, each with its list's number.
    fn sort_by_leaf(&mut self, layout: &Layout) -> Vec<(TileKey, usize)> {
        let (boxes, slabs) = (layout.tiles.leaf_boxes as i32, layout.subgrid.slabs as i32);
        let sizes = [boxes, boxes, slabs];
        // Items open along their rows, so most lie in the leaf of the one before.
        let (mut corner, mut list) = ([i32::MIN; 3], 0);
        for (item, number) in self.items.iter().zip(0u64..) {
            let [u, v, w] = item.key.place();
            let place = [u, v, w + slabs / 2];
            let within = |corner: [i32; 3]| {
                [0, 1, 2].map(|axis| place[axis].wrapping_sub(corner[axis]) as u32)
            };
            if number == 0
                || within(corner)
                    .iter()
                    .zip(sizes)
                    .any(|(&index, size)| index >= size as u32)
            {
                let leaf = [0, 1, 2].map(|axis| place[axis].div_euclid(sizes[axis]));
                corner = [0, 1, 2].map(|axis| leaf[axis] * sizes[axis]);
                let next = self.leaves.len();
                list = *self.leaves.entry(leaf).or_insert(next);
                self.by_leaf
                    .resize_with(self.by_leaf.len().max(list + 1), Vec::new);
            }
            let [u, v, slab] = within(corner);
            self.by_leaf[list].push(u64::from(u << 20 | v << 8 | slab) << 32 | number);
        }
        let mut leaves: Vec<_> = self.leaves.drain().collect();
        leaves.sort_unstable();
        leaves
    }

    /// Appends the subgrids and items of one leaf, and returns the most that share their cells.
    fn write_leaf(&mut self, layout: &Layout, list: usize, wedge: &mut Wedge) -> u32 {
        let box_cells = layout.subgrid.box_cells as u32;
        let mut ranked = std::mem::take(&mut self.by_leaf[list]);
        ranked.sort_unstable();
        let mut first_run = wedge
            .items
            .last()
            .map_or(0, |item| item.first_run + item.runs);
        let (mut cells, mut stacked, mut most_stacked) = (u32::MAX, 0, 0);
        let boxes = ranked.chunk_by(|a, b| a >> 32 == b >> 32);
        for members in boxes.flat_map(|members| members.chunks(MAX_SUBGRID_ITEMS)) {
            let rank = (members[0] >> 32) as u32;
            stacked = if std::mem::replace(&mut cells, rank >> 8) == cells {
                stacked + 1
            } else {
                1
            };
            most_stacked = most_stacked.max(stacked);
            let [u, v, w] = self.items[members[0] as u32 as usize]
                .key
                .place()
                .map(f64::from);
            wedge.subgrids.push(Subgrid {
                centre: [
                    (u + 0.5) * f64::from(box_cells),
                    (v + 0.5) * f64::from(box_cells),
                    w * layout.subgrid.slab_thickness,
                ],
                first_item: wedge.items.len() as u32,
                items: members.len() as u32,
                group: wedge.groups.len() as u32,
                slab: rank & 0xff,
                offset: [(rank >> 20) * box_cells, (rank >> 8 & 0xfff) * box_cells],
            });
            for &member in members {
                let item = &mut self.items[member as u32 as usize];
                // From here on `runs` is where the item's next run goes.
                let runs = std::mem::replace(&mut item.runs, first_run);
                wedge.items.push(Item {
                    first_run,
                    runs,
                    subgrid: wedge.subgrids.len() as u32 - 1,
                    aterms: item.key.aterms(),
                    mirrored: item.key.mirrored(),
                });
                first_run += runs;
            }
        }
        ranked.clear();
        self.by_leaf[list] = ranked;
        most_stacked
    }

    /// Sorts the items by leaf and box into `wedge`, and empties the tables.
    pub fn finish(&mut self, layout: &Layout, wedge: &mut Wedge) {
        wedge.items.clear();
        wedge.subgrids.clear();
        wedge.groups.clear();
        for (key, list) in self.sort_by_leaf(layout) {
            let first = wedge.subgrids.len();
            let additions = self.write_leaf(layout, list, wedge);
            wedge.groups.push(LeafGroup {
                key,
                subgrids: first..wedge.subgrids.len(),
                additions,
            });
        }
        wedge.runs.resize(self.runs.len(), Run::default());
        for (item, run) in self.runs.drain(..) {
            let next = &mut self.items[item as usize].runs;
            wedge.runs[*next as usize] = run;
            *next += 1;
        }
        self.open.clear();
        self.items.clear();
    }
}
