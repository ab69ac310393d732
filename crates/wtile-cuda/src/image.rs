//! Images in device memory.

use wtile_core::error::check_shape;
use wtile_core::{Error, Result};

use crate::Device;
use crate::memory::{DeviceBuffer, DevicePointer};

/// An image in the memory of a GPU: `[plane, y, x]` in `f32`, with no gaps.
pub struct DeviceImage {
    pub(crate) pointer: DevicePointer<f32>,
    pub(crate) device: Device,
    shape: [usize; 3],
    _owned: Option<DeviceBuffer<f32>>,
}

impl DeviceImage {
    /// A copy of `pixels`, which are in standard order, on the GPU with this number.
    pub fn new(device: usize, shape: [usize; 3], pixels: &[f32]) -> Result<Self> {
        let count = shape
            .iter()
            .fold(1usize, |count, &size| count.saturating_mul(size));
        check_shape("the list of pixels", &[pixels.len()], &[count])?;
        let device = Device::open(device)?;
        let buffer = DeviceBuffer::with_values(&device, pixels)?;
        Ok(Self {
            pointer: buffer.pointer(),
            device,
            shape,
            _owned: Some(buffer),
        })
    }

    /// The caller's own buffer, at `address` in the primary context of the GPU with this number.
    ///
    /// # Safety
    /// The buffer must hold this shape and outlive the result, and nothing else may use it during a
    /// call that is given the result. Work enqueued earlier, on any stream, is waited for.
    pub unsafe fn from_raw(device: usize, shape: [usize; 3], address: u64) -> Result<Self> {
        if address == 0 || !address.is_multiple_of(size_of::<f32>() as u64) {
            return Err(Error::invalid(
                "the image's address",
                address,
                "a multiple of 4, and not null",
            ));
        }
        Ok(Self {
            pointer: DevicePointer::from_address(address),
            device: Device::open(device)?,
            shape,
            _owned: None,
        })
    }

    /// The address of its first pixel, for the caller's own kernels.
    pub fn address(&self) -> u64 {
        self.pointer.0
    }

    /// Its pixels in standard order.
    pub fn to_vec(&self) -> Result<Vec<f32>> {
        // SAFETY: both constructors make sure that the buffer holds the shape.
        unsafe { self.pointer.read(&self.device, self.shape.iter().product()) }
    }
}

impl wtile_core::backend::DeviceImage for DeviceImage {
    fn shape(&self) -> [usize; 3] {
        self.shape
    }
}
