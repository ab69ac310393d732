//! Chooses the backend, and builds the pipeline on it.

use std::sync::Arc;

use wtile_core::aterm::layout_for;
use wtile_core::backend::Backend as Stages;
use wtile_core::layout::Layout;
use wtile_core::pipeline::{Options, Pipeline};
use wtile_cpu::CpuBackend;

use crate::host::free_host_memory;
use crate::{Backend, Error, ImageGeometry, MemoryKind, Mixing, Result, Settings};

/// The share of the free host memory that is used by default.
const HOST_SHARE: f64 = 0.8;

/// A pipeline, and where it runs.
pub(crate) struct Choice {
    pub pipeline: Pipeline,
    pub backend: Backend,
    /// The GPU's name, or why `auto` passed it over.
    pub note: String,
    /// Present while `auto` is on the GPU.
    pub fallback: Option<Request>,
}

impl Choice {
    /// Does `work`, and does it again on the CPU if `auto`'s GPU fails before its first run.
    pub fn attempt<T>(&mut self, mut work: impl FnMut(&mut Pipeline) -> Result<T>) -> Result<T> {
        match (work(&mut self.pipeline), &self.fallback) {
            (Err(error), Some(request)) if !self.pipeline.has_worked() => {
                *self = request.after(error)?;
                work(&mut self.pipeline)
            }
            (outcome, _) => outcome,
        }
    }

    /// Whether [`Choice::attempt`] could still move it to the CPU.
    pub fn may_fall_back(&self) -> bool {
        self.fallback.is_some() && !self.pipeline.has_worked()
    }
}

pub(crate) fn choose(geometry: ImageGeometry, settings: &Settings) -> Result<Choice> {
    let request = Request::new(geometry, settings)?;
    match settings.backend {
        Backend::Cpu => request.on_cpu(String::new()),
        Backend::Cuda | Backend::Hybrid => request.on_gpu(),
        Backend::Auto => match request.on_gpu() {
            Ok(choice) => Ok(Choice {
                fallback: Some(request),
                ..choice
            }),
            // What is too much for the host's buffers beside a GPU may still suit the CPU.
            Err(reason @ Error::OutOfMemory { .. }) => request.on_cpu(reason.to_string()),
            Err(error) => request.after(error),
        },
    }
}

pub(crate) struct Request {
    geometry: ImageGeometry,
    mixing: Mixing,
    settings: Settings,
}

impl Request {
    fn new(geometry: ImageGeometry, settings: &Settings) -> Result<Self> {
        // Checked before a device is opened, which takes a while.
        geometry.check()?;
        Ok(Self {
            geometry,
            mixing: Mixing::new(
                &settings.correlations,
                &settings.polarizations,
                settings.aterms.as_ref().map(|aterms| aterms.source.kind()),
            )?,
            settings: settings.clone(),
        })
    }

    /// The CPU, if the GPU is to blame for `error`.
    pub fn after(&self, error: Error) -> Result<Choice> {
        match error {
            Error::Unavailable { .. }
            | Error::Device { .. }
            | Error::Allocation(_)
            | Error::OutOfMemory {
                kind: MemoryKind::Device,
                ..
            } => self.on_cpu(error.to_string()),
            _ => Err(error),
        }
    }

    fn on_cpu(&self, note: String) -> Result<Choice> {
        let backend = CpuBackend::new(self.settings.instruction_set.level());
        Ok(Choice {
            pipeline: self.pipeline(self.layout(&backend)?, backend),
            backend: Backend::Cpu,
            note,
            fallback: None,
        })
    }

    fn layout(&self, backend: &impl Stages) -> Result<Arc<Layout>> {
        let costs = backend.preferences().subgrids;
        let with_support = |support| {
            Layout::new(
                self.geometry,
                self.settings.epsilon,
                self.mixing.clone(),
                costs,
                support,
            )
        };
        let layout = match &self.settings.aterms {
            Some(aterms) => layout_for(aterms, self.settings.progress.as_ref(), with_support),
            None => with_support(0),
        };
        layout.map(Arc::new)
    }

