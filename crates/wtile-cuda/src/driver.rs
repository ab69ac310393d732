//! Checks the driver before cudarc calls it, since cudarc panics on a missing library or symbol.

use std::ffi::c_int;

use cudarc::driver::sys;

use crate::libraries::OLDEST_CUDA;

/// Those that this crate reaches.
const SYMBOLS: &str = "cuInit cuDriverGetVersion cuGetErrorName cuGetErrorString cuDeviceGet \
    cuDeviceGetCount cuDeviceGetName cuDeviceGetAttribute cuDeviceTotalMem_v2 \
    cuDevicePrimaryCtxRetain cuDevicePrimaryCtxRelease_v2 cuCtxGetCurrent cuCtxSetCurrent \
    cuCtxSynchronize cuMemGetInfo_v2 cuMemAlloc_v2 cuMemFree_v2 cuMemHostAlloc cuMemFreeHost \
    cuMemcpyHtoD_v2 cuMemcpyDtoH_v2 cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuMemsetD8Async \
    cuStreamCreate cuStreamDestroy_v2 cuStreamSynchronize cuStreamWaitEvent cuEventCreate \
    cuEventDestroy_v2 cuEventRecord cuEventSynchronize cuEventElapsedTime cuModuleLoadData \
    cuModuleUnload cuModuleGetFunction cuLaunchKernel cuMemsetD2D32Async";

/// The newest major version of CUDA that the driver runs, or why it cannot be used.
pub(crate) fn cuda_version() -> Result<c_int, String> {
    const NAME: &str = "libcuda (the NVIDIA driver)";
    let mut version = 0;
    // SAFETY: the driver's initialisers have no preconditions, no symbol is called before it has been
    // found, and the version is written to a live value.
    unsafe {
        if !sys::is_culib_present() {
            return Err(NAME.into());
        }
        let is_missing = |symbol: &&str| sys::culib().get::<*const ()>(*symbol).is_err();
        if let Some(symbol) = SYMBOLS.split(' ').find(is_missing) {
            return Err(format!("{NAME}: it lacks {symbol}"));
        }
        let status = sys::cuDriverGetVersion(&mut version).result();
        status.map_err(|error| format!("{NAME}: {:?}", error.0))?;
    }
    match version / 1000 {
        cuda if cuda < OLDEST_CUDA => Err(format!(
            "{NAME}: it is from CUDA {cuda}, before {OLDEST_CUDA}"
        )),
        cuda => Ok(cuda),
    }
}
