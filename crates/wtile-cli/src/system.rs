//! What the command asks of the operating system.

use std::alloc::{GlobalAlloc, Layout, System};
use std::thread::ScopedJoinHandle;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The system's allocator, with huge pages for large blocks. Touching gigabytes for the first time
/// in small pages takes longer than reading the samples that fill them.
pub struct HugePages;

/// Marks the huge pages that lie wholly within a block.
fn advised(block: *mut u8, size: usize) -> *mut u8 {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = block.align_offset(HUGE_PAGE);
    let length = size.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    #[cfg(target_os = "linux")]
    if length > 0 && !block.is_null() {
        use rustix::mm::{Advice, madvise};
        // SAFETY: the range lies within the block, and this advice changes no content.
        let _ = unsafe { madvise(block.add(skipped).cast(), length, Advice::LinuxHugepage) };
    }
    block
}

// SAFETY: every call goes to `System` with the caller's own arguments.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        advised(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        advised(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Hundreds of sets may be open at once, and the usual soft limit is 1024 files.
pub fn allow_many_files() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = maximum;
    // Should this fail, a run that needs more says which file it could not open.
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
}

/// A thread's result. Its panic goes on in the caller.
pub fn joined<T>(thread: ScopedJoinHandle<T>) -> T {
    (thread.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
