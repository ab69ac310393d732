//! `wtile predict`: from model images to a column of visibilities.

mod helpers;
mod model;

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::{Result, ensure};
use ndarray::ArrayViewMut3;
use wtile::Complex32;

use crate::bands::{Band, Part};
use crate::gridder::{Gridder, GridderArgs, Planner, geometry};
use crate::polarization::Polarizations;
use crate::ranks::Ranks;
use crate::selection::{Observation, SelectionArgs};
use crate::stream::{Batch, Format, Group, Sink, responses};
use crate::summary::{Skip, Summary, timed};
use crate::teams::Team;
use model::{Model, Wanted};

/// A team has one writer, which often sets the pace. So sets stay apart even if that gives a rank
/// this many times an even share.
const SLACK: f64 = 1.5;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Read NAME-model.fits, or files like NAME-0000-I-model.fits
    #[arg(long, default_value = "wtile")]
    name: String,
    /// The column to write. It is created if need be
    #[arg(long, default_value = "MODEL_DATA", value_name = "COLUMN", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    model_column: String,
    /// The polarisations of the model to use [default: all that it has]
    #[arg(long, value_name = "LIST")]
    pol: Option<Polarizations>,
    /// The number of the model's channel files [default: all that exist]
    #[arg(long, value_name = "COUNT")]
    channels_out: Option<std::num::NonZeroUsize>,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    pub gridder: GridderArgs,
}

pub fn run(args: &Args, world: &Ranks) -> Result<Summary> {
    let start = Instant::now();
    let mut summary = Summary {
        column: args.model_column.clone(),
        ..Summary::default()
    };
    let wanted = Wanted {
        channels: args.channels_out.map(usize::from),
        pols: args.pol.as_ref().map(|list| &list.0[..]),
        beam_corrected: args.gridder.aterm_config.is_some(),
    };
    let mut model = Model::open(&args.name, wanted)?;
    geometry(&model.grid).check()?;
    summary.notes.extend(
        model
            .files
            .iter()
            .map(|file| format!("read {}", file.path().display())),
    );
    let observation = timed(&mut summary.seconds.reading, || args.selection.open(world))?;
    summary.notes.extend_from_slice(&observation.notes);
    model.align(&observation, &mut summary.notes)?;
    observation.check_windows(|window| responses(window, &model.pols))?;

    let screens = (args.gridder).screens(&observation, &model.grid, world, &mut summary.notes)?;
    let format = match screens
        .as_ref()
        .and_then(|screens| screens.correlations.as_ref())
    {
        Some(correlations) => Format {
            planes: 0,
            correlations: correlations.len(),
            weighted: false,
        },
        None => Format {
            planes: model.pols.len(),
            correlations: 0,
            weighted: false,
        },
    };
    let gridder = Gridder::new(
        &args.gridder,
        &observation,
        model.grid,
        args.gridder.allot(world)?,
        model.bytes(),
    )?;

    let (team, sets) = form_team(world, &observation);
    let mut bands = Band::several(&observation, model.channel_count(), |frequency| {
        model.channel_at(frequency)
    });
    (bands.iter_mut()).for_each(|band| band.parts.retain(|part| sets.contains(&part.set)));
    let used = bands.into_iter().zip(0..);
    let (bands, channels): (Vec<_>, Vec<_>) = used.filter(|its| !its.0.parts.is_empty()).unzip();
    let open = || {
        let sets = Vec::from_iter(sets);
        Sink::open(&observation, sets, &args.model_column, &model.pols, format)
    };
    // A plan that is refused must not first have made the sets wait, or copied a column.
    let mut planner = gridder.planner(&bands, screens.as_ref());
    timed(&mut summary.seconds.gridding, || {
        planner.plan(&bands[0], &model.pols, 0).map(drop)
    })?;
    let writes = team.leads() && !args.gridder.dry_run;
    let sink = (writes.then(|| timed(&mut summary.seconds.writing, open))).transpose()?;
    let mut job = Job {
        team: &team,
        planner,
        gridder: &gridder,
        model: &model,
        format,
        sink,
        share: 0,
    };

    let (mut first, mut budget) = (0, 0);
    while let Some(band) = bands.get(first) {
        let plan = || job.planner.plan(band, &model.pols, 0).map(|its| its.spare);
        budget = timed(&mut summary.seconds.gridding, plan)?;
        let group = Group::starting(&bands[first..], format, budget, false);
        for index in 0..group.len() {
            let (band, channel) = (&bands[first + index], channels[first + index]);
            job.predict((&group, index), band, channel, budget, &mut summary)?;
        }
        first += group.len();
        summary.notes.extend(group.note(bands.get(first)));
    }

    let (sink, share) = (job.sink, job.share);
    summary.join_samples(world)?;
    ensure!(
        summary.samples.used() > 0 || args.gridder.dry_run,
        "no sample can be predicted, so {} is left as it was: {}",
        args.model_column,
        summary.samples.reasons().join(", ")
    );
    if let Some(sink) = sink {
        timed(&mut summary.seconds.writing, || sink.finish(budget))?;
    }
    summary.bytes_read = observation.bytes_read();
    summary.seconds.total = start.elapsed().as_secs_f64();
    summary.join(world, share)?;
    if !args.gridder.dry_run {
        summary.written = args.selection.sets.clone();
    }
    Ok(summary)
}

