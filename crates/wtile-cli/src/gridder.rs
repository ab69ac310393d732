//! What `image` and `predict` share: the gridder's options, and the division of memory.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use wtile::aterm::AverageBeam;
use wtile::{
    Backend, Correlation, DryRun, ImageGeometry, MemoryKind, Plan, Polarization, Settings, Workload,
};
use wtile_io::fits::SkyGrid;

use crate::allotment::{Allotment, AllotmentArgs};
use crate::aterms::Screens;
use crate::bands::Band;
use crate::ranks::Ranks;
use crate::selection::Observation;
use crate::stream::{Batch, MAX_CHUNK_SAMPLES};
use crate::summary::Summary;
use crate::units::{self, ARCSECOND, show_bytes};

/// Of the memory beside the images, a quarter is set aside for chunks, up to this much. They also
/// get whatever the gridder leaves.
const CHUNK_RESERVE: u64 = 1 << 30;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Gridder")]
pub struct GridderArgs {
    /// auto, cpu, cuda or hybrid
    #[arg(long, default_value = "auto")]
    backend: Backend,
    /// The relative error allowed, from 1e-5 to 1e-2
    #[arg(long, default_value_t = Settings::default().epsilon, value_name = "E")]
    epsilon: f64,
    /// A file that lists the A-term screens to correct for
    #[arg(long, value_name = "FILE")]
    pub aterm_config: Option<PathBuf>,
    /// The width of the A-terms' kernel in uv cells [default: measured]
    #[arg(long, value_name = "CELLS", requires = "aterm_config", value_parser = units::positive_number)]
    aterm_kernel_size: Option<f64>,
    #[command(flatten)]
    allotment: AllotmentArgs,
    /// Print the plan and its memory, and grid nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print the summary as JSON
    #[arg(long)]
    pub json: bool,
}

pub fn geometry(grid: &SkyGrid) -> ImageGeometry {
    ImageGeometry {
        width: grid.width,
        height: grid.height,
        pixel_size: grid.pixel,
        shift: grid.shift,
    }
}

/// Makes the plans of a run, within its memory.
pub struct Gridder<'a> {
    args: &'a GridderArgs,
    observation: &'a Observation,
    grid: SkyGrid,
    allotment: Allotment,
    /// What the command holds besides the plan and the chunks.
    held: u64,
}

/// A plan for one band.
pub struct Planned {
    pub plan: Plan,
    pub workload: Workload,
    /// The host memory that is left for chunks.
    pub spare: u64,
    dry_run: DryRun,
    settings: Settings,
}

impl GridderArgs {
    pub fn screens(&self, observation: &Observation) -> Result<Option<Screens>> {
        self.aterm_config
            .as_ref()
            .map(|config| Screens::open(config, observation))
            .transpose()
    }

    pub fn allot(&self, world: &Ranks) -> Result<Allotment> {
        self.allotment.allot(world, self.backend)
    }
}

impl<'a> Gridder<'a> {
    /// `image_bytes` is what the command's own images and weights take.
    pub fn new(
        args: &'a GridderArgs,
        observation: &'a Observation,
        grid: SkyGrid,
        allotment: Allotment,
        image_bytes: u64,
    ) -> Result<Self> {
        Ok(Self {
            args,
            observation,
            grid,
            allotment,
            held: allotment.hold(image_bytes)?,
        })
    }

    fn beside_images(&self) -> u64 {
        self.allotment.host_memory - self.held
    }

    fn chunk_reserve(&self) -> u64 {
        (self.beside_images() / 4).min(CHUNK_RESERVE)
    }

    /// A plan for chunks of `polarizations`, or of correlations if the screens need those. The
    /// `previous` plan is used again if it can be, which saves a GPU its start-up.
    pub fn plan(
        &self,
        previous: Option<Planned>,
        band: &Band,
        polarizations: &[Polarization],
        screens: Option<&Screens>,
    ) -> Result<Planned> {
        let settings = self.settings(band, polarizations, screens);
        let serves = |Planned {
                          settings: earlier, ..
                      }: &Planned| {
            earlier.aterms.is_none()
                && settings.aterms.is_none()
                && earlier.polarizations == settings.polarizations
        };
        let plan = match previous.filter(serves) {
            Some(previous) => previous.plan,
            None => {
                Plan::new(geometry(&self.grid), &settings).map_err(|error| self.explain(error))?
            }
        };
        let mut workload = self.workload(band);
        let dry_run = plan.dry_run(&workload).or_else(|_| {
            // The reach counts flagged rows, whose uvw may be nonsense. The gridder itself refuses
            // any row in use that lies too far.
            workload.reach = None;
            plan.dry_run(&workload)
        });
        let dry_run = dry_run.map_err(|error| self.explain(error))?;
        let spare = self.beside_images().saturating_sub(dry_run.memory.host);
        Ok(Planned {
            plan,
            workload,
            spare,
            dry_run,
            settings,
        })
    }

