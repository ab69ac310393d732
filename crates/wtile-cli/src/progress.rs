//! Progress bars, which show only on a terminal.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, PoisonError};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use wtile::{Progress, ProgressCallback};

/// A bar over `samples` samples, which clears itself when it is dropped.
pub fn bar(activity: &'static str, samples: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:10} {wide_bar} {percent:>3}%, {eta} left");
    ProgressBar::new(samples)
        .with_style(style.expect("the template is valid"))
        .with_message(activity)
        .with_finish(ProgressFinish::AndClear)
}

/// Shows a bar for as long as a plan measures the support of its A-terms.
pub fn measuring() -> ProgressCallback {
    let shown = Mutex::new(None);
    Arc::new(move |progress: Progress| {
        let mut shown = shown.lock().unwrap_or_else(PoisonError::into_inner);
        match progress.slots_done < progress.slots_given {
            true => (shown.get_or_insert_with(|| bar("A-terms", progress.slots_given)))
                .set_position(progress.slots_done),
            false => *shown = None,
        }
        ControlFlow::Continue(())
    })
}
