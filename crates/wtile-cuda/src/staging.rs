//! Copies between host and device through a ring of pinned pieces.
//!
//! Each thread fills a piece and enqueues its copy by itself, so filling and copying overlap with no
//! barrier between pieces.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex};

use bytemuck::Pod;
use cudarc::driver::sys::CUevent_flags;
use cudarc::driver::{CudaEvent, CudaStream, result};
use rayon::prelude::*;
use wtile_core::Result;
use wtile_core::backend::{Pieces, Sink, Source};

use crate::Device;
use crate::device::InStage;
use crate::memory::DevicePointer;

/// Smaller copies cost more in calls than in bytes.
const MIN_COPY_BYTES: usize = 256 << 10;

struct Piece {
    address: usize,
    /// Recorded after the last copy from or to it.
    copied: CudaEvent,
}

pub(crate) struct Staging {
    device: Device,
    address: usize,
    piece_bytes: usize,
    /// The pieces that no thread holds, the one used longest ago first.
    ring: Mutex<VecDeque<Piece>>,
    returned: Condvar,
}

impl Staging {
    pub fn new(device: &Device, pieces: usize, piece_bytes: usize) -> Result<Self> {
        const STAGE: &str = "allocating pinned memory";
        device.bind()?;
        // No flags: write-combined memory would be slow to read.
        // SAFETY: the context is bound, and `drop` frees the address once.
        let address = unsafe { result::malloc_host(pieces * piece_bytes, 0) }.in_stage(STAGE)?;
        // SAFETY: this is the allocation just made. Zeroing makes it valid for any `Pod`.
        unsafe { address.cast::<u8>().write_bytes(0, pieces * piece_bytes) };
        let mut staging = Self {
            device: device.clone(),
            address: address as usize,
            piece_bytes,
            ring: Mutex::default(),
            returned: Condvar::new(),
        };
        for index in 0..pieces {
            let piece = Piece {
                address: staging.address + index * piece_bytes,
                copied: device
                    .context
                    .new_event(Some(CUevent_flags::CU_EVENT_DISABLE_TIMING))
                    .in_stage(STAGE)?,
            };
            staging
                .ring
                .get_mut()
                .expect("not yet shared")
                .push_back(piece);
        }
        Ok(staging)
    }

    /// Runs `work` on `length` values of a piece whose last copy has ended.
    fn with_piece<T: Pod>(
        &self,
        length: usize,
        work: impl FnOnce(&mut [T], &CudaEvent) -> Result<(), cudarc::driver::DriverError>,
    ) -> Result<()> {
        assert!(
            length * size_of::<T>() <= self.piece_bytes,
            "a piece of {length} values is too long"
        );
        let ring = self.ring.lock().expect("no thread panics");
        let piece = self
            .returned
            .wait_while(ring, |ring| ring.is_empty())
            .expect("no thread panics")
            .pop_front();
        let piece = piece.expect("waited for above");
        let outcome = piece.copied.synchronize().and_then(|()| {
            // SAFETY: the piece is long enough, aligned to a page, out of the ring, and in no copy.
            work(
                unsafe { std::slice::from_raw_parts_mut(piece.address as *mut T, length) },
                &piece.copied,
            )
        });
        self.ring.lock().expect("no thread panics").push_back(piece);
        self.returned.notify_one();
        outcome.in_stage("a copy between host and device")
    }

    fn upload_piece<T: Pod>(
        &self,
        stream: &CudaStream,
        (target, length): (DevicePointer<T>, usize),
        fill: impl FnOnce(&mut [T]),
    ) -> Result<()> {
        self.with_piece(length, |values, copied| {
            fill(values);
            // SAFETY: callers take `target` from `DeviceBuffer::span`, and the event guards the piece.
            unsafe { result::memcpy_htod_async(target.0, values, stream.cu_stream())? };
            copied.record(stream)
        })
    }

    /// Enqueues the upload of what `source` gives.
    pub fn upload<T: Pod + Sync>(
        &self,
        stream: &CudaStream,
        target: DevicePointer<T>,
        pieces: Pieces,
        source: Source<T>,
    ) -> Result<()> {
        each_piece(pieces, |index, first, length| {
            self.upload_piece(stream, (target.add(first), length), |values| {
                source(index, values)
            })
        })
    }

    /// Enqueues the upload of each slice to its address.
    pub fn upload_slices(
        &self,
        stream: &CudaStream,
        slices: &[(DevicePointer<u8>, &[u8])],
    ) -> Result<()> {
        // Each copy is a call to the driver, so slices that follow on from each other share one.
        let total: usize = slices.iter().map(|slice| slice.1.len()).sum();
        let most = (total / rayon::current_num_threads())
            .max(MIN_COPY_BYTES)
            .min(self.piece_bytes);
        let mut copies: Vec<((DevicePointer<u8>, usize), Vec<&[u8]>)> = Vec::new();
        for &(mut target, mut bytes) in slices {
            while !bytes.is_empty() {
                if copies.last().is_none_or(|&((start, length), _)| {
                    length == most || start.add(length).0 != target.0
                }) {
                    copies.push(((target, 0), Vec::new()));
                }
                let ((_, length), parts) = copies.last_mut().expect("pushed above");
                let (part, rest) = bytes.split_at(bytes.len().min(most - *length));
                *length += part.len();
                parts.push(part);
                (target, bytes) = (target.add(part.len()), rest);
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
            self.upload_piece(stream, target, |mut room| {
                for part in parts {
                    room.split_off_mut(..part.len())
                        .expect("counted above")
                        .copy_from_slice(part);
                }
            })
        })
    }

    /// Downloads values to `sink`, and returns when it has had them all.
    pub fn download<T: Pod + Sync>(
        &self,
        stream: &CudaStream,
        origin: DevicePointer<T>,
        pieces: Pieces,
        sink: Sink<T>,
    ) -> Result<()> {
        each_piece(pieces, |index, first, length| {
            self.with_piece(length, |values, copied| {
                // SAFETY: callers take `origin` from `DeviceBuffer::span`, and the copy is waited for.
                unsafe {
                    result::memcpy_dtoh_async(values, origin.add(first).0, stream.cu_stream())?
                };
                copied.record(stream)?;
                copied.synchronize()?;
                sink(index, values);
                Ok(())
            })
        })
    }
}

/// Calls `work(index, first value, length)` for each piece, in parallel.
fn each_piece(
    pieces: Pieces,
    work: impl Fn(usize, usize, usize) -> Result<()> + Sync,
) -> Result<()> {
    let indices = (0..pieces.total.div_ceil(pieces.length))
        .into_par_iter()
        .with_max_len(1);
    indices.try_for_each(|index| {
        let first = index * pieces.length;
        work(index, first, pieces.length.min(pieces.total - first))
    })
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
