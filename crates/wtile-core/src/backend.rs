//! What the pipeline needs of a CPU or a device.
//!
//! A backend has three steps, each in both directions: between samples and leaf tiles, between
//! tiles and the grid, and between the grid and the image. Calls may only enqueue their work, but
//! take effect in the order in which they were made.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use crate::layout::{Layout, SubgridCosts, TileLevel, Window};
use crate::memory::{Capacity, Footprint};
use crate::plan::{Batch, Chunk};
use crate::report::Timings;
use crate::{Complex32, Error, Result};

/// Which of the two operators is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From visibilities to the sky.
    Image,
    /// From the sky to visibilities.
    Predict,
}

/// How a backend likes its work, memory allowing.
#[derive(Clone, Copy, Debug)]
pub struct Preferences {
    /// What subgrids cost it.
    pub subgrids: SubgridCosts,
    /// Chunks in flight at once.
    pub slots: usize,
    /// Samples in all lanes of a chunk, before compression.
    pub chunk_values: usize,
    /// Work items in a batch.
    pub batch_items: usize,
    /// Values in the windows of one batch of tiles.
    pub window_pixels: usize,
    /// Rows of like direction in uv are gathered into a chunk if each has this many bytes of data.
    /// Chunks then share few boxes and tiles, but the caller's arrays are no longer read in order.
    pub least_gathered_bytes: usize,
}

/// A stretch of a buffer that is moved in pieces, several at once.
#[derive(Clone, Debug)]
pub struct Pieces {
    /// The value of the buffer at which the stretch begins.
    pub first: usize,
    /// Where each piece begins within the stretch, and where the last ends.
    bounds: Vec<usize>,
}

impl Pieces {
    pub(crate) fn new(starts: impl Iterator<Item = usize>, total: usize) -> Self {
        Self {
            first: 0,
            bounds: starts.chain([total]).collect(),
        }
    }

    /// `total` values, with `length` in each piece but the last.
    pub fn even(total: usize, length: usize) -> Self {
        Self::new((0..total).step_by(length), total)
    }

    pub(crate) fn starting_at(self, first: usize) -> Self {
        Self { first, ..self }
    }

    /// The number of pieces.
    pub fn count(&self) -> usize {
        self.bounds.len() - 1
    }

    /// The values in all of them.
    pub fn total(&self) -> usize {
        self.bounds[self.count()]
    }

    /// Where adjacent pieces lie within the stretch.
    pub fn values(&self, pieces: Range<usize>) -> Range<usize> {
        self.bounds[pieces.start]..self.bounds[pieces.end]
    }

    /// The values in each piece.
    pub fn lengths(&self) -> impl Iterator<Item = usize> {
        self.bounds.windows(2).map(|pair| pair[1] - pair[0])
    }

    /// The pieces of a buffer on the host, for threads to share.
    pub fn split<'a, T>(&self, buffer: &'a mut [T]) -> Vec<&'a mut [T]> {
        let mut rest = &mut buffer[self.first..];
        let next = |length| rest.split_off_mut(..length).expect("the buffer holds them");
        self.lengths().map(next).collect()
    }

    /// Fills the pieces of a buffer on the host.
    pub fn fill<T: Send>(&self, buffer: &mut [T], source: Source<T>) {
        let each = self.split(buffer).into_par_iter().enumerate();
        each.for_each(|(index, piece)| source(index, piece));
    }
}

/// The most bytes in a piece of samples: few enough to stay in a core's cache.
pub const PIECE_BYTES: usize = 128 << 10;

/// Fills the piece, or the image row, with this number.
pub type Source<'a, T> = &'a (dyn Fn(usize, &mut [T]) + Sync);
/// Takes the piece, or the image row, with this number.
pub type Sink<'a, T> = &'a (dyn Fn(usize, &[T]) + Sync);

/// One plane of a tile in a [`ShiftBatch`].
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Member {
    /// The shift in wavelengths.
    pub w: f64,
    /// `slot · planes + plane`.
    pub tile: u32,
    /// The index of its column in the batch.
    pub column: u32,
}

/// Tiles at the same u and v, which share one patch of their branch or of the grid.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Column {
    /// The cell of the target at which the patch begins. The patch wraps at the target's edges.
    pub origin: [u32; 2],
    /// For leaves, the branch as `slot · planes + plane`. For branches, the plane of the grid.
    pub target: u32,
    /// The index of its first member in the batch.
    pub first_member: u32,
    /// The number of its members.
    pub members: u32,
}

/// Tiles to shift in w. Imaging adds them to their targets; predicting fills them from there.
#[derive(Clone, Debug)]
pub struct ShiftBatch {
    /// The kind of the tiles.
    pub level: TileLevel,
    /// The array that each is shifted in.
    pub window: Window,
    /// The columns.
    pub columns: Vec<Column>,
    /// The members of all columns.
    pub members: Vec<Member>,
}

/// The most members in a [`ShiftBatch`].
pub const MAX_SHIFT_MEMBERS: usize = 4096;

/// What the samples of a kept chunk become.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// The data.
    Data,
    /// Room for a prediction at the knots.
    Prediction,
    /// That prediction, expanded to the channels into an ordinary slot.
    Expanded {
        /// The slot, from which [`Backend::read_samples`] then gives `[row, lane, channel]`.
        into: usize,
    },
    /// The data less the weighted prediction, which is used up.
    Residual,
    /// The weighted prediction, which is used up.
    Weighted,
}

