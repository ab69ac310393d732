//! Everything that the backend allocates, and its size.

use std::cell::Cell;

use bytemuck::Pod;
use half::f16;
use wtile_core::backend::{Column, MAX_SHIFT_MEMBERS, Member};
use wtile_core::layout::{Layout, TileLevel};
use wtile_core::memory::Capacity;
use wtile_core::plan::{Item, MAX_BAND_FREQUENCIES, Row, Run, Subgrid};
use wtile_core::{Complex32, Result};

use crate::Device;
use crate::compile::MATRIX_SCALE;
use crate::memory::DeviceBuffer;

/// The most values in cuFFT's work area. Larger batches run no faster.
const MAX_FFT_WORK_VALUES: usize = 16 << 20;

/// Makes buffers, or only counts their bytes, so that one list serves the dry run and the real one.
pub(crate) trait Allocator {
    type Buffer<T>;
    fn empty<T: Pod>(&self, length: usize) -> Result<Self::Buffer<T>>;
    fn table<T: Pod>(
        &self,
        length: usize,
        values: impl FnOnce() -> Vec<T>,
    ) -> Result<Self::Buffer<T>>;

    fn copy<T: Pod>(&self, values: &[T]) -> Result<Self::Buffer<T>> {
        self.table(values.len(), || values.to_vec())
    }
}

impl Allocator for Device {
    type Buffer<T> = DeviceBuffer<T>;

    fn empty<T: Pod>(&self, length: usize) -> Result<DeviceBuffer<T>> {
        DeviceBuffer::new(self, length)
    }

    fn table<T: Pod>(&self, _: usize, values: impl FnOnce() -> Vec<T>) -> Result<DeviceBuffer<T>> {
        DeviceBuffer::with_values(self, &values())
    }
}

/// Counts bytes as the driver does: large allocations take whole pages of 2 MiB.
#[derive(Default)]
pub(crate) struct Counter(pub Cell<u64>);

impl Allocator for Counter {
    type Buffer<T> = ();

    fn empty<T: Pod>(&self, length: usize) -> Result<()> {
        let bytes = (length * size_of::<T>()) as u64;
        let page = if bytes > 1 << 20 { 2 << 20 } else { 512 };
        self.0.set(self.0.get() + bytes.next_multiple_of(page));
        Ok(())
    }

    fn table<T: Pod>(&self, length: usize, _: impl FnOnce() -> Vec<T>) -> Result<()> {
        self.empty::<T>(length)
    }
}

/// One chunk on the device.
pub(crate) struct ChunkBuffers<A: Allocator = Device> {
    pub samples: A::Buffer<Complex32>,
    pub rows: A::Buffer<Row>,
    pub runs: A::Buffer<Run>,
    pub items: A::Buffer<Item>,
    pub subgrids: A::Buffer<Subgrid>,
    pub frequencies: A::Buffer<f64>,
    pub aterms: A::Buffer<Complex32>,
}

/// The layout's tables.
pub(crate) struct Tables<A: Allocator = Device> {
    pub positions: A::Buffer<f32>,
    pub curvatures: A::Buffer<f32>,
    pub term_factors: A::Buffer<Complex32>,
    pub slab_screens: A::Buffer<Complex32>,
    /// For u and v: `[slab, output, input]`, each entry as its high and its low halves.
    pub to_cells: [A::Buffer<[u16; 4]>; 2],
    pub to_nodes: [A::Buffer<[u16; 4]>; 2],
    pub corrections: [A::Buffer<f32>; 2],
    pub visible: A::Buffer<[u32; 2]>,
}

pub(crate) struct Buffers<A: Allocator = Device> {
    pub tables: Tables<A>,
    pub chunks: Vec<ChunkBuffers<A>>,
    /// The slot of each leaf group of a batch.
    pub batch_leaves: A::Buffer<u32>,
    /// `[item, lane, x, y]` and `[subgrid, plane, x, y]`.
    pub item_images: A::Buffer<Complex32>,
    pub subgrid_images: A::Buffer<Complex32>,
    /// For each level: `[slot, plane, u, v]`.
    pub tiles: [A::Buffer<Complex32>; 2],
    pub tile_slots: A::Buffer<u32>,
    pub members: A::Buffer<Member>,
    pub columns: A::Buffer<Column>,
    /// The grid's transform borrows these two for its lines and its image rows.
    pub member_windows: A::Buffer<Complex32>,
    pub column_windows: A::Buffer<Complex32>,
    /// The image rows from the first that has a pixel that is not finite.
    pub faulty_rows: A::Buffer<u32>,
    /// Empty when the grid is on the host.
    pub grid: A::Buffer<Complex32>,
}

