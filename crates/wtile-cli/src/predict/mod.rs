//! `wtile predict`: from model images to a column of visibilities.

mod model;

use std::time::Instant;

use anyhow::Result;

use crate::bands::Band;
use crate::gridder::{Gridder, GridderArgs, geometry};
use crate::polarization::Polarizations;
use crate::selection::SelectionArgs;
use crate::stream::{Format, Sink, responses};
use crate::summary::{Skip, Summary, timed};
use model::{Model, Wanted};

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

pub fn run(args: &Args) -> Result<Summary> {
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
    let model = Model::open(&args.name, wanted)?;
    geometry(&model.grid).check()?;
    summary.notes.extend(
        model
            .files
            .iter()
            .map(|file| format!("read {}", file.path().display())),
    );
    let observation = timed(&mut summary.seconds.reading, || args.selection.open())?;
    model.check_centre(&observation)?;
    observation.check_windows(|window| responses(window, &model.pols))?;

    let screens = args.gridder.screens(&observation)?;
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
    let gridder = Gridder::new(&args.gridder, &observation, model.grid, model.bytes())?;

    let mut last_plan = None;
    for channel in 0..model.channel_count() {
        let band = Band::new(&observation, |frequency| {
            model.channel_at(frequency) == channel
        });
        if band.parts.is_empty() {
            continue;
        }
        let plan = || gridder.plan(last_plan.take(), &band, &model.pols, screens.as_ref());
        let planned = timed(&mut summary.seconds.gridding, plan)?;
        let planned = last_plan.insert(planned);
        let sink = Sink {
            observation: &observation,
            column: &args.model_column,
            polarizations: &model.pols,
            format,
            memory: planned.spare,
        };
        gridder.describe(planned, sink.memory_for(&band), &mut summary);
        if args.gridder.dry_run {
            continue;
        }

        let pixels = timed(&mut summary.seconds.reading, || model.read(channel))?;
        let mut predictor = timed(&mut summary.seconds.gridding, || {
            planned.plan.predictor(&planned.workload, pixels.view())
        })?;
        drop(pixels);
        sink.write(&band, &mut summary, |lanes| {
            let batch = lanes.batch;
            gridder.locate(
                batch,
                predictor.predict(&batch.coordinates(), lanes.gridded().values),
            )
        })?;
        let counts = predictor.finish()?.samples[0];
        summary.samples.skip(Skip::NotFinite, counts.invalid_uvw);
        summary.samples.skip(Skip::BadAterm, counts.invalid_aterm);
    }
    if !args.gridder.dry_run {
        summary.written = args.selection.sets.clone();
    }
    summary.seconds.total = start.elapsed().as_secs_f64();
    Ok(summary)
}
