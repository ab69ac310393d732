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
use crate::progress;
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
    pub observation: &'a Observation,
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
    /// What a dry run calls the planes.
    pub planes: Vec<Polarization>,
    dry_run: DryRun,
    settings: Settings,
}

impl GridderArgs {
    pub fn screens(
        &self,
        observation: &Observation,
        grid: &SkyGrid,
        world: &Ranks,
        notes: &mut Vec<String>,
    ) -> Result<Option<Screens>> {
        self.aterm_config
            .as_ref()
            .map(|config| Screens::open(config, observation, grid, world, notes))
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

    pub fn is_dry_run(&self) -> bool {
        self.args.dry_run
    }

    /// The maker of plans for any of these bands.
    pub fn planner(&'a self, bands: &[Band], screens: Option<&'a Screens>) -> Planner<'a> {
        Planner {
            gridder: self,
            screens,
            workload: self.workload(bands),
            current: None,
        }
    }

    fn settings(
        &self,
        band: &Band,
        polarizations: &[Polarization],
        screens: Option<&Screens>,
        chunk_bytes: u64,
    ) -> Result<Settings> {
        let mut settings = Settings {
            epsilon: self.args.epsilon,
            backend: self.args.backend,
            // The gridder treats all planes alike, so whatever they are they pass for Stokes I.
            correlations: vec![Correlation::StokesI; polarizations.len()],
            polarizations: vec![Polarization::I; polarizations.len()],
            // The reader has left them out.
            keep_autocorrelations: true,
            device: self.allotment.device,
            device_memory: self.allotment.device_memory,
            host_memory: Some(self.beside_images() - self.chunk_reserve().max(chunk_bytes)),
            ..Settings::default()
        };
        if let Some(screens) = screens {
            let mut aterms = screens.settings(band.frequencies(self.observation))?;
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
        Ok(settings)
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

    /// One for all the bands, so that the gridder allocates once.
    fn workload(&self, bands: &[Band]) -> Workload {
        let (mut rows, mut channels, mut reach) = (0, 0, [0f64; 3]);
        for band in bands {
            for (selected, span) in band.spans(self.observation) {
                let in_chunk = MAX_CHUNK_SAMPLES / span.channels.len() as u64 + 1;
                rows = rows.max(selected.survey.windows[&span.window].rows.min(in_chunk));
                channels = channels.max(span.channels.len());
            }
            let its = band.reach(self.observation);
            reach = std::array::from_fn(|axis| reach[axis].max(its[axis]));
        }
        Workload {
            rows: Some(rows as usize),
            channels: Some(channels),
            reach: Some(reach),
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
                *row = batch.rows.numbers[*row] as usize;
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
                planned.dry_run.clone().with_plane_names(&planned.planes)
            );
            match &mut summary.plan {
                Some(earlier) => earlier.extend(["\n\n", &plan]),
                None => summary.plan = Some(plan),
            }
        }
    }
}

/// Makes one plan after another, and keeps each for as long as it serves.
pub struct Planner<'a> {
    gridder: &'a Gridder<'a>,
    screens: Option<&'a Screens>,
    workload: Workload,
    current: Option<Planned>,
}

impl Planner<'_> {
    /// A plan for chunks of `polarizations`, or of correlations if the screens need those. Chunks
    /// of `chunk_bytes` are held beside it.
    pub fn plan(
        &mut self,
        band: &Band,
        polarizations: &[Polarization],
        chunk_bytes: u64,
    ) -> Result<&mut Planned> {
        let settings = (self.gridder).settings(band, polarizations, self.screens, chunk_bytes)?;
        let planned = self.plan_with(settings)?;
        planned.planes = polarizations.to_vec();
        Ok(planned)
    }

    /// A plan for one plane and no A-terms.
    pub fn plain_plan(&mut self, band: &Band, chunk_bytes: u64) -> Result<&mut Planned> {
        let settings = (self.gridder).settings(band, &[Polarization::I], None, chunk_bytes)?;
        self.plan_with(settings)
    }

    fn plan_with(&mut self, settings: Settings) -> Result<&mut Planned> {
        let slots =
            |settings: &Settings| settings.aterms.as_ref().map(|its| its.frequencies.clone());
        let serves = |earlier: &Planned| {
            earlier.settings.polarizations == settings.polarizations
                && slots(&earlier.settings) == slots(&settings)
        };
        // The old plan goes first, so that both are never held.
        let planned = match self.current.take().filter(serves) {
            Some(planned) => planned,
            None => self.make(settings)?,
        };
        Ok(self.current.insert(planned))
    }

    fn make(&self, mut settings: Settings) -> Result<Planned> {
        let (gridder, mut workload) = (self.gridder, self.workload);
        let explain = |error| gridder.explain(error);
        settings.progress = settings.aterms.as_ref().map(|_| progress::measuring());
        let mut plan = Plan::new(geometry(&gridder.grid), &settings).map_err(explain)?;
        let dry_run = plan.dry_run(&workload).or_else(|_| {
            // The reach counts flagged rows, whose uvw may be nonsense. The gridder itself refuses
            // any row in use that lies too far.
            workload.reach = None;
            plan.dry_run(&workload)
        });
        let mut dry_run = dry_run.map_err(explain)?;
        if !gridder.is_dry_run() {
            plan.settle_backend(&workload).map_err(explain)?;
            if plan.backend() == Backend::Cpu {
                dry_run = plan.dry_run(&workload).map_err(explain)?;
            }
        }
        Ok(Planned {
            plan,
            workload,
            spare: gridder.beside_images().saturating_sub(dry_run.memory.host),
            planes: settings.polarizations.clone(),
            dry_run,
            settings,
        })
    }
}