/// What the bands of a team have in common.
struct Job<'a> {
    team: &'a Ranks,
    gridder: &'a Gridder<'a>,
    planner: Planner<'a>,
    model: &'a Model,
    format: Format,
    /// Only a leader has one, and not in a dry run.
    sink: Option<Sink<'a>>,
    /// The samples that this rank has predicted.
    share: u64,
}

impl Job<'_> {
    /// Predicts one band of a group from a channel of the model. Loads may take `budget`.
    fn predict(
        &mut self,
        place: (&Group, usize),
        band: &Band,
        channel: usize,
        budget: u64,
        summary: &mut Summary,
    ) -> Result<()> {
        let (team, gridder) = (self.team, self.gridder);
        let held = Sink::memory(self.format, place.0, budget);
        let planned = timed(&mut summary.seconds.gridding, || {
            self.planner.plan(band, &self.model.pols, held)
        })?;
        gridder.describe(planned, held, summary);
        if gridder.is_dry_run() {
            return Ok(());
        }

        let pixels = timed(&mut summary.seconds.reading, || self.model.read(channel))?;
        let mut predictor = timed(&mut summary.seconds.gridding, || {
            planned.plan.predictor(&planned.workload, pixels.view())
        })?;
        drop(pixels);
        let mut predict = |batch: &Batch, mut values: ArrayViewMut3<Complex32>| {
            gridder.locate(
                batch,
                predictor.predict(&batch.coordinates(), values.view_mut()),
            )?;
            let shift = gridder.observation.sets[batch.set].shift();
            batch.shift_phases(shift.map(|cosine| -cosine), values);
            self.share += batch.samples() as u64;
            Ok(())
        };
        if let Some(sink) = &mut self.sink {
            sink.fill(place, budget, summary, |chunk, reader| {
                helpers::lead(team, chunk, reader, &mut predict)
            })?;
            helpers::dismiss(team)?;
        } else {
            let lanes = self.format.planes + self.format.correlations;
            timed(&mut summary.seconds.gridding, || {
                helpers::help(team, lanes, &mut predict)
            })?;
        }
        let counts = predictor.finish()?.samples[0];
        summary.samples.skip(Skip::NotFinite, counts.invalid_uvw);
        summary.samples.skip(Skip::BadAterm, counts.invalid_aterm);
        Ok(())
    }
}

/// This rank's team, and its sets. Each team's sets are near in frequency, so that it needs few
/// of the model's channels.
fn form_team(world: &Ranks, observation: &Observation) -> (Ranks, BTreeSet<usize>) {
    let mut parts = Band::whole(observation).parts;
    // Frequencies are positive, so their bits sort as they do.
    parts.sort_by_key(|part| part.spans[0].frequencies(&observation.sets[part.set])[0].to_bits());
    // Sets that select from one table on disk need one writer.
    let mut seen = BTreeSet::new();
    let mut tables = observation
        .sets
        .iter()
        .flat_map(|selected| &selected.set.tables);
    let together = if tables.all(|table| seen.insert(table)) {
        1
    } else {
        parts.len()
    };
    let items = Vec::from_iter(parts.chunks(together));
    let samples = items
        .iter()
        .map(|item| item.iter().map(Part::samples).sum());
    let team = Team::form(world, &Vec::from_iter(samples), SLACK);
    let sets = items[team.items]
        .iter()
        .flat_map(|item| item.iter().map(|part| part.set));
    (team.ranks, sets.collect())
}
