//! Finding and opening GPUs, and naming the stage in which a call to one failed.

use cudarc::driver::sys::{CUdevice_attribute, CUresult};
use cudarc::driver::{DriverError, result};
use wtile_core::{Error, Result};

use crate::context::{Context, SavedContext};
use crate::{driver, libraries};

/// The oldest compute capability, times ten, that has the tensor-core step.
pub const OLDEST_CAPABILITY: u32 = 75;

/// A GPU of this machine.
#[derive(Clone, Debug)]
pub struct DeviceInfo {
    /// Its number, as CUDA counts.
    pub index: usize,
    /// Its product name.
    pub name: String,
    /// Its major and minor compute capability.
    pub capability: (u32, u32),
    /// All its memory, in bytes.
    pub memory: u64,
}

/// Attaches the running stage to an error of the driver or of a library.
pub(crate) trait InStage<T> {
    fn in_stage(self, stage: &'static str) -> Result<T>;
}

impl<T, E: std::fmt::Debug> InStage<T> for std::result::Result<T, E> {
    fn in_stage(self, stage: &'static str) -> Result<T> {
        self.map_err(|error| Error::Device {
            stage,
            message: format!("{error:?}"),
        })
    }
}

pub(crate) fn unavailable(reason: impl ToString) -> Error {
    Error::Unavailable {
        backend: "cuda",
        reason: reason.to_string(),
    }
}

/// The GPUs of this machine, or why none can be used.
pub fn devices() -> Result<Vec<DeviceInfo>> {
    let faults = [
        driver::cuda_version().err(),
        libraries::nvrtc().err(),
        libraries::cufft().err(),
    ];
    let missing: Vec<_> = faults.into_iter().flatten().collect();
    if !missing.is_empty() {
        return Err(unavailable(format!("cannot load {}", missing.join(", "))));
    }
    let count = result::init().and_then(|()| result::device::get_count());
    match count {
        Ok(0) | Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => {
            Err(unavailable("the driver sees no GPU"))
        }
        Ok(count) => (0..count)
            .map(|index| describe(index).map_err(unavailable))
            .collect(),
        Err(error) => Err(unavailable(format!(
            "the driver does not start: {:?}",
            error.0
        ))),
    }
}

fn describe(index: i32) -> std::result::Result<DeviceInfo, DriverError> {
    use CUdevice_attribute::*;
    let device = result::device::get(index)?;
    // SAFETY: the driver has just given this device.
    let (major, minor, memory) = unsafe {
        (
            result::device::get_attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            result::device::get_attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            result::device::total_mem(device)?,
        )
    };
    Ok(DeviceInfo {
        index: index as usize,
        name: result::device::get_name(device)?,
        capability: (major as u32, minor as u32),
        memory: memory as u64,
    })
}

/// An open GPU.
#[derive(Clone, Debug)]
pub struct Device {
    pub(crate) context: Context,
    info: DeviceInfo,
}

impl Device {
    /// Opens the GPU with this number.
    pub fn open(index: usize) -> Result<Self> {
        let all = devices()?;
        let count = all.len();
        let info = all.into_iter().nth(index);
        let info =
            info.ok_or_else(|| unavailable(format!("there is no GPU {index}, only {count}")))?;
        let context = Context::open(index)
            .map_err(|error| unavailable(format!("cannot open {}: {error}", info.name)))?;
        let device = Self { context, info };
        if device.capability() < OLDEST_CAPABILITY {
            let DeviceInfo {
                name,
                capability: (major, minor),
                ..
            } = &device.info;
            return Err(unavailable(format!(
                "{name} has compute capability {major}.{minor}, below 7.5"
            )));
        }
        Ok(device)
    }

    /// What it is.
    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// The bytes that no program holds.
    pub fn free_memory(&self) -> Result<u64> {
        let _saved = self.enter()?;
        Ok(result::mem_get_info()
            .in_stage("reading the free memory")?
            .0 as u64)
    }

    pub(crate) fn multiprocessors(&self) -> Result<usize> {
        let count = self
            .context
            .attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
        Ok(count.in_stage("reading the device's properties")? as usize)
    }

    pub(crate) fn capability(&self) -> u32 {
        10 * self.info.capability.0 + self.info.capability.1
    }

    /// Makes it the calling thread's device, until the result is dropped.
    pub(crate) fn enter(&self) -> Result<SavedContext> {
        let saved = SavedContext::new();
        self.bind().map(|()| saved)
    }

    /// Makes it the calling thread's device. A [`SavedContext`] must be alive.
    pub(crate) fn bind(&self) -> Result<()> {
        self.context
            .bind_to_thread()
            .in_stage("selecting the device")
    }
}
