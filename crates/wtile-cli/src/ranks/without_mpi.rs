//! The lone rank of a build without MPI. with_mpi.rs says what each method does.

use anyhow::Result;

pub struct Ranks;

impl Ranks {
    pub(super) fn with_world<T>(work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        work(&Self)
    }

    pub(super) fn abort(&self) -> ! {
        std::process::exit(1)
    }

    pub fn rank(&self) -> usize {
        0
    }

    pub fn count(&self) -> usize {
        1
    }

    pub fn split(&self, _label: usize) -> Self {
        Self
    }

    pub fn on_host(&self) -> Self {
        Self
    }

    pub fn sum(&self, _values: &mut [f64]) {}

    pub fn sum_at_leader(&self, _values: &mut [f32]) {}

    pub(super) fn broadcast(&self, _from: usize, _bytes: &mut [u8]) {}

    pub fn send_bytes(&self, to: usize, _bytes: &[u8]) {
        unreachable!("there is no rank {to}")
    }

    pub fn receive_bytes(&self, from: usize, _bytes: &mut [u8]) {
        unreachable!("there is no rank {from}")
    }
}
