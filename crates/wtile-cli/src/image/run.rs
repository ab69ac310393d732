//! The order of a job's work: which bands are read together, and which passes each one takes.

use std::sync::Mutex;

use anyhow::Result;
use rayon::ThreadPoolBuilder;
use wtile::Polarization;
use wtile::weighting::{Density, ImagingWeights};

use super::passes::{Job, Place, apply, deposit};
use super::products::Images;
use super::psf::Joint;
use crate::bands::Band;
use crate::gridder::{Planned, Planner};
use crate::ranks::Ranks;
use crate::stream::{Group, Source};
use crate::summary::{Summary, timed};
use crate::system::joined;

/// With at most this many channels in a row, placing the rows costs more than gridding them. Then
/// the PSF is gridded as one more plane of the image.
const FEW_CHANNELS: usize = 8;
/// In larger images the grid's own cost counts for more, and its memory is better saved.
const MAX_JOINT_PIXELS: usize = 1 << 24;
/// Room for the copies of the samples and of the PSF that this takes.
const JOINT_BYTES: u64 = 160 << 20;
/// With fewer bands, threads that each weigh their own would wait for the last.
const BANDS_PER_THREAD: usize = 2;
/// The gridder takes at most this many planes.
const MAX_PLANES: usize = 4;

impl Job<'_> {
    /// Images each band of the team. Its leader hands the band's index and images to `deliver`.
    pub fn image_bands(
        &self,
        bands: &[Band],
        summary: &mut Summary,
        mut deliver: impl FnMut(usize, Images) -> Result<()>,
    ) -> Result<()> {
        let (observation, team) = (self.request.observation, &self.team.ranks);
        let shares_weights = self.args.weighting.mf_weighting && bands.len() > 1;
        let own = &bands[self.team.items.clone()];
        let shares = Vec::from_iter(own.iter().map(|band| band.share(observation, team)));
        let mut run = Run {
            job: self,
            planner: self.gridder.planner(own, self.screens),
            planes: self.request.polarizations.to_vec(),
            joint: None,
            summary,
        };
        run.join_psf_if_it_pays(own);

        let (mut shared, mut kept) = (None, None);
        if shares_weights && !self.gridder.is_dry_run() {
            let (mut density, mut first) = (self.density()?, 0);
            while first < own.len() && self.weighting.needs_density() {
                let mut source = run.source(&own[first], &shares[first..], true)?;
                for index in 0..source.group.len() {
                    run.add_weights(&mut density, (&mut source, index))?;
                }
                first += source.group.len();
                match source.group.len() == own.len() {
                    true => kept = Some(source),
                    false => run.account(&source, 0),
                }
            }
            shared = Some(run.finish_weights(density, self.world));
        }

        let (mut first, earlier_reads) = (0, run.summary.reads);
        while first < own.len() {
            let mut source = match kept.take() {
                Some(source) => source,
                None => run.source(&own[first], &shares[first..], false)?,
            };
            let weights = match &shared {
                Some(shared) => Weights::Shared(shared),
                None if run.weigh_side_by_side(&mut source)? => Weights::Applied,
                None => Weights::OfTheBand,
            };
            for index in 0..source.group.len() {
                let place = (&mut source, index);
                let Some(mut images) = run.image(&own[first + index], place, weights)? else {
                    continue;
                };
                images.join(team)?;
                if team.leads() {
                    deliver(self.team.items.start + first + index, images)?;
                }
            }
            first += source.group.len();
            run.account(&source, earlier_reads);
        }
        Ok(())
    }

    fn density(&self) -> Result<Density> {
        let size = [self.grid.width, self.grid.height];
        Ok(Density::new(self.weighting, size, self.grid.pixel)?)
    }
}

/// Where a band's imaging weights come from.
#[derive(Clone, Copy)]
enum Weights<'w> {
    OfTheBand,
    Shared(&'w ImagingWeights),
    /// Its chunks have them already.
    Applied,
}

/// What changes as a job runs.
struct Run<'r, 'a> {
    job: &'r Job<'a>,
    planner: Planner<'r>,
    /// What the image's plan grids: the polarisations, and perhaps one more for the PSF.
    planes: Vec<Polarization>,
    joint: Option<Joint>,
    summary: &'r mut Summary,
}

