//! The pools of W-tiles, which outlive chunks of rows.
//!
//! When imaging, a tile gathers sums until it is evicted or the run ends, and is then added to its
//! parent. When predicting, it is filled from its parent on first use and kept until evicted.

use rustc_hash::FxHashMap;

use crate::Result;
use crate::backend::{Backend, Column, Direction, MAX_SHIFT_MEMBERS, Member, ShiftBatch};
use crate::layout::{Layout, TileKey, TileLevel, Window};
use crate::memory::Capacity;
use crate::plan::direction;

/// A tile's key and slot.
type Tile = (TileKey, u32);

struct Entry {
    slot: u32,
    /// The pool's clock at its last use.
    last_used: u64,
    additions: u32,
}

#[derive(Default)]
struct Pool {
    entries: FxHashMap<TileKey, Entry>,
    free: Vec<u32>,
    /// Tiles that have a slot but are not yet zeroed or filled.
    fresh: Vec<Tile>,
    clock: u64,
}

impl Pool {
    fn new(slots: usize) -> Self {
        Self {
            free: (0..slots as u32).rev().collect(),
            ..Self::default()
        }
    }

    /// The tile's slot, unless it has none and the pool is full.
    fn acquire(&mut self, key: TileKey, additions: u32) -> Option<u32> {
        if !self.entries.contains_key(&key) {
            let slot = self.free.pop()?;
            self.fresh.push((key, slot));
            let entry = Entry {
                slot,
                last_used: 0,
                additions: 0,
            };
            self.entries.insert(key, entry);
        }
        let entry = self.entries.get_mut(&key)?;
        self.clock += 1;
        entry.last_used = self.clock;
        entry.additions = entry.additions.saturating_add(additions);
        Some(entry.slot)
    }

    fn remove(&mut self, chosen: impl Fn(TileKey, &Entry) -> bool) -> Vec<Tile> {
        let removed = self.entries.extract_if(|&key, entry| chosen(key, entry));
        let tiles: Vec<Tile> = removed.map(|(key, entry)| (key, entry.slot)).collect();
        self.free.extend(tiles.iter().map(|tile| tile.1));
        tiles
    }
}

/// Tiles of one column that go through the same window.
struct Stack {
    window: Window,
    origin: [u32; 2],
    /// The slot of the branch, or zero for the grid.
    target: u32,
    /// The slot and the shift of each tile.
    tiles: Vec<(u32, f64)>,
}

/// The leaves and branches of one run.
pub(crate) struct TileTree {
    direction: Direction,
    pools: [Pool; 2],
    window_pixels: usize,
    /// Pixels transformed so far, at each level.
    pub pixels: [u64; 2],
}

/// What the tree works on.
pub(crate) struct Stages<'a> {
    pub layout: &'a Layout,
    pub backend: &'a mut dyn Backend,
}

impl TileTree {
    pub fn new(direction: Direction, capacity: &Capacity) -> Self {
        Self {
            direction,
            pools: capacity.tiles.map(Pool::new),
            window_pixels: capacity.window_pixels,
            pixels: [0; 2],
        }
    }

    /// The slot of a tile that is about to take `additions`, unless room must be made first.
    pub fn acquire(&mut self, level: TileLevel, key: TileKey, additions: u32) -> Option<u32> {
        self.pools[level as usize].acquire(key, additions)
    }

    /// Evicts the half of a full pool that was used longest ago, and acquires the tile. Work on the
    /// slots acquired so far must have been enqueued.
    pub fn make_room(
        &mut self,
        stages: &mut Stages,
        level: TileLevel,
        key: TileKey,
        additions: u32,
    ) -> Result<u32> {
        let entries = self.pools[level as usize].entries.values();
        let mut ages: Vec<u64> = entries.map(|entry| entry.last_used).collect();
        let middle = ages.len() / 2;
        let median = *ages.select_nth_unstable(middle).1;
        self.evict(stages, level, |_, entry| entry.last_used <= median)?;
        Ok(self
            .acquire(level, key, additions)
            .expect("a slot was just freed"))
    }

    /// Zeroes or fills the tiles that were acquired since the last call.
    pub fn prepare(&mut self, stages: &mut Stages, level: TileLevel) -> Result<()> {
        let fresh = std::mem::take(&mut self.pools[level as usize].fresh);
        match self.direction {
            _ if fresh.is_empty() => Ok(()),
            Direction::Image => {
                let slots: Vec<u32> = fresh.iter().map(|tile| tile.1).collect();
                stages.backend.clear_tiles(level, &slots)
            }
            Direction::Predict => self.exchange(stages, level, fresh),
        }
    }

    /// Passes on the tiles whose sums have grown too long for single precision.
    pub fn relieve_crowded(&mut self, stages: &mut Stages) -> Result<()> {
        let limit = stages.layout.accuracy.max_additions;
        self.evict_from_both(stages, |_, entry| entry.additions >= limit)
    }

    /// Passes on the tiles that lie wholly below a direction, which no later row will reach.
    pub fn flush_behind(&mut self, stages: &mut Stages, swept: f32) -> Result<()> {
        let is_behind = |[u, v, _]: TileKey, _: &Entry| {
            let leading_corner = [u + i32::from(v < 0), v + 1, 0];
            direction(leading_corner.map(f64::from)) < swept
        };
        self.evict_from_both(stages, is_behind)
    }

