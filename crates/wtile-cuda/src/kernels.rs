//! The loaded kernels, each typed by its argument struct.

use std::ffi::CString;
use std::marker::PhantomData;

use cudarc::driver::{CudaStream, result, sys};
use wtile_core::Result;

use crate::Device;
use crate::arguments::*;
use crate::compile::Variant;
use crate::device::InStage;

/// Threads in a block of the kernels that give each thread one value.
pub(crate) const BLOCK_THREADS: usize = 256;

/// A kernel that takes one `Arguments`.
pub(crate) struct Kernel<Arguments> {
    name: &'static str,
    function: sys::CUfunction,
    arguments: PhantomData<Arguments>,
}

impl<Arguments> Kernel<Arguments> {
    /// Enqueues `blocks` of `threads`, each given along x and y.
    ///
    /// # Safety
    /// Every address in `arguments` must cover what the kernel reads and writes for this launch.
    pub unsafe fn launch(
        &self,
        stream: &CudaStream,
        blocks: [usize; 2],
        threads: [usize; 2],
        arguments: Arguments,
    ) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.launch_sharing(stream, blocks, (threads, 0), arguments) }
    }

    /// As [`Kernel::launch`], with more bytes of shared memory for each block than the kernel declares.
    ///
    /// # Safety
    /// As [`Kernel::launch`].
    pub unsafe fn launch_sharing(
        &self,
        stream: &CudaStream,
        blocks: [usize; 2],
        (threads, shared_bytes): ([usize; 2], usize),
        mut arguments: Arguments,
    ) -> Result<()> {
        let dimensions = |[x, y]: [usize; 2]| {
            Ok::<_, std::num::TryFromIntError>((x.try_into()?, y.try_into()?, 1))
        };
        let (blocks, threads) = (
            dimensions(blocks).in_stage(self.name)?,
            dimensions(threads).in_stage(self.name)?,
        );
        stream.context().bind_to_thread().in_stage(self.name)?;
        let parameters = &mut [(&raw mut arguments).cast()];
        // SAFETY: the struct's layout was asserted when compiling, and the caller vouches for the rest.
        unsafe {
            result::launch_kernel(
                self.function,
                blocks,
                threads,
                shared_bytes as u32,
                stream.cu_stream(),
                parameters,
            )
        }
        .in_stage(self.name)
    }

    /// Enqueues at least `count` threads along x, for each of `copies` along y.
    ///
    /// # Safety
    /// As [`Kernel::launch`].
    pub unsafe fn launch_each(
        &self,
        stream: &CudaStream,
        count: usize,
        copies: usize,
        arguments: Arguments,
    ) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe {
            self.launch(
                stream,
                [count.div_ceil(BLOCK_THREADS), copies],
                [BLOCK_THREADS, 1],
                arguments,
            )
        }
    }
}

struct Module(Device, sys::CUmodule);

impl Drop for Module {
    fn drop(&mut self) {
        if self.0.bind().is_ok() {
            // SAFETY: the module is loaded, and its owner has waited for its kernels.
            let _ = unsafe { result::module::unload(self.1) };
        }
    }
}

macro_rules! kernels {
    ($($name:ident: $arguments:ty,)*) => {
        pub(crate) struct Kernels {
            pub variant: Variant,
            $(pub $name: Kernel<$arguments>,)*
            _module: Module,
        }

        impl Kernels {
            pub fn load(device: &Device, variant: Variant) -> Result<Self> {
                let code = variant.compile(crate::cache::default_folder().as_deref())?;
                device.bind()?;
                // SAFETY: this is NVRTC's whole output; the cache checks a digest.
                let module = unsafe { result::module::load_data(code.as_ptr().cast()) };
                let module = Module(device.clone(), module.in_stage("loading the kernels")?);
                Ok(Self { variant, $($name: module.kernel(stringify!($name))?,)* _module: module })
            }
        }
    };
}

kernels! {
    gridder: GridderArguments,
    degridder: GridderArguments,
    aterm_image: ATermArguments,
    aterm_predict: ATermArguments,
    adder: AdderArguments,
    splitter: AdderArguments,
    resample: ResampleArguments,
    clear_tiles: ClearArguments,
    load_tiles: ShiftArguments,
    store_tiles: ShiftArguments,
    sum_screened: ShiftArguments,
    spread_screened: ShiftArguments,
    add_patches: ShiftArguments,
    read_patches: ShiftArguments,
    entangle: GridFftArguments,
    disentangle: GridFftArguments,
    extract_rows: GridFftArguments,
    insert_rows: GridFftArguments,
}

// SAFETY: the driver's handles may be used from any thread that has bound their context.
unsafe impl Send for Kernels {}
// SAFETY: as above; a launch does not change the handles.
unsafe impl Sync for Kernels {}

impl Module {
    fn kernel<Arguments>(&self, name: &'static str) -> Result<Kernel<Arguments>> {
        // SAFETY: the module is loaded, and outlives the kernel inside `Kernels`.
        let function =
            unsafe { result::module::get_function(self.1, CString::new(name).in_stage(name)?) };
        Ok(Kernel {
            name,
            function: function.in_stage(name)?,
            arguments: PhantomData,
        })
    }
}
