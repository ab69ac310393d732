//! Ranks that MPI connects.

use anyhow::{Context, Result};
use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Equivalence, Root, Source};

/// Elements in one call: far below MPI's limit of 2³¹, so that a sum needs little scratch memory.
const PIECE: usize = 1 << 20;

/// A group of ranks.
pub struct Ranks(SimpleCommunicator);

impl Ranks {
    pub(super) fn with_world<T>(work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let (universe, _) = mpi::initialize_with_threading(Threading::Funneled)
            .context("MPI has been started already")?;
        work(&Self(universe.world()))
    }

    pub(super) fn abort(&self) -> ! {
        self.0.abort(1)
    }

    pub fn rank(&self) -> usize {
        self.0.rank() as usize
    }

    pub fn count(&self) -> usize {
        self.0.size() as usize
    }

    /// The ranks that give the same `label`, in their order.
    pub fn split(&self, label: usize) -> Self {
        let group = self.0.split_by_color(Color::with_value(label as i32));
        Self(group.expect("a rank with a colour gets a group"))
    }

    /// The ranks on this rank's host.
    pub fn on_host(&self) -> Self {
        Self(self.0.split_shared(self.0.rank()))
    }

    /// Gives every rank the sums of all ranks' values.
    pub fn sum(&self, values: &mut [f64]) {
        for piece in self.pieces_to_sum(values) {
            let own = piece.to_vec();
            self.0.all_reduce_into(&own, piece, SystemOperation::sum());
        }
    }

    /// Gives the leader the sums of all ranks' values. The others keep their own.
    pub fn sum_at_leader(&self, values: &mut [f32]) {
        let leader = self.0.process_at_rank(0);
        for piece in self.pieces_to_sum(values) {
            if self.leads() {
                let own = piece.to_vec();
                leader.reduce_into_root(&own, piece, SystemOperation::sum());
            } else {
                leader.reduce_into(piece, SystemOperation::sum());
            }
        }
    }

    /// None for a lone rank, which would only copy gigabytes onto themselves.
    fn pieces_to_sum<'a, T: Equivalence>(
        &self,
        values: &'a mut [T],
    ) -> impl Iterator<Item = &'a mut [T]> {
        let length = if self.count() > 1 { values.len() } else { 0 };
        values[..length].chunks_mut(PIECE)
    }

    pub(super) fn broadcast(&self, from: usize, bytes: &mut [u8]) {
        for piece in bytes.chunks_mut(PIECE) {
            self.0.process_at_rank(from as i32).broadcast_into(piece);
        }
    }

    pub fn send_bytes(&self, to: usize, bytes: &[u8]) {
        for piece in bytes.chunks(PIECE) {
            self.0.process_at_rank(to as i32).send(piece);
        }
    }

    /// `bytes` must be as long as what was sent.
    pub fn receive_bytes(&self, from: usize, bytes: &mut [u8]) {
        for piece in bytes.chunks_mut(PIECE) {
            self.0.process_at_rank(from as i32).receive_into(piece);
        }
    }
}
