//! What the caller asks of a plan.

use std::fmt;

use wtile_core::aterm::ATermSettings;
use wtile_core::polarization::{Correlation, Polarization};
use wtile_core::report::ProgressCallback;
use wtile_core::simd::InstructionSet;

/// Where the work runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Backend {
    /// The GPU if there is one, with the grid on the host if it does not fit there; else the CPU,
    /// which also takes over if the GPU fails before the first run has begun.
    #[default]
    Auto,
    /// The CPU alone.
    Cpu,
    /// The GPU, grid and all. It needs the Cargo feature `cuda`.
    Cuda,
    /// Subgrids and W-tiles on the GPU; the grid and its FFT on the host. It needs the Cargo feature
    /// `hybrid`.
    Hybrid,
}

impl Backend {
    /// Its name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Cpu => "cpu",
            Self::Cuda => "cuda",
            Self::Hybrid => "hybrid",
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(self.name())
    }
}

impl std::str::FromStr for Backend {
    type Err = crate::Error;

    fn from_str(name: &str) -> crate::Result<Self> {
        let all = [Self::Auto, Self::Cpu, Self::Cuda, Self::Hybrid];
        let found = all
            .into_iter()
            .find(|backend| backend.name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| crate::Error::invalid("the backend", name, "auto, cpu, cuda or hybrid"))
    }
}

/// Everything about a plan but its image. Set the fields that matter and default the rest:
///
/// ```
/// use wtile::{Correlation, Polarization, Settings};
///
/// let settings = Settings {
///     epsilon: 1e-3,
///     correlations: Correlation::LINEAR.to_vec(),
///     polarizations: Polarization::IQUV.to_vec(),
///     ..Settings::default()
/// };
/// ```
#[derive(Clone)]
pub struct Settings {
    /// The relative L2 error allowed, from 1e-5 to 1e-2. The default is 1e-4.
    pub epsilon: f64,
    /// Where the work runs.
    pub backend: Backend,
    /// What lies along the data's last axis. The default is Stokes I alone.
    pub correlations: Vec<Correlation>,
    /// The image's planes. The default is Stokes I alone.
    pub polarizations: Vec<Polarization>,
    /// The antennas' direction-dependent gains. The default is none.
    pub aterms: Option<ATermSettings>,
    /// Whether each plane of an image is divided by the sum of its weights, so that a source of 1 Jy
    /// reads 1. The default is true.
    pub normalize: bool,
    /// Whether autocorrelations are imaged: rows whose antennas are equal or, if no antennas are
    /// given, whose uvw is zero. By default they are skipped and counted. They are always predicted.
    pub keep_autocorrelations: bool,
    /// The number of the GPU. The default is 0.
    pub device: usize,
    /// The most bytes to use on the GPU. The default, and the limit, is 90% of what is free.
    pub device_memory: Option<u64>,
    /// The most bytes to use on the host, besides the caller's own arrays. The default is 80% of what
    /// is free, within the process's control group.
    pub host_memory: Option<u64>,
    /// Threads for the plan's own pool. By default it works in the rayon pool that calls it.
    pub threads: Option<usize>,
    /// The widest vector instructions to use. The default is the best that the processor has.
    pub instruction_set: InstructionSet,
    /// Called while the A-terms' support is measured, after each chunk of rows and before each
    /// plane's FFT. It can cancel.
    pub progress: Option<ProgressCallback>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            epsilon: 1e-4,
            backend: Backend::Auto,
            correlations: vec![Correlation::StokesI],
            polarizations: vec![Polarization::I],
            aterms: None,
            normalize: true,
            keep_autocorrelations: false,
            device: 0,
            device_memory: None,
            host_memory: None,
            threads: None,
            instruction_set: InstructionSet::Best,
            progress: None,
        }
    }
}
