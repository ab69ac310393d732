//! Sizes every buffer against the budgets before any work starts.

use std::fmt;

use crate::backend::{Backend, Preferences};
use crate::layout::{Layout, TileLevel};
use crate::plan::{self, MAX_BAND_CHANNELS, MAX_SUBGRID_ITEMS};
use crate::visibility::{Coordinates, Visibilities};
use crate::{Complex32, Error, Result};

/// Pools beyond this many bytes a plane, or beyond the grid's own size, save few evictions.
const AMPLE_POOL_BYTES: usize = 4 << 30;
/// The share of the grid's size that is enough where rows come sorted by direction in one call.
const SWEEP_POOL_SHARE: usize = 4;
/// The least there, for leaves and for branches: about one ray of the uv plane with all its w.
const SWEEP_POOL_BYTES: [usize; 2] = [32 << 20, 72 << 20];
/// The most bytes of a whole-sky image's w planes that are kept, for each of its own planes.
const W_PLANE_POOL_BYTES: usize = 16 << 30;
/// With no word on the largest w, windows of this many pixels are provided, memory allowing.
const AMPLE_WINDOW_PIXELS: usize = 8192 * 8192;
/// The most values of A-terms that a chunk holds, unless one time slot alone needs more.
const ATERM_VALUES: usize = 8 << 20;

/// A number of bytes, which prints in binary units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} ({} bytes)", bytesize::ByteSize(self.0), self.0)
    }
}

/// The two memories that have budgets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    /// The GPU's.
    Device,
    /// The processor's.
    Host,
}

impl MemoryKind {
    pub(crate) fn remedy(self) -> &'static str {
        match self {
            Self::Device => {
                "raise the budget, use the hybrid or cpu backend, or make the image smaller"
            }
            Self::Host => "raise the budget, or make the image smaller or of fewer polarizations",
        }
    }
}

impl fmt::Display for MemoryKind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(if *self == Self::Device {
            "device"
        } else {
            "host"
        })
    }
}

/// Bytes of each memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    /// On the GPU.
    pub device: u64,
    /// On the host.
    pub host: u64,
}

impl Footprint {
    fn of(&self, kind: MemoryKind) -> u64 {
        if kind == MemoryKind::Device {
            self.device
        } else {
            self.host
        }
    }
}

/// What is known of the data beforehand. It lets small jobs take small buffers, and a job whose w
/// needs too much memory be refused at once. The default assumes nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Workload {
    /// The rows of all calls together. More are still gridded.
    pub rows: Option<usize>,
    /// The most channels in one call. More are still gridded.
    pub channels: Option<usize>,
    /// The largest |u|, |v| and |w| in wavelengths. A row whose w is larger may be refused.
    pub reach: Option<[f64; 3]>,
    /// Whether all rows come in one call.
    pub single_call: bool,
}

impl Workload {
    /// The workload of one call. Rows with no usable sample among `visibilities` do not count.
    pub fn of(coordinates: &Coordinates, visibilities: Option<&Visibilities>) -> Result<Self> {
        coordinates.check()?;
        if let Some(visibilities) = visibilities {
            let correlations = visibilities.data.dim().2;
            visibilities.check([coordinates.rows(), coordinates.channels(), correlations])?;
        }
        Ok(Self::reaching(
            coordinates,
            coordinates.farthest(|row| visibilities.is_none_or(|data| data.has_usable_sample(row))),
        ))
    }

    pub(crate) fn reaching(coordinates: &Coordinates, farthest: [(f64, usize); 3]) -> Self {
        Self {
            rows: Some(coordinates.rows()),
            channels: Some(coordinates.channels()),
            reach: Some(farthest.map(|(wavelengths, _)| wavelengths)),
            single_call: true,
        }
    }
}

/// The sizes of a run's buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    /// Chunks in flight.
    pub slots: usize,
    /// Samples of each lane in a chunk.
    pub chunk_samples: usize,
    /// Rows in a chunk.
    pub chunk_rows: usize,
    /// Runs in a chunk.
    pub chunk_runs: usize,
    /// A-terms in a chunk: one for each antenna and time slot.
    pub chunk_aterms: usize,
    /// Work items in a batch.
    pub batch_items: usize,
    /// Slots for leaves, and for branches.
    pub tiles: [usize; 2],
    /// Values in the windows of one batch of tiles.
    pub window_pixels: usize,
}

impl Capacity {
    /// The bytes of all tiles.
    pub fn tile_bytes(&self, layout: &Layout) -> usize {
        let values = |level: TileLevel| self.tiles[level as usize] * layout.tiles.pixels(level);
        (values(TileLevel::Leaf) + values(TileLevel::Branch))
            * layout.mixing.planes()
            * size_of::<Complex32>()
    }

    /// Whether these buffers serve wherever `other` would.
    pub(crate) fn covers(mut self, mut other: Self) -> bool {
        self.sizes()
            .into_iter()
            .zip(other.sizes())
            .all(|(own, other)| own >= other)
    }

    fn sizes(&mut self) -> [&mut usize; 8] {
        let [leaves, branches] = &mut self.tiles;
        [
            &mut self.chunk_samples,
            &mut self.chunk_rows,
            &mut self.chunk_runs,
            &mut self.chunk_aterms,
            &mut self.batch_items,
            leaves,
            branches,
            &mut self.window_pixels,
        ]
    }