impl Use {
    /// The shares of the data and of the weighted prediction, if it mixes them.
    pub fn shares(self) -> Option<[f32; 2]> {
        match self {
            Self::Residual => Some([1.0, -1.0]),
            Self::Weighted => Some([0.0, 1.0]),
            Self::Data | Self::Prediction | Self::Expanded { .. } => None,
        }
    }
}

/// An image in the memory of a device. Only the backend that knows its type can reach it.
pub trait DeviceImage: std::any::Any + Send + Sync {
    /// `[plane, y, x]`.
    fn shape(&self) -> [usize; 3];
}

/// The stages of the pipeline on one kind of hardware.
pub trait Backend: Send + Sync {
    /// How it likes its work.
    fn preferences(&self) -> Preferences;

    /// The bytes of device memory that it could use, what it holds now included.
    fn device_memory(&self) -> Result<u64>;

    /// The memory that [`Backend::reserve`] would take.
    fn footprint(&self, layout: &Layout, capacity: &Capacity) -> Footprint;

    /// Frees what it holds, and allocates for this capacity. No later call allocates device memory.
    fn reserve(&mut self, layout: &Arc<Layout>, capacity: &Capacity) -> Result<()>;

    /// Waits for any abandoned run, and zeroes the grid if the new one is to image.
    fn begin(&mut self, direction: Direction) -> Result<()>;

    /// Takes the samples of a chunk, as `[row, lane, sample]`, once the slot's last chunk is done.
    fn write_samples(
        &mut self,
        slot: usize,
        pieces: &Pieces,
        source: Source<Complex32>,
    ) -> Result<()>;

    /// Gives back the predicted samples of a chunk.
    fn read_samples(&mut self, slot: usize, pieces: &Pieces, sink: Sink<Complex32>) -> Result<()>;

    /// Takes the rows, runs and A-terms of a chunk, before its batches.
    fn load_chunk(&mut self, direction: Direction, slot: usize, chunk: &Chunk) -> Result<()>;

    /// Adds a batch's samples to their leaves, or predicts them from there.
    fn run_batch(
        &mut self,
        direction: Direction,
        slot: usize,
        chunk: &Chunk,
        batch: &Batch,
    ) -> Result<()>;

    /// Zeroes every plane of the tiles in these slots.
    fn clear_tiles(&mut self, level: TileLevel, slots: &[u32]) -> Result<()>;

    /// Moves leaves to or from branches, or branches to or from the grid.
    fn shift_tiles(&mut self, direction: Direction, batch: &ShiftBatch) -> Result<()>;

    /// Transforms a plane of the grid, which is used up, and gives the image's rows times `scale`.
    fn grid_to_image(&mut self, plane: usize, scale: f32, sink: Sink<f32>) -> Result<()>;

    /// Fills a plane of the grid from the image's rows.
    fn image_to_grid(&mut self, plane: usize, source: Source<f32>) -> Result<()>;

    /// Transforms a plane of the grid to or from an image on the device. Returns the first row in
    /// which a pixel is not finite.
    fn device_image(
        &mut self,
        _: Direction,
        _plane: usize,
        _scale: f32,
        _: &dyn DeviceImage,
    ) -> Result<Option<usize>> {
        Err(foreign_image())
    }

    /// Gives a chunk, with the data and weights of its channels, a slot of its own until the next
    /// [`Backend::reserve`], if that takes at most `room` bytes. Returns the slot and the bytes.
    fn keep_chunk(
        &mut self,
        _: &Chunk,
        _data: &[Complex32],
        _weights: &[f32],
        _room: u64,
    ) -> Result<Option<(usize, u64)>> {
        Ok(None)
    }

    /// Makes the samples of a slot from [`Backend::keep_chunk`].
    fn use_kept(&mut self, slot: usize, _: Use) -> Result<()> {
        Err(Error::invalid(
            "the slot",
            slot,
            "one that the backend keeps",
        ))
    }

    /// Waits for all work, and adds the time that it took in each stage.
    fn finish(&mut self, timings: &mut Timings) -> Result<()>;
}

/// The error for a [`DeviceImage`] that a backend cannot reach.
pub fn foreign_image() -> Error {
    Error::invalid(
        "the image",
        "in device memory",
        "on the host, or on the GPU of a plan with the cuda backend",
    )
}

/// A grid in host memory, for a device that has no room for its own.
pub trait HostGrid: Send + Sync {
    /// The bytes that [`HostGrid::reserve`] would take.
    fn footprint(&self, layout: &Layout) -> u64;

    /// Sets the layout of what follows.
    fn reserve(&mut self, layout: &Arc<Layout>);

    /// Zeroes every plane.
    fn clear(&mut self);

    /// Adds `values` along v, from `cell` on. Cells wrap. It may be called from many threads.
    fn add_row(&self, plane: usize, cell: [usize; 2], values: &[Complex32]);

    /// The adjoint of [`HostGrid::add_row`].
    fn read_row(&self, plane: usize, cell: [usize; 2], values: &mut [Complex32]);

    /// As [`Backend::grid_to_image`].
    fn grid_to_image(&mut self, plane: usize, scale: f32, sink: Sink<f32>);

    /// As [`Backend::image_to_grid`].
    fn image_to_grid(&mut self, plane: usize, source: Source<f32>);
}
