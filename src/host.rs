//! The host's memory and threads.

use std::sync::Arc;

use rayon::{ThreadPool, ThreadPoolBuilder};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::{Error, Result};

/// The bytes of host memory that this process could still take, within its control group's limit.
/// Where the system does not say, there is no limit.
pub fn free_host_memory() -> u64 {
    let Ok(mut system) = System::new() else {
        return u64::MAX;
    };
    system.refresh_memory();
    let own_group = sysinfo::get_current_pid().ok().and_then(|pid| {
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&[pid]),
            false,
            ProcessRefreshKind::nothing(),
        );
        system.process(pid)?.cgroup_limits()
    });
    // A group's own count of free memory leaves out its page cache, which would give way.
    let in_group = own_group.map_or(u64::MAX, |group| {
        group.total_memory.saturating_sub(group.rss)
    });
    system.available_memory().min(in_group)
}

/// A plan's own rayon pool, or else the caller's.
#[derive(Clone)]
pub(crate) struct Threads(Option<Arc<ThreadPool>>);

impl Threads {
    pub fn new(count: Option<usize>) -> Result<Self> {
        const MAX_THREADS: usize = 4096;
        let pool = count.map(|count| {
            let refuse =
                |expected: String| Error::invalid("the number of threads", count, expected);
            if !(1..=MAX_THREADS).contains(&count) {
                return Err(refuse(format!("1 to {MAX_THREADS}")));
            }
            let pool = ThreadPoolBuilder::new().num_threads(count).build();
            pool.map(Arc::new)
                .map_err(|error| refuse(format!("one that can be started: {error}")))
        });
        pool.transpose().map(Self)
    }

    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        match &self.0 {
            Some(pool) => pool.install(work),
            // From inside the pool, each of the many parallel steps saves two wake-ups.
            None => rayon::scope(|_| work()),
        }
    }
}