    fn settings(
        &self,
        band: &Band,
        polarizations: &[Polarization],
        screens: Option<&Screens>,
    ) -> Settings {
        let mut settings = Settings {
            epsilon: self.args.epsilon,
            backend: self.args.backend,
            // The gridder treats all planes alike, so whatever they are they pass for Stokes I.
            correlations: vec![Correlation::StokesI; polarizations.len()],
            polarizations: vec![Polarization::I; polarizations.len()],
            device: self.allotment.device,
            device_memory: self.allotment.device_memory,
            host_memory: Some(self.beside_images() - self.chunk_reserve()),
            ..Settings::default()
        };
        if let Some(screens) = screens {
            let mut aterms = screens.settings(band.frequencies(self.observation));
            aterms.support = self
                .args
                .aterm_kernel_size
                .map(|cells| cells.ceil() as usize);
            settings.aterms = Some(aterms);
            if let Some(correlations) = &screens.correlations {
                (settings.correlations, settings.polarizations) =
                    (correlations.clone(), polarizations.to_vec());
            }
        }
        settings
    }

    /// An empty average beam, if the plan has A-terms.
    pub fn average_beam(&self, planned: &Planned) -> Result<Option<AverageBeam>> {
        let settings = &planned.settings;
        Ok(settings
            .aterms
            .as_ref()
            .map(|_| AverageBeam::new(geometry(&self.grid), settings))
            .transpose()?)
    }

    fn workload(&self, band: &Band) -> Workload {
        let shapes = band.spans(self.observation).map(|(selected, span)| {
            let channels = span.channels.len();
            [
                selected.survey.windows[&span.window]
                    .rows
                    .min(MAX_CHUNK_SAMPLES / channels as u64 + 1) as usize,
                channels,
            ]
        });
        let [rows, channels] = shapes.fold([0, 0], |most, shape| {
            [most[0].max(shape[0]), most[1].max(shape[1])]
        });
        Workload {
            rows: Some(rows),
            channels: Some(channels),
            reach: Some(band.reach(self.observation)),
            single_call: false,
        }
    }

    /// Words a shortage of memory in terms of the command's options.
    fn explain(&self, error: wtile::Error) -> anyhow::Error {
        match error {
            wtile::Error::OutOfMemory {
                kind: MemoryKind::Host,
                ..
            } => {
                anyhow!(
                    "the gridder's share of a --host-memory of {} is too small: {error}",
                    self.allotment.host_limit()
                )
            }
            error => error.into(),
        }
    }

    /// Names the set of a batch that the gridder refused, and the row by its number there.
    pub fn locate<T>(&self, batch: &Batch, outcome: wtile::Result<T>) -> Result<T> {
        let renumbered = outcome.map_err(|mut error| {
            if let wtile::Error::OutOfReach { row, .. } = &mut error {
                *row = batch.rows[*row] as usize;
            }
            error
        });
        renumbered.with_context(|| {
            self.observation.sets[batch.set]
                .set
                .path
                .display()
                .to_string()
        })
    }

    /// Records what a plan runs on. In a dry run it also adds the plan, with `chunk_bytes` of chunks.
    pub fn describe(&self, planned: &Planned, chunk_bytes: u64, summary: &mut Summary) {
        summary.backend = planned.plan.backend().name().into();
        summary.backend_note = planned.plan.backend_note().to_owned();
        summary.size = [self.grid.width, self.grid.height];
        summary.scale_arcsec = self.grid.pixel[0] / ARCSECOND;
        if self.args.dry_run {
            let gridder = planned.dry_run.memory.host;
            let [total, budget, gridder, chunks, held] = [
                gridder + chunk_bytes + self.held,
                self.allotment.host_memory,
                gridder,
                chunk_bytes,
                self.held,
            ]
            .map(show_bytes);
            let plan = format!(
                "{}\nin all    {total} of {budget} host memory: {gridder} gridder, {chunks} chunks, {held} images and the rest",
                planned.dry_run
            );
            summary.plan = Some(
                summary
                    .plan
                    .take()
                    .map_or(plan.clone(), |earlier| format!("{earlier}\n\n{plan}")),
            );
        }
    }
}
