//! Runs the library without the GIL, while the calling thread watches for Ctrl-C.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// Tells the work of one plan to stop.
#[derive(Clone, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Runs `work` on another thread. If a signal handler raises, it is told to stop and waited for.
    pub fn run<T: Send>(&self, py: Python, work: impl FnOnce() -> T + Send) -> PyResult<T> {
        let (pool, (sender, receiver)) = (pool()?, channel());
        let mut signalled = Ok(());
        let signal = &mut signalled;
        let result = py.detach(move || {
            pool.in_place_scope(|scope| {
                scope.spawn(move |_| drop(sender.send(work())));
                loop {
                    match receiver.recv_timeout(SIGNAL_INTERVAL) {
                        Err(RecvTimeoutError::Timeout) if signal.is_ok() => {
                            *signal = Python::attach(|py| py.check_signals());
                            self.0.store(signal.is_err(), Ordering::Relaxed);
                        }
                        Err(RecvTimeoutError::Timeout) => {}
                        outcome => break outcome,
                    }
                }
            })
        });
        self.0.store(false, Ordering::Relaxed);
        signalled.map(|()| result.expect("the scope passes on a panic of the work"))
    }
}

/// This process's threads. Rayon's global pool would hang a forked child, which has none of them.
fn pool() -> PyResult<&'static ThreadPool> {
    static POOL: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);
    let mut known = POOL.lock().expect("nothing panics under the lock");
    if let Some((_, pool)) = known.filter(|(process, _)| *process == std::process::id()) {
        return Ok(pool);
    }
    let pool = ThreadPoolBuilder::new().build();
    let pool = pool.map_err(|error| PyRuntimeError::new_err(error.to_string()))?;
    Ok(known
        .insert((std::process::id(), Box::leak(Box::new(pool))))
        .1)
}
