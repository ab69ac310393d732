//! Compiles the kernels with NVRTC.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::Path;

use cudarc::nvrtc::{result, sys};
use wtile_core::layout::Layout;
use wtile_core::{Error, Result};

use crate::arguments::layout_assertions;
use crate::cache;
use crate::device::InStage;

const STAGE: &str = "compiling the kernels";

/// The entries of the adder's matrices are at most about 1. Scaling them keeps their low halves
/// from underflowing.
pub(crate) const MATRIX_SCALE: f32 = 256.0;

macro_rules! sources {
    ($($name:literal),*) => {
        concat!($("#line 1 \"", $name, "\"\n", include_str!(concat!("../kernels/", $name))),*)
    };
}

const SOURCE: &str = sources!(
    "common.cuh",
    "tensor.cuh",
    "item.cuh",
    "gridder.cu",
    "degridder.cu",
    "aterm.cu",
    "adder.cu",
    "resample.cu",
    "w_shift.cu",
    "grid_fft.cu"
);

/// What the kernels are specialised for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Variant {
    /// The compute capability times ten.
    pub capability: u32,
    pub nodes: usize,
    pub cells: usize,
    /// With exactly two terms the second is small enough for half precision, and shares a pass.
    pub paired_terms: bool,
    /// Uses the multiply step of compute capability 7.5 even where a better one exists.
    pub turing_step: bool,
}

impl Variant {
    pub fn new(layout: &Layout, capability: u32, turing_step: bool) -> Self {
        Self {
            capability,
            nodes: layout.subgrid.nodes,
            cells: layout.subgrid.cells,
            paired_terms: layout.subgrid.terms == 2,
            turing_step,
        }
    }

    /// The warps that share one subgrid plane in the gridder.
    pub fn parts(&self) -> usize {
        (self.nodes / self.block()).pow(2)
    }

    /// The nodes along each axis that one warp holds in its registers.
    fn block(&self) -> usize {
        [32, 24, 16]
            .into_iter()
            .find(|block| self.nodes.is_multiple_of(*block))
            .unwrap_or(8)
    }

    /// Machine code for the device, through the cache in `cache_folder`. For a device newer than
    /// NVRTC it is PTX, which the driver finishes.
    pub fn compile(&self, cache_folder: Option<&Path>) -> Result<Vec<u8>> {
        self.compile_source(&[SOURCE, &layout_assertions()].concat(), cache_folder)
    }

    fn compile_source(&self, source: &str, cache_folder: Option<&Path>) -> Result<Vec<u8>> {
        let (version, known) = compiler()?;
        let is_known = known.contains(&(self.capability as c_int));
        let older = known
            .iter()
            .filter(|&&known| known < self.capability as c_int)
            .max();
        let options = [
            match older {
                Some(older) if !is_known => format!("--gpu-architecture=compute_{older}"),
                _ => format!("--gpu-architecture=sm_{}", self.capability),
            },
            "--std=c++17".to_owned(),
            format!("-DNODES={}", self.nodes),
            format!("-DCELLS={}", self.cells),
            format!("-DBLOCK={}", self.block()),
            format!("-DPAIRED_TERMS={}", u8::from(self.paired_terms)),
            format!("-DTURING_STEP={}", u8::from(self.turing_step)),
            format!("-DMATRIX_SCALE={MATRIX_SCALE:?}f"),
        ];
        let key = format!("{version:?}\n{options:?}\n{source}");
        cache::get_or_make(cache_folder, &key, || run_nvrtc(source, &options, is_known))
    }
}

