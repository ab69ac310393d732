//! The passes over a band's samples: the dirty image and the PSF.

use anyhow::Result;
use ndarray::{Array3, Axis, s};
use wtile::Visibilities;
use wtile::weighting::{Density, ImagingWeights, Weighting};
use wtile_io::fits::SkyGrid;

use super::Args;
use super::products::{Images, Weighted};
use super::psf::{Joint, set_unit_source};
use crate::aterms::Screens;
use crate::gridder::{Gridder, Planned};
use crate::ranks::Ranks;
use crate::stream::{BatchMut, Chunk, Request, Source};
use crate::summary::{Skip, Summary, timed};
use crate::tally::{Tally, weigh};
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

/// A band, as a source and its index in that source's group.
pub type Place<'s, 'a> = (&'s mut Source<'a>, usize);

impl Job<'_> {
    /// With `joint`, the plan has one more plane, which is the PSF, and comes last in the dirty image.
    pub fn dirty(
        &self,
        planned: &mut Planned,
        (source, index): Place,
        cells: Option<&ImagingWeights>,
        mut joint: Option<&mut Joint>,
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
        let mut tallies = vec![Tally::default(); self.request.polarizations.len()];
        let mut scale = 1.0;
        source.pass("gridding", index, |chunk| {
            timed(&mut seconds.weighting, || apply(cells, chunk))?;
            scale = chunk.weight_scale;
            *samples += &chunk.counts;
            Tally::add_each(&mut tallies, &chunk.tallies);
            for lanes in chunk.batches() {
                let (batch, lanes) = (lanes.batch, lanes.gridded());
                if let Some(joint) = &mut joint {
                    timed(&mut seconds.gridding, || {
                        joint.each_piece(batch, lanes, self.grid.shift, |piece, visibilities| {
                            self.gridder
                                .locate(piece, imager.add(&piece.coordinates(), visibilities))
                        })
                    })?;
                    continue;
                }
                let visibilities = Visibilities::new(lanes.values()).with_weights(lanes.weights());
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
        // Another rank's weights may have another scale.
        for sums in beam.iter_mut().flat_map(|beam| beam.sums_mut(0)) {
            sums.iter_mut().for_each(|sum| *sum /= scale);
        }
        Ok(Images {
            dirty: Weighted::new(pixels, &report, scale),
            psf: None,
            beam,
            tallies,
        })
    }

    /// The last pass, since it overwrites the values of the first plane.
    pub fn psf(
        &self,
        planned: &mut Planned,
        (source, index): Place,
        cells: Option<&ImagingWeights>,
        summary: &mut Summary,
    ) -> Result<Weighted> {
        let seconds = &mut summary.seconds;
        let mut pixels = Array3::zeros(planned.plan.image_shape());
        let mut imager = timed(&mut seconds.gridding, || {
            planned.plan.imager(&planned.workload)
        })?;
        let mut scale = 1.0;
        source.pass("PSF", index, |chunk| {
            timed(&mut seconds.weighting, || apply(cells, chunk))?;
            scale = chunk.weight_scale;
            for BatchMut { batch, planes, .. } in chunk.batches() {
                let added = timed(&mut seconds.gridding, || {
                    let first = s![.., .., ..1];
                    let width = planes.width();
                    set_unit_source(batch, self.grid.shift, planes.values, width, 0);
                    let visibilities = Visibilities::new(planes.values().slice_move(first))
                        .with_weights(planes.weights().slice_move(first));
                    imager.add(&batch.coordinates(), &visibilities)
                });
                self.gridder.locate(batch, added)?;
            }
            Ok(())
        })?;
        let report = timed(&mut seconds.gridding, || imager.finish(pixels.view_mut()))?;
        Ok(Weighted::new(pixels, &report, scale))
    }
}

/// Adds the weights of a chunk's first polarisation to a weight grid.
pub fn deposit(density: &mut Density, chunk: &mut Chunk) -> Result<()> {
    for BatchMut { batch, planes, .. } in chunk.batches() {
        let weights = planes.weights().index_axis_move(Axis(2), 0);
        density.add(batch.uvw(), batch.frequencies(), weights)?;
    }
    Ok(())
}

/// Multiplies a chunk's weights by the imaging weights, unless that has been done.
pub fn apply(cells: Option<&ImagingWeights>, chunk: &mut Chunk) -> Result<()> {
    if std::mem::replace(&mut chunk.is_weighted, true) {
        return Ok(());
    }
    let cells = cells.expect("only chunks that are weighted come without a grid");
    let (mut dropped, mut tallies) = (wtile::weighting::Dropped::default(), Vec::new());
    for BatchMut {
        batch,
        mut planes,
        mut correlations,
    } in chunk.batches()
    {
        tallies.resize(planes.width(), Tally::default());
        dropped = dropped + weigh(cells, batch, planes.weights_mut(), &mut tallies)?;
        if correlations.width() > 0 {
            cells.apply(batch.uvw(), batch.frequencies(), correlations.weights_mut())?;
        }
    }
    (chunk.tallies, chunk.weight_scale) = (tallies, cells.scale());
    chunk.counts.skip(Skip::OutsideUvGrid, dropped.outside);
    chunk.counts.skip(Skip::UvCut, dropped.cut);
    Ok(())
}
