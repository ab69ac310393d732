//! Copies between host and device through a ring of pinned buffers.
//!
//! Each thread fills a buffer and enqueues its copy by itself, so filling and copying overlap with no
//! barrier between buffers.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Condvar, Mutex};

use bytemuck::Pod;
use cudarc::driver::sys::CUevent_flags;
use cudarc::driver::{CudaEvent, CudaStream, result};
use rayon::prelude::*;
use wtile_core::Result;
use wtile_core::backend::{PIECE_BYTES, Pieces, Sink, Source};

use crate::Device;
use crate::device::InStage;
use crate::memory::{DeviceBuffer, DevicePointer};

/// Smaller copies cost more in calls than in bytes.
const MIN_COPY_BYTES: usize = 256 << 10;

/// An address on the device, and the number of values there.
type Span<T> = (DevicePointer<T>, usize);

/// Slices that go one after another to the start of a device buffer.
pub(crate) struct Upload<'a> {
    target: DevicePointer<u8>,
    parts: Vec<&'a [u8]>,
}

impl<T: Pod> DeviceBuffer<T> {
    pub(crate) fn receiving<'a>(&self, values: &'a [T]) -> Upload<'a> {
        self.receiving_all([values].into_iter())
    }

    pub(crate) fn receiving_all<'a>(
        &self,
        parts: impl Iterator<Item = &'a [T]> + Clone,
    ) -> Upload<'a> {
        Upload {
            target: self.span(0, parts.clone().map(<[T]>::len).sum()).cast(),
            parts: parts.map(bytemuck::cast_slice).collect(),
        }
    }
}

struct Buffer {
    address: usize,
    /// Recorded after the last copy from or to it.
    copied: CudaEvent,
}

pub(crate) struct Staging {
    device: Device,
    address: usize,
    buffer_bytes: usize,
    /// The buffers that no thread holds, the one used longest ago first.
    ring: Mutex<VecDeque<Buffer>>,
    returned: Condvar,
}

impl Staging {
    pub fn new(device: &Device, buffers: usize, buffer_bytes: usize) -> Result<Self> {
        const STAGE: &str = "allocating pinned memory";
        device.bind()?;
        // No flags: write-combined memory would be slow to read.
        // SAFETY: the context is bound, and `drop` frees the address once.
        let address = unsafe { result::malloc_host(buffers * buffer_bytes, 0) }.in_stage(STAGE)?;
        // SAFETY: this is the allocation just made. Zeroing makes it valid for any `Pod`.
        unsafe { address.cast::<u8>().write_bytes(0, buffers * buffer_bytes) };
        let mut staging = Self {
            device: device.clone(),
            address: address as usize,
            buffer_bytes,
            ring: Mutex::default(),
            returned: Condvar::new(),
        };
        for index in 0..buffers {
            let buffer = Buffer {
                address: staging.address + index * buffer_bytes,
                copied: device
                    .context
                    .new_event(Some(CUevent_flags::CU_EVENT_DISABLE_TIMING))
                    .in_stage(STAGE)?,
            };
            staging
                .ring
                .get_mut()
                .expect("not yet shared")
                .push_back(buffer);
        }
        Ok(staging)
    }

    /// Runs `work` on `length` values of a buffer whose last copy has ended.
    fn with_buffer<T: Pod>(
        &self,
        length: usize,
        work: impl FnOnce(&mut [T], &CudaEvent) -> Result<(), cudarc::driver::DriverError>,
    ) -> Result<()> {
        assert!(
            length * size_of::<T>() <= self.buffer_bytes,
            "a buffer of {length} values is too long"
        );
        // The threads of the caller's pool have contexts of their own too.
        let _saved = self.device.enter()?;
        let ring = self.ring.lock().expect("no thread panics");
        let buffer = self
            .returned
            .wait_while(ring, |ring| ring.is_empty())
            .expect("no thread panics")
            .pop_front();
        let buffer = buffer.expect("waited for above");
        let outcome = buffer.copied.synchronize().and_then(|()| {
            // SAFETY: the buffer is long enough, aligned to a page, out of the ring, and in no copy.
            work(
                unsafe { std::slice::from_raw_parts_mut(buffer.address as *mut T, length) },
                &buffer.copied,
            )
        });
        self.ring
            .lock()
            .expect("no thread panics")
            .push_back(buffer);
        self.returned.notify_one();
        outcome.in_stage("a copy between host and device")
    }

    fn upload_buffer<T: Pod>(
        &self,
        stream: &CudaStream,
        (target, length): Span<T>,
        fill: impl FnOnce(&mut [T]),
    ) -> Result<()> {
        self.with_buffer(length, |values, copied| {
            fill(values);
            // SAFETY: callers take `target` from `DeviceBuffer::span`, and the event guards the buffer.
            unsafe { result::memcpy_htod_async(target.0, values, stream.cu_stream())? };
            copied.record(stream)
        })
    }