/// NVRTC's version, and the compute capabilities that it knows.
fn compiler() -> Result<([c_int; 2], Vec<c_int>)> {
    let ([mut major, mut minor], mut count) = ([0; 2], 0);
    // SAFETY: each call writes through pointers to live values, the last to as many as it announced.
    unsafe {
        sys::nvrtcVersion(&mut major, &mut minor)
            .result()
            .in_stage(STAGE)?;
        sys::nvrtcGetNumSupportedArchs(&mut count)
            .result()
            .in_stage(STAGE)?;
        let mut known = vec![0; count as usize];
        sys::nvrtcGetSupportedArchs(known.as_mut_ptr())
            .result()
            .in_stage(STAGE)?;
        Ok(([major, minor], known))
    }
}

fn run_nvrtc(source: &str, options: &[String], machine_code: bool) -> Result<Vec<u8>> {
    let source = CString::new(source).in_stage(STAGE)?;
    let program = result::create_program(&source, Some(c"wtile.cu")).in_stage(STAGE)?;
    // SAFETY: the program lives until the end of this block, and each buffer has the announced size.
    unsafe {
        let output = || {
            if result::compile_program(program, options).is_err() {
                let log = result::get_program_log(program).in_stage(STAGE)?;
                let message = CStr::from_ptr(log.as_ptr()).to_string_lossy().into_owned();
                return Err(Error::Device {
                    stage: STAGE,
                    message,
                });
            }
            if !machine_code {
                return Ok(bytemuck::cast_vec(
                    result::get_ptx(program).in_stage(STAGE)?,
                ));
            }
            let mut size = 0;
            sys::nvrtcGetCUBINSize(program, &mut size)
                .result()
                .in_stage(STAGE)?;
            let mut code = vec![0u8; size];
            sys::nvrtcGetCUBIN(program, code.as_mut_ptr().cast::<c_char>())
                .result()
                .in_stage(STAGE)?;
            Ok(code)
        };
        let output = output();
        result::destroy_program(program).in_stage(STAGE)?;
        output
    }
}

#[cfg(test)]
mod tests {
    use rayon::prelude::*;
    use wtile_core::geometry::ImageGeometry;
    use wtile_core::layout::{NODE_COUNTS, SubgridCosts};
    use wtile_core::polarization::{Correlation, Mixing, Polarization};

    use super::*;

    fn variant(nodes: usize, capability: u32) -> Variant {
        let mixing = Mixing::new(&[Correlation::StokesI], &[Polarization::I], None).unwrap();
        let layout = Layout::new(
            ImageGeometry::new(512, 512, 1e-5),
            1e-5,
            mixing,
            SubgridCosts {
                least_nodes: nodes,
                ..crate::SUBGRID_COSTS
            },
            0,
        )
        .unwrap();
        Variant::new(&layout, capability, false)
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn nvrtc_compiles_every_variant() {
        let mut variants = Vec::new();
        for nodes in NODE_COUNTS {
            let base = variant(nodes, 90);
            variants.push(Variant {
                turing_step: true,
                ..base
            });
            for (capability, paired_terms) in [75, 80, 90]
                .into_iter()
                .flat_map(|c| [(c, false), (c, true)])
            {
                variants.push(Variant {
                    capability,
                    paired_terms,
                    ..base
                });
            }
        }
        variants.par_iter().for_each(|variant| {
            let code = variant
                .compile(None)
                .unwrap_or_else(|error| panic!("{variant:?}: {error}"));
            assert!(code.starts_with(b"\x7fELF"));
        });
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn nvrtc_gives_ptx_for_a_device_newer_than_itself() {
        let ptx = variant(16, 990).compile(None).unwrap();
        assert!(String::from_utf8(ptx).unwrap().contains(".entry gridder"));
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn nvrtc_refuses_arguments_that_disagree_with_the_host() {
        let swapped = SOURCE.replace(
            "u32 channels;\n    u32 lanes;",
            "u32 lanes;\n    u32 channels;",
        );
        let error = variant(16, 90)
            .compile_source(&(swapped + &layout_assertions()), None)
            .unwrap_err();
        assert!(
            error.to_string().contains("ResampleArguments::channels"),
            "{error}"
        );
    }
}