    fn pipeline(&self, layout: Arc<Layout>, backend: impl Stages + 'static) -> Pipeline {
        let settings = &self.settings;
        let options = Options {
            aterms: settings.aterms.clone().map(Arc::new),
            device_budget: settings.device_memory,
            host_budget: settings
                .host_memory
                .unwrap_or_else(|| (free_host_memory() as f64 * HOST_SHARE) as u64),
            normalize: settings.normalize,
            keep_autocorrelations: settings.keep_autocorrelations,
            level: settings.instruction_set.level(),
            progress: settings.progress.clone(),
        };
        Pipeline::new(layout, Box::new(backend), options)
    }

    #[cfg(not(feature = "cuda"))]
    fn on_gpu(&self) -> Result<Choice> {
        Err(lacking_feature("cuda"))
    }

    #[cfg(feature = "cuda")]
    fn on_gpu(&self) -> Result<Choice> {
        use wtile_cuda::{CudaBackend, Device};

        let (wanted, has_hybrid) = (self.settings.backend, cfg!(feature = "hybrid"));
        if wanted == Backend::Hybrid && !has_hybrid {
            return Err(lacking_feature("hybrid"));
        }
        let device = Device::open(self.settings.device)?;
        let layout = self.layout(&CudaBackend::new(device.clone())?)?;
        let choice = |backend: Backend| {
            let mut stages = CudaBackend::new(device.clone())?;
            if wanted == Backend::Auto {
                stages.try_out(&layout)?;
            }
            if backend == Backend::Hybrid {
                stages = stages.with_host_grid(Box::new(wtile_cpu::CpuGrid::new(
                    self.settings.instruction_set.level(),
                )));
            }
            Ok::<_, Error>(Choice {
                pipeline: self.pipeline(layout.clone(), stages),
                backend,
                note: device.info().name.clone(),
                fallback: None,
            })
        };
        if wanted != Backend::Auto {
            return choice(wanted);
        }
        let workload = crate::Workload::default();
        let mut chosen = choice(Backend::Cuda)?;
        if has_hybrid && !chosen.pipeline.fits_with_room(&workload)? {
            chosen = choice(Backend::Hybrid)?;
            chosen.note += ", which has no room for the grid";
        }
        chosen.pipeline.dry_run(&workload)?;
        Ok(chosen)
    }
}

fn lacking_feature(feature: &'static str) -> Error {
    Error::Unavailable {
        backend: feature,
        reason: format!("wtile was built without the Cargo feature `{feature}`"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Bytes, Workload};

    /// What `auto` gives where there is a GPU, with the CPU standing in for it.
    fn as_if_on_gpu() -> Choice {
        let request = Request::new(ImageGeometry::new(32, 32, 1e-4), &Settings::default()).unwrap();
        let choice = request.on_cpu("a GPU".into()).unwrap();
        Choice {
            backend: Backend::Cuda,
            fallback: Some(request),
            ..choice
        }
    }

    fn fail_once(choice: &mut Choice, error: Error) -> Result<()> {
        let mut error = Some(error);
        choice.attempt(|pipeline| match error.take() {
            Some(error) => Err(error),
            None => pipeline.allocate(&Workload::default()),
        })
    }

    fn device_error() -> Error {
        Error::Device {
            stage: "allocating pinned memory",
            message: "none is left".into(),
        }
    }

    #[test]
    fn the_cpu_takes_over_from_a_gpu_that_fails_before_any_work() {
        for error in [device_error(), Error::Allocation(Bytes(1 << 30))] {
            let (mut choice, reason) = (as_if_on_gpu(), error.to_string());
            fail_once(&mut choice, error).unwrap();
            assert_eq!((choice.backend, choice.note), (Backend::Cpu, reason));
        }
    }

    #[test]
    fn other_failures_are_errors() {
        let (mut started, mut named) = (as_if_on_gpu(), as_if_on_gpu());
        started
            .pipeline
            .start_imaging(&Workload::default())
            .unwrap();
        named.fallback = None;
        for (mut choice, error) in [
            (started, device_error()),
            (named, device_error()),
            (as_if_on_gpu(), Error::Cancelled),
        ] {
            assert!(fail_once(&mut choice, error).is_err());
            assert_eq!(choice.backend, Backend::Cuda);
        }
    }
}
