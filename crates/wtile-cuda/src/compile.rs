//! Compiles the kernels with NVRTC.

use std::ffi::{CString, c_int};
use std::path::Path;
use std::ptr::{null, null_mut};

use wtile_core::layout::Layout;
use wtile_core::{Error, Result};

use crate::arguments::layout_assertions;
use crate::cache;
use crate::device::{InStage, unavailable};
use crate::libraries::{Loaded, nvrtc};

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
    let (nvrtc, mut count) = (nvrtc().map_err(unavailable)?, 0);
    // SAFETY: each call writes through a pointer to live values, the last to as many as it announced.
    unsafe {
        (nvrtc.functions.nvrtcGetNumSupportedArchs)(&mut count)
            .result()
            .in_stage(STAGE)?;
        let mut known = vec![0; count as usize];
        (nvrtc.functions.nvrtcGetSupportedArchs)(known.as_mut_ptr())
            .result()
            .in_stage(STAGE)?;
        Ok((nvrtc.version, known))
    }
}

fn run_nvrtc(source: &str, options: &[String], machine_code: bool) -> Result<Vec<u8>> {
    let Loaded {
        functions: nvrtc,
        version: [major, minor],
    } = nvrtc().map_err(unavailable)?;
    let source = CString::new(source).in_stage(STAGE)?;
    let options = options
        .iter()
        .map(|option| CString::new(&option[..]).in_stage(STAGE));
    let options = options.collect::<Result<Vec<_>>>()?;
    let options = Vec::from_iter(options.iter().map(|option| option.as_ptr()));
    let (mut program, name) = (null_mut(), c"wtile.cu".as_ptr());
    // SAFETY: the program lives until the end of this block, and each buffer has the announced size.
    unsafe {
        (nvrtc.nvrtcCreateProgram)(&mut program, source.as_ptr(), name, 0, null(), null())
            .result()
            .in_stage(STAGE)?;
        let compiled =
            (nvrtc.nvrtcCompileProgram)(program, options.len() as c_int, options.as_ptr()).result();
        let (measure, copy) = match (&compiled, machine_code) {
            (Err(_), _) => (nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog),
            (Ok(()), false) => (nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX),
            (Ok(()), true) => (nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN),
        };
        let mut size = 0;
        let output = measure(program, &mut size).result().and_then(|()| {
            let mut bytes = vec![0u8; size];
            copy(program, bytes.as_mut_ptr().cast())
                .result()
                .map(|()| bytes)
        });
        (nvrtc.nvrtcDestroyProgram)(&mut program)
            .result()
            .in_stage(STAGE)?;
        let output = output.in_stage(STAGE)?;
        let Err(status) = compiled else {
            return Ok(output);
        };
        let log = String::from_utf8_lossy(&output);
        Err(Error::Device {
            stage: STAGE,
            message: format!(
                "NVRTC {major}.{minor} gave {status}: {}",
                log.trim_end_matches(['\0', '\n'])
            ),
        })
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
        let (version, known) = compiler().unwrap();
        let mut capabilities = vec![75, 80, 86, 90];
        capabilities.extend(
            [100, 120]
                .into_iter()
                .filter(|&newer| known.contains(&(newer as c_int))),
        );
        println!("NVRTC {version:?} compiles for {capabilities:?}");
        let mut variants = Vec::new();
        for nodes in NODE_COUNTS {
            let base = variant(nodes, 90);
            variants.push(Variant {
                turing_step: true,
                ..base
            });
            for (capability, paired_terms) in
                capabilities.iter().flat_map(|&c| [(c, false), (c, true)])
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
