//! Moves samples between Measurement Sets and the gridder.
//!
//! Bands that lie in the same sets form a group, as many as fit in memory, and one pass over the
//! files serves them all. A band that does not fit goes through a few buffers, a load at a time, so
//! memory does not grow with the data. File work has threads of its own, and overlaps gridding.

mod batch;
mod cells;
mod chunk;
mod cursor;
mod group;
mod load;
mod read;
mod write;

pub use batch::Batch;
pub use cells::responses;
pub use chunk::{BatchMut, Chunk, Format, LanesMut};
pub use group::Group;
pub use read::{Request, Source, mixing};
pub use write::{LazyReader, Sink};

/// Samples that a thread moves to or from a file at a time, which stay in its cache.
const BLOCK_SAMPLES: usize = 1 << 13;
/// Larger chunks no longer make gridding faster, and delay its start.
pub const MAX_CHUNK_SAMPLES: u64 = 1 << 25;

/// The rows of a block whose rows have this many channels.
pub fn block_rows(channels: usize) -> usize {
    (BLOCK_SAMPLES / channels.max(1)).max(1)
}

/// Threads for file work. In the gridder's pool it would queue behind long jobs, and a wait for
/// the disk would idle a core.
fn file_threads() -> anyhow::Result<rayon::ThreadPool> {
    let threads = rayon::ThreadPoolBuilder::new().num_threads(rayon::current_num_threads());
    Ok(threads.build()?)
}