/// The values in each of the two buffers of windows.
pub(crate) fn window_values(layout: &Layout, capacity: &Capacity) -> usize {
    capacity
        .window_pixels
        .max(32 * layout.field.grid[0].max(layout.field.grid[1]))
}

pub(crate) fn fft_work_bytes(layout: &Layout, capacity: &Capacity) -> usize {
    window_values(layout, capacity).min(MAX_FFT_WORK_VALUES) * size_of::<Complex32>()
}

/// The conjugate of each value, scaled, as the high halves and then the low halves of its parts.
fn split_conjugates(values: &[Complex32]) -> Vec<[u16; 4]> {
    let split = |value: &Complex32| {
        let parts = [value.re * MATRIX_SCALE, -value.im * MATRIX_SCALE];
        let high = parts.map(f16::from_f32);
        let low = [0, 1].map(|part| f16::from_f32(parts[part] - high[part].to_f32()));
        [high[0], high[1], low[0], low[1]].map(f16::to_bits)
    };
    values.iter().map(split).collect()
}

impl<A: Allocator> Buffers<A> {
    pub fn new(
        allocator: &A,
        layout: &Layout,
        capacity: &Capacity,
        grid_on_device: bool,
    ) -> Result<Self> {
        let (subgrid, lanes, planes) = (
            &layout.subgrid,
            layout.mixing.lanes(),
            layout.mixing.planes(),
        );
        // A table's conjugate is its adjoint's transpose, which is the order that the kernels read.
        let halves = |table: &[Complex32]| allocator.table(table.len(), || split_conjugates(table));
        let [u, v] = &subgrid.basis;
        let chunk = |_| {
            Ok(ChunkBuffers {
                samples: allocator.empty(capacity.chunk_samples * lanes)?,
                rows: allocator.empty(capacity.chunk_rows)?,
                runs: allocator.empty(capacity.chunk_runs)?,
                items: allocator.empty(capacity.chunk_runs)?,
                subgrids: allocator.empty(capacity.chunk_runs)?,
                frequencies: allocator.empty(MAX_BAND_FREQUENCIES)?,
                aterms: allocator.empty(capacity.chunk_aterms * layout.aterm_values())?,
            })
        };
        let tiles = |level: TileLevel| {
            allocator.empty(capacity.tiles[level as usize] * planes * layout.tiles.pixels(level))
        };
        Ok(Self {
            grid: allocator.empty(if grid_on_device {
                layout.grid_values()
            } else {
                0
            })?,
            tiles: [tiles(TileLevel::Leaf)?, tiles(TileLevel::Branch)?],
            tables: Tables {
                positions: allocator.copy(&subgrid.positions)?,
                curvatures: allocator.copy(&subgrid.curvatures)?,
                term_factors: allocator.copy(&subgrid.term_factors)?,
                slab_screens: allocator.copy(&subgrid.slab_screens)?,

                to_cells: [halves(&u.to_nodes)?, halves(&v.to_nodes)?],
                to_nodes: [halves(&u.to_cells)?, halves(&v.to_cells)?],
                corrections: [
                    allocator.copy(&layout.taper_correction[0])?,
                    allocator.copy(&layout.taper_correction[1])?,
                ],
                visible: allocator.copy(&layout.visible)?,
            },
            chunks: (0..capacity.slots).map(chunk).collect::<Result<_>>()?,
            batch_leaves: allocator.empty(capacity.batch_items)?,
            item_images: allocator.empty(capacity.batch_items * lanes * subgrid.node_count())?,
            subgrid_images: allocator
                .empty(capacity.batch_items * planes * subgrid.node_count())?,
            faulty_rows: allocator.copy(&[0])?,
            tile_slots: allocator.empty(MAX_SHIFT_MEMBERS)?,
            members: allocator.empty(MAX_SHIFT_MEMBERS)?,
            columns: allocator.empty(MAX_SHIFT_MEMBERS)?,
            member_windows: allocator.empty(window_values(layout, capacity))?,
            column_windows: allocator.empty(window_values(layout, capacity))?,
        })
    }
}