    /// The least that can run the workload at all.
    pub(crate) fn least(
        layout: &Layout,
        antennas: usize,
        workload: &Workload,
        slots: usize,
    ) -> Self {
        Self {
            slots,
            chunk_samples: 8 * MAX_BAND_CHANNELS,
            chunk_rows: 256,
            chunk_runs: MAX_BAND_CHANNELS * plan::copies(layout),
            chunk_aterms: antennas,
            batch_items: MAX_SUBGRID_ITEMS,
            tiles: [1, 1],
            window_pixels: layout
                .tiles
                .window_pixels(workload.reach.map_or(0.0, |reach| reach[2])),
        }
    }

    /// What runs the workload at full speed.
    fn ample(layout: &Layout, antennas: usize, workload: &Workload, liked: &Preferences) -> Self {
        let rows = workload.rows.unwrap_or(usize::MAX);
        let channels = workload
            .channels
            .map(|channels| channels.clamp(1, MAX_BAND_CHANNELS));
        let samples = rows.saturating_mul(channels.unwrap_or(MAX_BAND_CHANNELS));
        let liked_samples = liked.chunk_values / layout.mixing.lanes();
        let chunk_samples = samples.min(liked_samples);
        // A row or a run costs several samples' bytes. Data with very short ones get smaller chunks.
        let chunk_rows = (chunk_samples / channels.unwrap_or(16)).min(liked_samples / 16);
        let chunk_runs = samples
            .saturating_mul(plan::copies(layout))
            .min(liked_samples / 8);

        let value_bytes = size_of::<Complex32>();
        let grid_bytes = layout.grid_values() / layout.mixing.planes() * value_bytes;
        let ample_bytes = AMPLE_POOL_BYTES
            .min(64 * grid_bytes)
            .max(grid_bytes / 2)
            .max(64 << 20);
        let pool_bytes = if layout.subgrid.w_kernel.is_used() {
            // Every ray of the uv plane meets the same branches here, and each costs a whole FFT.
            [
                ample_bytes,
                if workload.reach.is_some() {
                    W_PLANE_POOL_BYTES
                } else {
                    ample_bytes
                },
            ]
        } else if liked.least_gathered_bytes == 0 && workload.single_call && antennas == 0 {
            SWEEP_POOL_BYTES.map(|least| least.max(grid_bytes / SWEEP_POOL_SHARE))
        } else {
            [ample_bytes; 2]
        };
        let tiles = [TileLevel::Leaf, TileLevel::Branch].map(|level| {
            let within = |reach| {
                layout
                    .tiles
                    .count_within(level, layout.reach_in_cells(reach))
            };
            let most = workload
                .reach
                .map_or(usize::MAX, |reach| within(reach) as usize);
            most.min(pool_bytes[level as usize] / (layout.tiles.pixels(level) * value_bytes))
        });
        let leaf_windows =
            2 * tiles[0] * layout.mixing.planes() * layout.tiles.pixels(TileLevel::Leaf);
        let widest = match workload.reach {
            Some(_) => 0,
            None => layout
                .tiles
                .window_pixels(f64::MAX)
                .min(AMPLE_WINDOW_PIXELS),
        };
        let time_slots = ATERM_VALUES / (antennas * layout.aterm_values()).max(1);
        Self {
            slots: liked.slots,
            chunk_samples,
            chunk_rows,
            chunk_runs,
            chunk_aterms: antennas * time_slots,
            batch_items: (liked.batch_items * 256 / layout.subgrid.node_count()).min(chunk_runs),
            tiles,
            window_pixels: liked.window_pixels.min(leaf_windows).max(widest),
        }
    }
}

/// The memory of a run: the backend's, and the planner's own.
pub(crate) fn footprint(backend: &dyn Backend, layout: &Layout, capacity: &Capacity) -> Footprint {
    let mut footprint = backend.footprint(layout, capacity);
    footprint.host += plan::host_bytes(layout, capacity, &backend.preferences()) as u64;
    footprint
}

/// The largest capacity within the budget.
pub(crate) fn fit(
    backend: &dyn Backend,
    layout: &Layout,
    antennas: usize,
    workload: &Workload,
    budget: Footprint,
) -> Result<Capacity> {
    let liked = backend.preferences();
    let mut least = Capacity::least(layout, antennas, workload, liked.slots);
    let mut capacity = Capacity::ample(layout, antennas, workload, &liked);
    for (size, least) in capacity.sizes().into_iter().zip(least.sizes()) {
        *size = (*size).max(*least);
    }
    let bytes = |capacity: &Capacity, kind| footprint(backend, layout, capacity).of(kind);
    for kind in [MemoryKind::Device, MemoryKind::Host] {
        if bytes(&least, kind) > budget.of(kind) {
            return Err(Error::OutOfMemory {
                kind,
                needed: Bytes(bytes(&least, kind)),
                available: Bytes(budget.of(kind)),
            });
        }
        // Shrinks whichever buffer frees the most, so that none is starved for another's sake.
        while bytes(&capacity, kind) > budget.of(kind) {
            let shrunk = (0..8).filter_map(|index| {
                let mut smaller = capacity;
                let size = smaller.sizes().into_iter().nth(index)?;
                *size = (*size / 4 * 3).max(*least.sizes()[index]);
                (smaller != capacity).then_some(smaller)
            });
            capacity = shrunk
                .min_by_key(|smaller| bytes(smaller, kind))
                .unwrap_or(least);
        }
    }
    Ok(capacity)
}
