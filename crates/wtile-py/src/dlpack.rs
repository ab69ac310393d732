//! Images that another library holds on the GPU, from their DLPack capsules.

use std::ffi::c_void;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::Raise;

const CUDA_DEVICE: i32 = 2;
const FLOAT_CODE: u8 = 2;

/// DLPack's `DLTensor`, with which a capsule named `dltensor` begins.
#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    dimensions: i32,
    type_code: u8,
    type_bits: u8,
    type_lanes: u16,
    shape: *const i64,
    /// In elements. Null means C order.
    strides: *const i64,
    byte_offset: u64,
}

#[pyclass(module = "wtile._wtile")]
pub struct DeviceImage {
    pub image: wtile::DeviceImage,
    /// The capsule is not consumed: it keeps the array alive, and its own destructor releases it.
    _capsule: Py<PyCapsule>,
}

#[pymethods]
impl DeviceImage {
    #[new]
    fn new(capsule: Bound<PyCapsule>) -> PyResult<Self> {
        let refuse = |needed| {
            Err(PyValueError::new_err(format!(
                "a device image must {needed}"
            )))
        };
        let pointer = capsule.pointer_checked(Some(c"dltensor"))?;
        // SAFETY: by DLPack's contract a capsule of this name holds such a tensor while it lives.
        let tensor = unsafe { pointer.cast::<Tensor>().as_ref() };
        if (tensor.type_code, tensor.type_bits, tensor.type_lanes) != (FLOAT_CODE, 32, 1) {
            return refuse("be float32");
        }
        if tensor.dimensions != 3 {
            return refuse("be [plane, y, x]");
        }
        // SAFETY: both lists have one entry for each dimension.
        let (shape, strides) = unsafe {
            let strides = tensor.strides.cast::<[i64; 3]>().as_ref();
            (*tensor.shape.cast::<[i64; 3]>(), strides)
        };
        let packed = [shape[1] * shape[2], shape[2], 1];
        if strides.is_some_and(|steps| (0..3).any(|i| shape[i] > 1 && steps[i] != packed[i])) {
            return refuse("be contiguous");
        }
        if tensor.device_type != CUDA_DEVICE {
            return refuse("be in CUDA memory");
        }
        let (device, shape) = (tensor.device_id as usize, shape.map(|size| size as usize));
        let address = tensor.data as u64 + tensor.byte_offset;
        // SAFETY: the buffer has this shape, and the capsule keeps it for as long as the image.
        let image = unsafe { wtile::DeviceImage::from_raw(device, shape, address) }.raise()?;
        Ok(Self {
            image,
            _capsule: capsule.unbind(),
        })
    }
}