    /// Passes on every tile.
    pub fn flush(&mut self, stages: &mut Stages) -> Result<()> {
        self.evict_from_both(stages, |_, _| true)
    }

    fn evict_from_both(
        &mut self,
        stages: &mut Stages,
        chosen: impl Fn(TileKey, &Entry) -> bool,
    ) -> Result<()> {
        self.evict(stages, TileLevel::Leaf, &chosen)?;
        self.evict(stages, TileLevel::Branch, &chosen)
    }

    fn evict(
        &mut self,
        stages: &mut Stages,
        level: TileLevel,
        chosen: impl Fn(TileKey, &Entry) -> bool,
    ) -> Result<()> {
        let tiles = self.pools[level as usize].remove(chosen);
        match self.direction {
            Direction::Image => self.exchange(stages, level, tiles),
            Direction::Predict => Ok(()),
        }
    }

    /// Adds tiles to their parents, or fills them from there.
    fn exchange(
        &mut self,
        stages: &mut Stages,
        level: TileLevel,
        mut tiles: Vec<Tile>,
    ) -> Result<()> {
        let lattice = &stages.layout.tiles;
        let stack = |window: Window, target: u32, tiles: &[Tile]| Stack {
            window,
            origin: lattice.patch_origin(level, tiles[0].0, &window),
            target,
            tiles: tiles
                .iter()
                .map(|&(key, slot)| (slot, lattice.shift(level, key)))
                .collect(),
        };
        let window = |tile: &Tile| lattice.window(level, lattice.shift(level, tile.0));
        let same_column = |a: &Tile, b: &Tile| a.0[..2] == b.0[..2];
        let mut stacks = Vec::new();
        if level == TileLevel::Branch {
            tiles.sort_by_cached_key(|tile| (window(tile), tile.0));
            let columns = tiles.chunk_by(|a, b| same_column(a, b) && window(a) == window(b));
            stacks.extend(columns.map(|tiles| stack(window(&tiles[0]), 0, tiles)));
            return self.shift(stages, level, &mut stacks);
        }

        let branch = |tile: &Tile| lattice.branch_of(tile.0);
        tiles.sort_unstable_by_key(|tile| (branch(tile), tile.0));
        for family in tiles.chunk_by(|a, b| branch(a) == branch(b)) {
            let key = branch(&family[0]);
            let slot = match self.acquire(TileLevel::Branch, key, 1) {
                Some(slot) => slot,
                None => {
                    self.shift(stages, level, &mut stacks)?;
                    self.make_room(stages, TileLevel::Branch, key, 1)?
                }
            };
            // A leaf at the branch's own w needs no transform.
            for column in family.chunk_by(same_column) {
                let (straight, shifted): (Vec<Tile>, Vec<Tile>) =
                    column.iter().partition(|tile| !window(tile).transformed);
                let parts = [straight, shifted]
                    .into_iter()
                    .filter(|tiles| !tiles.is_empty());
                stacks.extend(parts.map(|tiles| stack(window(&tiles[0]), slot, &tiles)));
            }
        }
        self.shift(stages, level, &mut stacks)
    }

    /// Hands the stacks to the backend, in batches that fit its windows.
    fn shift(
        &mut self,
        stages: &mut Stages,
        level: TileLevel,
        stacks: &mut Vec<Stack>,
    ) -> Result<()> {
        if level == TileLevel::Leaf {
            self.prepare(stages, TileLevel::Branch)?;
        }
        let planes = stages.layout.mixing.planes() as u32;
        stacks.sort_by_key(|stack| stack.window);
        for stacks in stacks.chunk_by(|a, b| a.window == b.window) {
            let window = stacks[0].window;
            let most = (self.window_pixels / window.pixels()).min(MAX_SHIFT_MEMBERS);
            let mut batch = ShiftBatch {
                level,
                window,
                columns: Vec::new(),
                members: Vec::new(),
            };
            for (stack, plane) in stacks.iter().flat_map(|s| (0..planes).map(move |p| (s, p))) {
                for tiles in stack.tiles.chunks(most) {
                    if batch.members.len() + tiles.len() > most {
                        self.send(stages, &mut batch)?;
                    }
                    let column = batch.columns.len() as u32;
                    batch.columns.push(Column {
                        origin: stack.origin,
                        target: stack.target * planes + plane,
                        first_member: batch.members.len() as u32,
                        members: tiles.len() as u32,
                    });
                    batch.members.extend(tiles.iter().map(|&(slot, w)| Member {
                        w,
                        tile: slot * planes + plane,
                        column,
                    }));
                }
            }
            self.send(stages, &mut batch)?;
        }
        stacks.clear();
        Ok(())
    }

    fn send(&mut self, stages: &mut Stages, batch: &mut ShiftBatch) -> Result<()> {
        stages.backend.shift_tiles(self.direction, batch)?;
        if batch.window.transformed {
            let transforms = batch.columns.len() + batch.members.len();
            self.pixels[batch.level as usize] += (transforms * batch.window.pixels()) as u64;
        }
        batch.columns.clear();
        batch.members.clear();
        Ok(())
    }
}
