//! The passes over a band's samples: the weight grid, the dirty image and the PSF.

use std::f64::consts::TAU;

use anyhow::Result;
use ndarray::{Array3, ArrayViewMut3, Axis, Zip, s};
use wtile::weighting::{Density, ImagingWeights, Weighting};
use wtile::{Complex32, LIGHT_SPEED, Polarization, Visibilities};
use wtile_io::fits::SkyGrid;

use super::Args;
use super::products::{Images, Weighted};
use crate::aterms::Screens;
use crate::bands::Band;
use crate::gridder::{Gridder, Planned};
use crate::ranks::Ranks;
use crate::stream::{Batch, BatchMut, Chunk, Request, Source};
use crate::summary::{Skip, Summary, timed};
use crate::teams::Team;

/// The checked settings of a run.
pub struct Job<'a> {
    pub world: &'a Ranks,
    /// Its items are bands.
    pub team: &'a Team,
    pub args: &'a Args,
    pub request: Request<'a>,
    pub grid: SkyGrid,
    pub weighting: Weighting,
    pub gridder: Gridder<'a>,
    pub screens: Option<&'a Screens>,
}

impl Job<'_> {
    /// Images each band of the team. Its leader hands the band's index and images to `deliver`.
    pub fn image_bands(
        &self,
        whole: &Band,
        bands: &[Band],
        summary: &mut Summary,
        mut deliver: impl FnMut(usize, Images, &mut Summary) -> Result<()>,
    ) -> Result<()> {
        let shares_weights = self.args.weighting.mf_weighting && bands.len() > 1;
        let several_passes =
            self.args.make_psf || (self.weighting.needs_density() && !shares_weights);
        let (mut last_plan, mut weights, mut shared_reads) = (None, None, 0);
        let (observation, team) = (self.request.observation, &self.team.ranks);
        for index in self.team.items.clone() {
            let band = &bands[index];
            let share = band.share(observation, team);
            let plan = || {
                self.gridder.plan(
                    last_plan.take(),
                    band,
                    self.request.polarizations,
                    self.screens,
                )
            };
            let mut planned = timed(&mut summary.seconds.gridding, plan)?;
            let mut source = Source::new(self.request, &share, planned.spare, several_passes);
            self.gridder.describe(&planned, source.memory(), summary);
            if self.args.gridder.dry_run {
                last_plan = Some(planned);
                continue;
            }

            let cells = match weights.take().filter(|_| shares_weights) {
                Some(shared) => shared,
                None if shares_weights => {
                    let share = whole.share(observation, self.world);
                    let mut all = Source::new(self.request, &share, planned.spare, false);
                    let shared = self.weigh(self.world, &mut all, summary)?;
                    shared_reads = all.reads;
                    summary.seconds.reading += all.seconds;
                    shared
                }
                None => self.weigh(team, &mut source, summary)?,
            };
            let mut images = self.dirty(&mut planned, &mut source, &cells, summary)?;
            if self.args.make_psf {
                let plan = || {
                    self.gridder
                        .plan(Some(planned), band, &[Polarization::I], None)
                };
                planned = timed(&mut summary.seconds.gridding, plan)?;
                images.psf = Some(self.psf(&mut planned, &mut source, &cells, summary)?);
            }
            summary.reads = summary.reads.max(shared_reads + source.reads);
            summary.seconds.reading += source.seconds;
            (last_plan, weights) = (Some(planned), Some(cells));
            drop(source);
            images.join(team)?;
            if team.leads() {
                images.level_psf();
                deliver(index, images, summary)?;
            }
        }
        Ok(())
    }

    /// The weight grid, from the weights of the first polarisation in the sources of `ranks`.
    fn weigh(
        &self,
        ranks: &Ranks,
        source: &mut Source,
        summary: &mut Summary,
    ) -> Result<ImagingWeights> {
        let seconds = &mut summary.seconds.weighting;
        let mut density = Density::new(
            self.weighting,
            [self.grid.width, self.grid.height],
            self.grid.pixel,
        )?;
        if self.weighting.needs_density() {
            let mut add = |BatchMut { batch, planes, .. }: BatchMut| {
                density.add(
                    batch.uvw(),
                    batch.frequencies(),
                    planes.weights.index_axis(Axis(2), 0),
                )
            };
            source.pass("weighting", |chunk| {
                Ok(timed(seconds, || chunk.batches().try_for_each(&mut add))?)
            })?;
        }
        ranks.sum(density.sums_mut());
        Ok(timed(seconds, || density.finish()))
    }

    fn dirty(
        &self,
        planned: &mut Planned,
        source: &mut Source,
        cells: &ImagingWeights,
        summary: &mut Summary,
    ) -> Result<Images> {
        let Summary {
            seconds, samples, ..
        } = summary;
        let mut pixels = Array3::zeros(planned.plan.image_shape());
        let mut beam = self.gridder.average_beam(planned)?;
        let mut imager = timed(&mut seconds.gridding, || {
            planned.plan.imager(&planned.workload)
        })?;
        source.pass("gridding", |chunk| {
            timed(&mut seconds.weighting, || apply(cells, chunk))?;
            *samples += &chunk.counts;
            for lanes in chunk.batches() {
                let (batch, lanes) = (lanes.batch, lanes.gridded());
                let visibilities =
                    Visibilities::new(lanes.values.view()).with_weights(lanes.weights.view());
                let added = timed(&mut seconds.gridding, || {
                    imager.add(&batch.coordinates(), &visibilities)?;
                    beam.as_mut()
                        .map_or(Ok(()), |beam| beam.add(&batch.coordinates(), &visibilities))
                });
                self.gridder.locate(batch, added)?;
            }
            Ok(())
        })?;
        let report = timed(&mut seconds.gridding, || imager.finish(pixels.view_mut()))?;
        samples.skip(Skip::BadAterm, report.samples[0].invalid_aterm);
        Ok(Images {
            dirty: Weighted::new(pixels, &report),
            psf: None,
            beam,
        })
    }

    /// The last pass, since it overwrites the values of the first plane.
    fn psf(
        &self,
        planned: &mut Planned,
        source: &mut Source,
        cells: &ImagingWeights,
        summary: &mut Summary,
    ) -> Result<Weighted> {
        let seconds = &mut summary.seconds;
        let mut pixels = Array3::zeros(planned.plan.image_shape());
        let mut imager = timed(&mut seconds.gridding, || {
            planned.plan.imager(&planned.workload)
        })?;
        source.pass("PSF", |chunk| {
            timed(&mut seconds.weighting, || apply(cells, chunk))?;
            for BatchMut {
                batch, mut planes, ..
            } in chunk.batches()
            {
                let (mut values, weights) = (
                    planes.values.slice_mut(s![.., .., ..1]),
                    planes.weights.slice(s![.., .., ..1]),
                );
                let added = timed(&mut seconds.gridding, || {
                    unit_source(batch, self.grid.shift, values.view_mut());
                    imager.add(
                        &batch.coordinates(),
                        &Visibilities::new(values.view()).with_weights(weights),
                    )
                });
                self.gridder.locate(batch, added)?;
            }
            Ok(())
        })?;
        let report = timed(&mut seconds.gridding, || imager.finish(pixels.view_mut()))?;
        Ok(Weighted::new(pixels, &report))
    }
}

