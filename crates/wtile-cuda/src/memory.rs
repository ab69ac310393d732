//! Device memory. Its addresses have a type of their own, so host memory cannot stand in for them:
//!
//! ```compile_fail
//! let host = vec![0.0f32; 16];
//! let address: wtile_cuda::memory::DevicePointer<f32> = host.as_ptr();
//! ```
//!
//! ```no_run
//! # use wtile_cuda::{Device, memory::{DeviceBuffer, DevicePointer}};
//! let buffer = DeviceBuffer::<f32>::new(&Device::open(0)?, 16)?;
//! let address: DevicePointer<f32> = buffer.pointer();
//! # Ok::<(), wtile_core::Error>(())
//! ```

use std::marker::PhantomData;

use bytemuck::Pod;
use cudarc::driver::sys::CUresult;
use cudarc::driver::{CudaStream, DriverError, result};
use wtile_core::memory::Bytes;
use wtile_core::{Error, Result};

use crate::Device;
use crate::device::InStage;

/// The address of values on the device.
#[derive(Debug)]
#[repr(transparent)]
pub struct DevicePointer<T>(pub(crate) u64, PhantomData<T>);

impl<T> Clone for DevicePointer<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for DevicePointer<T> {}

impl<T> DevicePointer<T> {
    /// The address `count` values further on.
    pub(crate) fn add(self, count: usize) -> Self {
        Self(self.0 + (count * size_of::<T>()) as u64, PhantomData)
    }

    pub(crate) fn from_address(address: u64) -> Self {
        Self(address, PhantomData)
    }

    /// Waits for the device, and copies `count` values to the host.
    ///
    /// # Safety
    /// That many must lie at this address.
    pub(crate) unsafe fn read(self, device: &Device, count: usize) -> Result<Vec<T>>
    where
        T: Pod,
    {
        let mut values = vec![T::zeroed(); count];
        let _saved = device.enter()?;
        device.context.synchronize().in_stage("reading a buffer")?;
        // SAFETY: the caller vouches for the bounds, and the copy ends before the call does.
        unsafe { result::memcpy_dtoh_sync(&mut values, self.0) }.in_stage("reading a buffer")?;
        Ok(values)
    }

    pub(crate) fn cast<U>(self) -> DevicePointer<U> {
        DevicePointer(self.0, PhantomData)
    }
}

/// Values on the device.
pub struct DeviceBuffer<T> {
    device: Device,
    pointer: DevicePointer<T>,
    length: usize,
}

impl<T: Pod> DeviceBuffer<T> {
    /// Allocates `length` values, with unspecified contents.
    pub fn new(device: &Device, length: usize) -> Result<Self> {
        let _saved = device.enter()?;
        let bytes = length.saturating_mul(size_of::<T>()).max(1);
        // SAFETY: the context is bound, and `drop` frees the address once.
        match unsafe { result::malloc_sync(bytes) } {
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => {
                Err(Error::Allocation(Bytes(bytes as u64)))
            }
            address => Ok(Self {
                device: device.clone(),
                pointer: DevicePointer(address.in_stage("allocating")?, PhantomData),
                length,
            }),
        }
    }

    /// Allocates a copy of `values`.
    pub fn with_values(device: &Device, values: &[T]) -> Result<Self> {
        let _saved = device.enter()?;
        let buffer = Self::new(device, values.len())?;
        // SAFETY: the buffer has room for the values. A copy from pageable memory may return before
        // it lands, so the default stream is waited for.
        let copied = unsafe {
            result::memcpy_htod_sync(buffer.pointer.0, values)
                .and_then(|()| result::stream::synchronize(result::stream::null()))
        };
        copied.in_stage("uploading a table")?;
        Ok(buffer)
    }

    /// Its first value.
    pub fn pointer(&self) -> DevicePointer<T> {
        self.pointer
    }

    /// The address of `count` values from `first` on.
    ///
    /// # Panics
    /// If they are not all inside it, which would be a fault in the sizing of buffers.
    pub(crate) fn span(&self, first: usize, count: usize) -> DevicePointer<T> {
        assert!(
            first <= self.length && count <= self.length - first,
            "{first} + {count} values overrun a buffer of {}",
            self.length
        );
        self.pointer.add(first)
    }

    /// Enqueues the zeroing of its first `count` values.
    pub(crate) fn zero(&self, stream: &CudaStream, count: usize) -> Result<()> {
        self.device.bind()?;
        // SAFETY: `span` has checked the bounds, and zero is a valid `Pod`.
        unsafe {
            result::memset_d8_async(
                self.span(0, count).0,
                0,
                count * size_of::<T>(),
                stream.cu_stream(),
            )
        }
        .in_stage("zeroing a buffer")
    }

    /// Waits for the device, and copies `count` values from `first` on to the host.
    pub fn read(&self, first: usize, count: usize) -> Result<Vec<T>> {
        // SAFETY: `span` checks the bounds.
        unsafe { self.span(first, count).read(&self.device, count) }
    }
}

impl<T> Drop for DeviceBuffer<T> {
    fn drop(&mut self) {
        if let Ok(_saved) = self.device.enter() {
            // SAFETY: the address came from `malloc_sync`, and the driver waits for work that uses it.
            // A failure means a lost context, whose memory is gone already.
            let _ = unsafe { result::free_sync(self.pointer.0) };
        }
    }
}
