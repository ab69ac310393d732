//! The processes of a run, and what they exchange. A build without MPI has one rank.
//!
//! Every rank of a group must make the same calls in the same order, except for `send` and
//! `receive`. Only the main thread makes them.

#[cfg_attr(feature = "mpi", path = "with_mpi.rs")]
#[cfg_attr(not(feature = "mpi"), path = "without_mpi.rs")]
mod transport;

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use transport::Ranks;

/// Runs `work` on every rank. A rank that fails ends the others, which would wait for it for ever.
pub fn run<T>(work: impl FnOnce(&Ranks) -> Result<T>) -> Result<T> {
    Ranks::with_world(|world| {
        if world.count() == 1 {
            return work(world);
        }
        match catch_unwind(AssertUnwindSafe(|| work(world))) {
            Ok(Ok(result)) => return Ok(result),
            Ok(Err(error)) => {
                // One write, so that the messages of several ranks do not mix.
                let line = format!("wtile: rank {}: {error:#}\n", world.rank());
                eprint!("{line}");
            }
            // The panic has printed its own message.
            Err(_) => {}
        }
        world.abort()
    })
}

impl Ranks {
    /// Whether this is the group's first rank, which writes its files.
    pub fn leads(&self) -> bool {
        self.rank() == 0
    }

    /// The value of every rank, in their order.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>> {
        let mut own = postcard::to_stdvec(value)?;
        let of_rank = |rank| {
            let mut length = own.len().to_le_bytes();
            self.broadcast(rank, &mut length);
            let mut theirs = Vec::new();
            let bytes = if rank == self.rank() {
                &mut own
            } else {
                theirs.resize(usize::from_le_bytes(length), 0);
                &mut theirs
            };
            self.broadcast(rank, bytes);
            Ok(postcard::from_bytes(bytes)?)
        };
        (0..self.count()).map(of_rank).collect()
    }

    pub fn send(&self, to: usize, value: &impl Serialize) -> Result<()> {
        let bytes = postcard::to_stdvec(value)?;
        self.send_bytes(to, &bytes.len().to_le_bytes());
        self.send_bytes(to, &bytes);
        Ok(())
    }

    pub fn receive<T: DeserializeOwned>(&self, from: usize) -> Result<T> {
        let mut length = 0usize.to_le_bytes();
        self.receive_bytes(from, &mut length);
        let mut bytes = vec![0; usize::from_le_bytes(length)];
        self.receive_bytes(from, &mut bytes);
        Ok(postcard::from_bytes(&bytes)?)
    }
}