/// Multiplies a chunk's weights by the imaging weights, unless an earlier pass has.
fn apply(cells: &ImagingWeights, chunk: &mut Chunk) -> Result<()> {
    if std::mem::replace(&mut chunk.is_weighted, true) {
        return Ok(());
    }
    let mut dropped = wtile::weighting::Dropped::default();
    for BatchMut {
        batch,
        planes,
        correlations,
    } in chunk.batches()
    {
        dropped = dropped + cells.apply(batch.uvw(), batch.frequencies(), planes.weights)?;
        if correlations.width() > 0 {
            cells.apply(batch.uvw(), batch.frequencies(), correlations.weights)?;
        }
    }
    chunk.counts.skip(Skip::OutsideUvGrid, dropped.outside);
    chunk.counts.skip(Skip::UvCut, dropped.cut);
    Ok(())
}

/// The visibilities of 1 Jy at (l, m).
fn unit_source(batch: &Batch, [l, m]: [f64; 2], mut values: ArrayViewMut3<Complex32>) {
    let squared = l * l + m * m;
    let n_minus_one = -squared / (1.0 + (1.0 - squared).sqrt());
    Zip::from(values.outer_iter_mut())
        .and(batch.uvw().rows())
        .par_for_each(|mut values, uvw| {
            if squared == 0.0 {
                return values.fill(Complex32::ONE);
            }
            let turns_per_hz = (uvw[0] * l + uvw[1] * m + uvw[2] * n_minus_one) / LIGHT_SPEED;
            for (value, hz) in values.iter_mut().zip(batch.frequencies()) {
                *value = Complex32::cis((TAU * (turns_per_hz * hz).fract()) as f32);
            }
        });
}
