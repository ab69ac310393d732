//! Measures the memory that a plan takes, from outside it.

use wtile::{BoxError, Footprint};

/// A value in kB of `/proc/self/status`, in bytes.
fn process_status(key: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix(key));
    line.and_then(|line| line.split_whitespace().next()?.parse().ok())
        .map_or(0, |kilobytes: u64| kilobytes << 10)
}

pub struct Meter {
    host_before: u64,
    #[cfg(feature = "cuda")]
    gpu: Option<(
        wtile_cuda::Device,
        u64,
        wtile_cuda::memory::DeviceBuffer<u8>,
    )>,
}

impl Meter {
    /// Starts measuring, after taking all but `free_gb` of the GPU.
    pub fn start(on_gpu: bool, free_gb: Option<f64>) -> Result<Self, BoxError> {
        #[cfg(feature = "cuda")]
        let gpu = on_gpu.then(|| -> wtile::Result<_> {
            let device = wtile_cuda::Device::open(0)?;
            let free = device.free_memory()?;
            let taken = free_gb.map_or(0, |gb| free.saturating_sub((gb * 1e9) as u64));
            let ballast = wtile_cuda::memory::DeviceBuffer::new(&device, taken as usize)?;
            Ok((device.clone(), device.free_memory()?, ballast))
        });
        #[cfg(not(feature = "cuda"))]
        let _ = (on_gpu, free_gb);
        // Linux takes this as a request to reset the peak; elsewhere there is no host figure.
        let _ = std::fs::write("/proc/self/clear_refs", "5");
        Ok(Self {
            host_before: process_status("VmRSS:"),
            #[cfg(feature = "cuda")]
            gpu: gpu.transpose()?,
        })
    }

    /// The host's peak, and what the device holds now, which is its peak too.
    pub fn read(&self) -> Result<Footprint, BoxError> {
        let host = process_status("VmHWM:").saturating_sub(self.host_before);
        #[cfg(feature = "cuda")]
        if let Some((device, before, _)) = &self.gpu {
            return Ok(Footprint {
                device: before.saturating_sub(device.free_memory()?),
                host,
            });
        }
        Ok(Footprint { device: 0, host })
    }
}
