//! Moves samples between Measurement Sets and the gridder, a chunk at a time.
//!
//! A few chunk buffers go round between the threads that hold the sets and the thread that grids,
//! so file work overlaps gridding and memory does not grow with the data.

mod chunk;
mod cursor;
mod read;
mod write;

pub use chunk::{Batch, BatchMut, Chunk, Format};
pub use read::{Request, Source, mixing};
pub use write::{Sink, responses};

/// Samples that go to or from casacore in one call: about a megabyte, which stays in cache.
const BLOCK_SAMPLES: usize = 1 << 14;
/// Larger chunks no longer make gridding faster, and delay its start.
pub const MAX_CHUNK_SAMPLES: u64 = 1 << 25;

/// The rows of a block whose rows have this many channels.
pub fn block_rows(channels: usize) -> usize {
    (BLOCK_SAMPLES / channels.max(1)).max(1)
}