impl<'a> Run<'_, 'a> {
    fn join_psf_if_it_pays(&mut self, bands: &[Band]) {
        let Job { request, args, .. } = *self.job;
        let mut spans = bands
            .iter()
            .flat_map(|band| band.spans(request.observation));
        let planes = [&self.planes[..], &[Polarization::I]].concat();
        let pays = args.make_psf
            && self.job.screens.is_none()
            && planes.len() <= MAX_PLANES
            && self.job.grid.width * self.job.grid.height <= MAX_JOINT_PIXELS
            && spans.all(|(_, span)| span.channels.len() <= FEW_CHANNELS);
        let has_room = |planned: &mut Planned| planned.spare > 2 * JOINT_BYTES;
        if pays
            && timed(&mut self.summary.seconds.gridding, || {
                (self.planner.plan(&bands[0], &planes, 0)).is_ok_and(has_room)
            })
        {
            (self.planes, self.joint) = (planes, Some(Joint::default()));
        }
    }

    /// The source of this rank's share of `band`, and of as many of the next shares as fit.
    fn source(&mut self, band: &Band, shares: &[Band], takes_any: bool) -> Result<Source<'a>> {
        let Job { request, args, .. } = *self.job;
        let budget = timed(&mut self.summary.seconds.gridding, || {
            self.planner.plan(band, &self.planes, 0)
        })?
        .spare;
        let budget = budget - self.joint.as_ref().map_or(0, |_| JOINT_BYTES);
        let group = Group::starting(shares, request.format, budget, takes_any);
        self.summary
            .notes
            .extend(group.note(shares.get(group.len())));
        let several_passes = args.make_psf || self.job.weighting.needs_density();
        Ok(Source::new(request, group, budget, several_passes))
    }

    /// Counts a source's reads, after so many earlier ones of the same samples.
    fn account(&mut self, source: &Source, earlier_reads: u32) {
        self.summary.reads = self.summary.reads.max(earlier_reads + source.reads);
        self.summary.seconds.reading += source.seconds;
    }

    /// The images of this rank's share of a band. A dry run has none.
    fn image(
        &mut self,
        band: &Band,
        (source, index): Place,
        weights: Weights,
    ) -> Result<Option<Images>> {
        let (job, held) = (self.job, source.memory());
        let own;
        let cells = match weights {
            Weights::Shared(shared) => Some(shared),
            Weights::Applied => None,
            Weights::OfTheBand if job.gridder.is_dry_run() => None,
            Weights::OfTheBand => {
                let mut density = job.density()?;
                self.add_weights(&mut density, (source, index))?;
                own = self.finish_weights(density, &job.team.ranks);
                Some(&own)
            }
        };
        let planned = timed(&mut self.summary.seconds.gridding, || {
            self.planner.plan(band, &self.planes, held)
        })?;
        // The PSF's plane is no polarisation.
        planned.planes.truncate(job.request.polarizations.len());
        job.gridder.describe(planned, held, self.summary);
        if job.gridder.is_dry_run() {
            return Ok(None);
        }
        let mut images = job.dirty(
            planned,
            (source, index),
            cells,
            self.joint.as_mut(),
            self.summary,
        )?;
        if job.args.make_psf && self.joint.is_none() {
            let planned = timed(&mut self.summary.seconds.gridding, || {
                self.planner.plain_plan(band, held)
            })?;
            images.psf = Some(job.psf(planned, (source, index), cells, self.summary)?);
        }
        Ok(Some(images))
    }

    /// Adds the weights of the first polarisation to the weight grid, if the scheme has one.
    fn add_weights(&mut self, density: &mut Density, (source, index): Place) -> Result<()> {
        if !self.job.weighting.needs_density() {
            return Ok(());
        }
        let seconds = &mut self.summary.seconds.weighting;
        source.pass("weighting", index, |chunk| {
            timed(seconds, || deposit(density, chunk))
        })
    }

    /// Weighs a band on each thread, if there are many and each has room for a grid. A small grid
    /// is too little work to share. Returns whether it did.
    fn weigh_side_by_side(&mut self, source: &mut Source) -> Result<bool> {
        let (job, threads) = (self.job, rayon::current_num_threads());
        let grid_bytes =
            (job.weighting).memory([job.grid.width, job.grid.height], job.grid.pixel)?;
        let pays = source.group.len() >= BANDS_PER_THREAD * threads
            && threads as u64 * grid_bytes <= source.spare()
            && job.team.ranks.count() == 1
            && !job.gridder.is_dry_run();
        let Some(bands) = pays.then(|| source.kept_bands()).transpose()?.flatten() else {
            return Ok(false);
        };
        let (size, pixel, weighting) = (
            [job.grid.width, job.grid.height],
            job.grid.pixel,
            job.weighting,
        );
        let bands = Mutex::new(bands);
        let next = || bands.lock().expect("nothing panics under this lock").pop();
        let weigh = || {
            while let Some(mut chunks) = next() {
                let mut density = Density::new(weighting, size, pixel)?;
                (chunks.iter_mut()).try_for_each(|chunk| deposit(&mut density, chunk))?;
                let cells = density.finish();
                (chunks.iter_mut()).try_for_each(|chunk| apply(Some(&cells), chunk))?;
            }
            anyhow::Ok(())
        };
        // A pool of one thread keeps each band's steps on it, and so only one grid in memory.
        let alone = || {
            ThreadPoolBuilder::new()
                .num_threads(1)
                .build()?
                .install(weigh)
        };
        timed(&mut self.summary.seconds.weighting, || {
            std::thread::scope(|scope| {
                let threads = Vec::from_iter((0..threads).map(|_| scope.spawn(alone)));
                threads.into_iter().try_for_each(joined)
            })
        })?;
        Ok(true)
    }

    /// The weight grid of the samples of all `ranks`.
    fn finish_weights(&mut self, mut density: Density, ranks: &Ranks) -> ImagingWeights {
        ranks.sum(density.sums_mut());
        timed(&mut self.summary.seconds.weighting, || density.finish())
    }
}
