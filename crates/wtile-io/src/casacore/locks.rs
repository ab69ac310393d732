//! casacore shares one object among all that open a table, also through a reference table, and
//! that object is not thread-safe. These locks let threads work on separate tables at once, and
//! take turns on a shared one.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

/// Opening and closing reach other tables, so they exclude everything else.
static ALL_TABLES: RwLock<()> = RwLock::new(());
static BY_PATH: Mutex<BTreeMap<String, Arc<Mutex<()>>>> = Mutex::new(BTreeMap::new());

pub(super) fn exclusively<T>(work: impl FnOnce() -> T) -> T {
    let _all = ALL_TABLES.write().unwrap_or_else(PoisonError::into_inner);
    work()
}

/// The locks of the tables on disk behind one open table.
pub(super) struct PartLocks {
    pub(super) paths: Vec<String>,
    locks: Vec<Arc<Mutex<()>>>,
}

impl PartLocks {
    pub(super) fn new(parts: Vec<String>) -> Self {
        let mut paths: Vec<_> = parts
            .into_iter()
            .map(|part| {
                std::fs::canonicalize(&part).map_or(part, |path| path.display().to_string())
            })
            .collect();
        // One order for all, so that no two threads wait for each other.
        paths.sort();
        paths.dedup();
        let mut by_path = BY_PATH.lock().unwrap_or_else(PoisonError::into_inner);
        by_path.retain(|_, lock| Arc::strong_count(lock) > 1);
        let lock_of = |path: &String| Arc::clone(by_path.entry(path.clone()).or_default());
        let locks = paths.iter().map(lock_of).collect();
        Self { paths, locks }
    }

    pub(super) fn holding<T>(&self, work: impl FnOnce() -> T) -> T {
        let _all = ALL_TABLES.read().unwrap_or_else(PoisonError::into_inner);
        let _parts: Vec<_> = (self.locks.iter())
            .map(|lock| lock.lock().unwrap_or_else(PoisonError::into_inner))
            .collect();
        work()
    }
}
