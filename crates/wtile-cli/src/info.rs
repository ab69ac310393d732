//! `wtile info`: what a set holds.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;
use rayon::prelude::*;
use wtile_io::measurement_set::{Block, MeasurementSet, RowReader};
use wtile_io::utc_text;

use crate::stream::block_rows;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The Measurement Sets
    #[arg(required = true, value_name = "SET.ms")]
    sets: Vec<PathBuf>,
}

/// CORR_TYPE codes, from 1.
const CORRELATION_NAMES: [&str; 12] = [
    "I", "Q", "U", "V", "RR", "RL", "LR", "LL", "XX", "XY", "YX", "YY",
];

#[derive(Clone, Copy, Default)]
struct Tally {
    rows: u64,
    values: u64,
    flagged: u64,
}

impl Tally {
    fn text(self) -> String {
        match self.values {
            0 => "no rows".into(),
            values => format!(
                "{} rows, {:.1}% flagged",
                self.rows,
                100.0 * self.flagged as f64 / values as f64
            ),
        }
    }
}

pub fn run(args: &Args) -> Result<String> {
    let mut text = String::new();
    for path in &args.sets {
        describe(&MeasurementSet::open(path)?, &mut text)?;
    }
    Ok(text)
}

fn describe(set: &MeasurementSet, text: &mut String) -> Result<()> {
    let mut all = Tally::default();
    let (mut fields, mut windows) = (vec![all; set.fields.len()], vec![all; set.windows.len()]);
    let (mut first, mut last) = (f64::INFINITY, f64::NEG_INFINITY);
    let reader = RowReader::open(set)?;
    reader.scan(0..set.rows, |rows| {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for row in rows {
            (first, last) = (first.min(row.time), last.max(row.time));
            groups
                .entry((row.field, row.window))
                .or_default()
                .push(row.number);
        }
        for ((field, index), rows) in groups {
            let window = &set.windows[index];
            let channels = 0..window.frequencies.len();
            let flagged_in = |rows| {
                let flags = reader.read_flags(&Block {
                    window,
                    rows,
                    channels: channels.clone(),
                })?;
                Ok(flags.fold(0, |count, &flag| count + u64::from(flag)))
            };
            let blocks = rows.par_chunks(block_rows(channels.len()));
            let flagged = blocks.map(flagged_in).sum::<Result<u64>>()?;
            for tally in [&mut all, &mut fields[field], &mut windows[index]] {
                tally.rows += rows.len() as u64;
                tally.values += (rows.len() * channels.len() * window.correlations.len()) as u64;
                tally.flagged += flagged;
            }
        }
        anyhow::Ok(())
    })?;

    writeln!(text, "{}: {}", set.path.display(), all.text())?;
    writeln!(
        text,
        "  telescope  {:?}, {} antennas",
        set.telescope,
        set.diameters.len()
    )?;
    if let (Some(first), Some(last)) = (utc_text(first), utc_text(last)) {
        writeln!(text, "  time       {first} to {last}")?;
    }
    let weights = if set.has_column("WEIGHT_SPECTRUM") {
        "WEIGHT_SPECTRUM"
    } else {
        "WEIGHT"
    };
    writeln!(
        text,
        "  columns    {}, {weights}",
        set.data_columns.join(", ")
    )?;
    for (number, (field, tally)) in set.fields.iter().zip(fields).enumerate() {
        let place = match field.ephemeris {
            Some(id) => format!("{} from ephemeris {id}", field.centre),
            None => format!("{} {}", field.centre, field.frame_name),
        };
        writeln!(
            text,
            "  field {number:<4} {:?} at {place}: {}",
            field.name,
            tally.text()
        )?;
    }
    for (window, tally) in set.windows.iter().zip(windows) {
        let megahertz = |hz: Option<&f64>| hz.map_or(0.0, |hz| hz / 1e6);
        let name = |&code: &i32| {
            *CORRELATION_NAMES
                .get((code as usize).wrapping_sub(1))
                .unwrap_or(&"?")
        };
        writeln!(
            text,
            "  window {:<3} {} channels, {:.3} to {:.3} MHz, {}: {}",
            window.spectral_window,
            window.frequencies.len(),
            megahertz(window.frequencies.first()),
            megahertz(window.frequencies.last()),
            Vec::from_iter(window.correlations.iter().map(name)).join(" "),
            tally.text()
        )?;
    }
    Ok(())
}
