//! Chooses the backend, and builds the pipeline on it.

use std::sync::Arc;

use wtile_core::aterm::layout_for;
use wtile_core::backend::Backend as Stages;
use wtile_core::layout::Layout;
use wtile_core::pipeline::{Options, Pipeline};
use wtile_cpu::CpuBackend;

use crate::host::free_host_memory;
use crate::{Backend, Error, ImageGeometry, Mixing, Result, Settings};

/// The share of the free host memory that is used by default.
const HOST_SHARE: f64 = 0.8;

/// A pipeline, and where it runs.
pub(crate) struct Choice {
    pub pipeline: Pipeline,
    pub backend: Backend,
    /// The GPU's name, or why `auto` passed it over.
    pub note: String,
}

pub(crate) fn choose(geometry: ImageGeometry, settings: &Settings) -> Result<Choice> {
    // Checked before a device is opened, which takes a while.
    geometry.check()?;
    let request = Request {
        geometry,
        mixing: Mixing::new(
            &settings.correlations,
            &settings.polarizations,
            settings.aterms.as_ref().map(|aterms| aterms.source.kind()),
        )?,
        settings,
    };
    let note = match settings.backend {
        Backend::Cpu => String::new(),
        Backend::Cuda | Backend::Hybrid => return request.on_gpu(),
        Backend::Auto => match request.on_gpu() {
            Err(reason @ (Error::Unavailable { .. } | Error::OutOfMemory { .. })) => {
                reason.to_string()
            }
            outcome => return outcome,
        },
    };
    let backend = CpuBackend::new(settings.instruction_set.level());
    let layout = request.layout(&backend)?;
    Ok(Choice {
        pipeline: request.pipeline(layout, backend),
        backend: Backend::Cpu,
        note,
    })
}

struct Request<'a> {
    geometry: ImageGeometry,
    mixing: Mixing,
    settings: &'a Settings,
}

impl Request<'_> {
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
        let settings = self.settings;
        let options = Options {
            aterms: settings.aterms.clone().map(Arc::new),
            device_budget: settings.device_memory,
            host_budget: settings
                .host_memory
                .unwrap_or_else(|| (free_host_memory() as f64 * HOST_SHARE) as u64),
            normalize: settings.normalize,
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
            if backend == Backend::Hybrid {
                stages = stages.with_host_grid(Box::new(wtile_cpu::CpuGrid::new(
                    self.settings.instruction_set.level(),
                )));
            }
            Ok::<_, Error>(Choice {
                pipeline: self.pipeline(layout.clone(), stages),
                backend,
                note: device.info().name.clone(),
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