    /// Enqueues the upload of what `source` gives.
    pub fn upload<T: Pod + Sync>(
        &self,
        stream: &CudaStream,
        target: DevicePointer<T>,
        pieces: &Pieces,
        source: Source<T>,
    ) -> Result<()> {
        self.each_copy::<T>(pieces, |together| {
            let values = pieces.values(together.clone());
            self.upload_buffer(
                stream,
                (target.add(values.start), values.len()),
                |mut room| {
                    SCRATCH.with_borrow_mut(|scratch| {
                        for index in together {
                            let length = pieces.values(index..index + 1).len();
                            let words = (length * size_of::<T>()).div_ceil(8);
                            scratch.resize(words.max(scratch.len()), 0);
                            let made = &mut bytemuck::cast_slice_mut(scratch)[..length];
                            source(index, made);
                            let piece = room
                                .split_off_mut(..length)
                                .expect("the pieces fill the buffer");
                            copy_past_cache(
                                bytemuck::cast_slice(made),
                                bytemuck::cast_slice_mut(piece),
                            );
                        }
                    });
                },
            )
        })
    }

    /// Enqueues the upload of each list of slices to its buffer.
    pub fn upload_slices(&self, stream: &CudaStream, uploads: &[Upload]) -> Result<()> {
        let total: usize = uploads
            .iter()
            .flat_map(|upload| &upload.parts)
            .map(|part| part.len())
            .sum();
        let most = (total / rayon::current_num_threads())
            .max(MIN_COPY_BYTES)
            .min(self.buffer_bytes);
        // Each copy is a call to the driver, so short slices share one. None may span two buffers.
        let mut copies: Vec<(Span<u8>, Vec<&[u8]>)> = Vec::new();
        for upload in uploads {
            let mut done = 0;
            for mut bytes in upload.parts.iter().copied() {
                while !bytes.is_empty() {
                    if done % most == 0 {
                        copies.push(((upload.target.add(done), 0), Vec::new()));
                    }
                    let ((_, length), parts) = copies.last_mut().expect("pushed above");
                    let (part, rest) = bytes.split_at(bytes.len().min(most - *length));
                    *length += part.len();
                    parts.push(part);
                    (done, bytes) = (done + part.len(), rest);
                }
            }
        }
        let copies = copies
            .into_par_iter()
            .with_min_len(if total < MIN_COPY_BYTES {
                usize::MAX
            } else {
                1
            });
        copies.try_for_each(|(target, parts)| {
            self.upload_buffer(stream, target, |mut room| {
                for part in parts {
                    copy_past_cache(
                        part,
                        room.split_off_mut(..part.len()).expect("counted above"),
                    );
                }
            })
        })
    }

    /// Downloads values to `sink`, and returns when it has had them all.
    pub fn download<T: Pod + Sync>(
        &self,
        stream: &CudaStream,
        origin: DevicePointer<T>,
        pieces: &Pieces,
        sink: Sink<T>,
    ) -> Result<()> {
        self.each_copy::<T>(pieces, |together| {
            let span = pieces.values(together.clone());
            self.with_buffer(span.len(), |values, copied| {
                // SAFETY: callers take `origin` from `DeviceBuffer::span`, and the copy is waited for.
                unsafe {
                    result::memcpy_dtoh_async(values, origin.add(span.start).0, stream.cu_stream())?
                };
                copied.record(stream)?;
                copied.synchronize()?;
                for index in together {
                    let piece = pieces.values(index..index + 1);
                    sink(index, &values[piece.start - span.start..][..piece.len()]);
                }
                Ok(())
            })
        })
    }

    /// Groups the pieces into copies, the same number for each thread, and calls `work` with the
    /// pieces of each in parallel.
    fn each_copy<T>(
        &self,
        pieces: &Pieces,
        work: impl Fn(Range<usize>) -> Result<()> + Sync,
    ) -> Result<()> {
        // Compressed pieces are short, but take as long to make as whole ones.
        let longest = pieces.lengths().max().unwrap_or(0) * size_of::<T>();
        let (count, bytes) = (pieces.count(), longest.max(PIECE_BYTES));
        let copies = count
            .div_ceil(self.buffer_bytes / bytes)
            .next_multiple_of(rayon::current_num_threads());
        let together = count
            .div_ceil(copies.max(1))
            .max(MIN_COPY_BYTES / bytes)
            .max(1);
        let firsts = (0..count).into_par_iter().step_by(together).with_max_len(1);
        firsts.try_for_each(|first| work(first..count.min(first + together)))
    }
}

thread_local! {
    /// Where a piece is made, in the core's own cache.
    static SCRATCH: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
}

/// Copies without reading the target into the cache first, which saves a third of the memory traffic.
#[cfg(target_arch = "x86_64")]
fn copy_past_cache(from: &[u8], to: &mut [u8]) {
    use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};
    let (head, blocks, tail) = bytemuck::pod_align_to_mut::<u8, __m128i>(to);
    let (from_head, rest) = from.split_at(head.len());
    let (from_blocks, from_tail) = rest.as_chunks::<16>();
    head.copy_from_slice(from_head);
    tail.copy_from_slice(from_tail);
    // SAFETY: each block is aligned and writable, and the fence precedes any other access to them.
    unsafe {
        for (block, &bytes) in blocks.iter_mut().zip(from_blocks) {
            _mm_stream_si128(block, bytemuck::cast(bytes));
        }
        _mm_sfence();
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn copy_past_cache(from: &[u8], to: &mut [u8]) {
    to.copy_from_slice(from);
}

impl Drop for Staging {
    fn drop(&mut self) {
        let ring = self.ring.get_mut().map(std::mem::take).unwrap_or_default();
        if self.device.bind().is_ok() && ring.iter().all(|piece| piece.copied.synchronize().is_ok())
        {
            // SAFETY: the address came from `malloc_host`, and no copy is under way.
            let _ = unsafe { result::free_host(self.address as *mut _) };
        }
    }
}
