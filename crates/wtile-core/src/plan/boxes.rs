//! Sorts the runs of one wedge into work items and subgrids.

use std::hash::BuildHasher;

use fearless_simd::Simd;
use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::track::{LANES, Track};
use super::wedge::LeafGroup;
use super::{
    Item, MAX_BAND_CHANNELS, MAX_ITEM_SAMPLES, MAX_SUBGRID_ITEMS, Run, Subgrid, Wedge, copies,
};
use crate::layout::{Layout, TileKey};

/// Rows are split until they have this many runs. Short loops then take them all, with no branch
/// at the end of a row, so that the lookups of many runs overlap.
const PENDING_RUNS: usize = 256;
/// Room for those, for one more row, and for what vectors write beyond it.
const PENDING_ROOM: usize = PENDING_RUNS + MAX_BAND_CHANNELS + LANES;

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

    #[inline(always)]
    fn raised(self, slabs: i32) -> Self {
        Self(self.0, self.1.wrapping_add((slabs as u64) << 32))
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

/// The items of a wedge while they are filled.
#[derive(Default)]
struct OpenItems {
    items: Vec<OpenItem>,
    /// The latest item of each key.
    latest: HashTable<u32>,
}

impl OpenItems {
    /// An item of this key that can take `samples` more.
    #[inline(always)]
    fn with_room(&mut self, key: ItemKey, samples: u16) -> u32 {
        let item = |index: &u32| &self.items[*index as usize];
        match self
            .latest
            .find(FxBuildHasher.hash_one(key), |index| item(index).key == key)
        {
            Some(index) if usize::from(item(index).samples + samples) <= MAX_ITEM_SAMPLES => *index,
            _ => self.open(key),
        }
    }

    #[inline(never)]
    fn open(&mut self, key: ItemKey) -> u32 {
        let (index, items) = (self.items.len() as u32, &self.items);
        let key_of = |&index: &u32| items[index as usize].key;
        let entry = self.latest.entry(
            FxBuildHasher.hash_one(key),
            |index| key_of(index) == key,
            |index| FxBuildHasher.hash_one(key_of(index)),
        );
        entry.insert(index);
        self.items.push(OpenItem {
            key,
            samples: 0,
            runs: 0,
        });
        index
    }
}

/// One thread's tables.
#[derive(Default)]
pub(super) struct Scratch {
    open: OpenItems,
    /// Runs that have no item yet. Each one's `end` is its own length.
    pending: Vec<(ItemKey, Run)>,
    /// Each run after its item.
    runs: Vec<(u32, Run)>,
    /// For each leaf, its items' numbers below their boxes' ranks within it.
    by_leaf: Vec<Vec<u64>>,
    leaves: FxHashMap<TileKey, usize>,
}

impl Scratch {
    /// At worst each run has an item of its own.
    pub const BYTES_PER_RUN: usize =
        size_of::<(u32, Run)>() + size_of::<OpenItem>() + size_of::<u64>() + 3 * size_of::<u32>();

    /// Splits tracks into runs, and gives each run an item.
    #[inline(always)]
    pub fn add_tracks<S: Simd>(
        &mut self,
        simd: S,
        layout: &Layout,
        frequencies: &[f64],
        mut tracks: &[Track],
    ) {
        let spread = copies(layout) as i32 / 2;
        // For each pending run: its first frequency, and whether it is the last of its track.
        let (mut starts, mut is_last) = ([0; PENDING_ROOM], [false; PENDING_ROOM]);
        while !tracks.is_empty() {
            let (mut count, mut taken) = (0, 0);
            while count < PENDING_RUNS && taken < tracks.len() {
                count += tracks[taken].split(simd, frequencies, &mut starts[count..]);
                is_last[count - 1] = true;
                taken += 1;
            }
            let mut owner = 0;
            self.pending.clear();
            let runs = starts.array_windows().zip(&mut is_last[..count]);
            self.pending.extend(runs.map(
                #[inline(always)]
                |(&[first, next], is_last)| {
                    let (track, is_last) = (&tracks[owner], std::mem::take(is_last));
                    owner += usize::from(is_last);
                    let end = std::hint::select_unpredictable(is_last, track.live[1], next);
                    let place = track.place(frequencies[usize::from(first)]);
                    let run = Run {
                        row: track.row,
                        frequency: first,
                        end: end - first,
                    };
                    (ItemKey::new(place, track.aterms, track.mirrored), run)
                },
            ));
            (-spread..=spread).for_each(|slabs| self.take_pending(slabs));
            tracks = &tracks[taken..];
        }
    }

    /// Adds each pending run to the item of its box, or of the box so many `slabs` above.
    fn take_pending(&mut self, slabs: i32) {
        let Self {
            open,
            pending,
            runs,
            ..
        } = self;
        runs.extend(pending.iter().map(|&(key, run)| {
            let index = open.with_room(key.raised(slabs), run.end);
            let item = &mut open.items[index as usize];
            item.samples += run.end;
            item.runs += 1;
            (
                index,
                Run {
                    end: item.samples,
                    ..run
                },
            )
        }));
    }

    /// Fills `by_leaf`, and returns the leaves in order, each with its list's number.
    fn sort_by_leaf(&mut self, layout: &Layout) -> Vec<(TileKey, usize)> {
        let (boxes, slabs) = (layout.tiles.leaf_boxes as i32, layout.subgrid.slabs as i32);
        let sizes = [boxes, boxes, slabs];
        // Items open along their rows, so most lie in the leaf of the one before.
        let (mut corner, mut list) = ([i32::MIN; 3], 0);
        for (item, number) in self.open.items.iter().zip(0u64..) {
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
            let [u, v, w] = self.open.items[members[0] as u32 as usize]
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
                let item = &mut self.open.items[member as u32 as usize];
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
            let next = &mut self.open.items[item as usize].runs;
            wedge.runs[*next as usize] = run;
            *next += 1;
        }
        self.open.latest.clear();
        self.open.items.clear();
    }
}
