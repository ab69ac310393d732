//! Which rows and channels of which sets a run works on.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use wtile_io::measurement_set::{MeasurementSet, Row, RowReader, Window};
use wtile_io::{Direction, Frame};

use crate::ranks::Ranks;
use crate::survey::Survey;

/// Stretches of rows for each rank, so that shares are even to about one in this many.
const STRETCHES_PER_RANK: usize = 128;
/// Sets may differ much in size, so each has at least this many.
const STRETCHES_PER_SET: usize = 32;
/// Phase centres nearer than this many radians (0.2 milliarcseconds) differ only by rounding.
const SAME_CENTRE: f64 = 1e-9;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Selection")]
pub struct SelectionArgs {
    /// The Measurement Sets
    #[arg(required = true, value_name = "SET.ms", help_heading = None)]
    pub sets: Vec<PathBuf>,
    /// Field numbers such as 0,2, or "all". They must share a phase centre
    #[arg(long, default_value = "0", value_name = "LIST")]
    field: Fields,
    /// Spectral windows such as 0,3 [default: all]
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    spws: Vec<usize>,
    /// Channels of each window, from START up to but not including END
    #[arg(long, num_args = 2, value_names = ["START", "END"], action = clap::ArgAction::Set)]
    channel_range: Option<Vec<usize>>,
    /// Time steps of each set, from START up to but not including END
    #[arg(long, num_args = 2, value_names = ["START", "END"], action = clap::ArgAction::Set)]
    interval: Option<Vec<usize>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Fields {
    All,
    Listed(Vec<usize>),
}

impl FromStr for Fields {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.eq_ignore_ascii_case("all") {
            return Ok(Self::All);
        }
        let numbers: Result<_, _> = text
            .split(',')
            .map(|number| number.trim().parse())
            .collect();
        numbers
            .map(Self::Listed)
            .map_err(|_| "expected field numbers such as 0,2, or \"all\"")
    }
}

/// One set with its selection.
#[derive(Debug, Serialize, Deserialize)]
pub struct SelectedSet {
    pub set: MeasurementSet,
    fields: Fields,
    times: RangeInclusive<f64>,
    /// The selected channels of each window; empty for a window that is left out.
    pub channels: Vec<Range<usize>>,
    pub survey: Survey,
}

/// The selected data of all sets.
#[derive(Debug)]
pub struct Observation {
    /// In the order given. Each has selected rows.
    pub sets: Vec<SelectedSet>,
    /// The name of the first selected field.
    pub object: String,
    /// The phase centre of every selected field.
    pub centre: Direction,
    pub frame: Frame,
    /// The (l, m) to which the visibilities' phases were shifted, away from `centre`.
    pub shift: [f64; 2],
}

impl SelectionArgs {
    /// Opens and scans the sets, and checks that they can make one image.
    pub fn open(&self, world: &Ranks) -> Result<Observation> {
        let mut seen = BTreeSet::new();
        for path in &self.sets {
            let is_new = path.canonicalize().map_or(true, |path| seen.insert(path));
            ensure!(is_new, "{} is given twice", path.display());
        }
        let sets = self.select_all(world)?;
        for &number in &self.spws {
            let mut windows = sets.iter().flat_map(|selected| &selected.set.windows);
            ensure!(
                windows.any(|window| window.spectral_window == number),
                "--spws: no set has a spectral window {number}"
            );
        }
        if let Some(empty) = sets.iter().find(|selected| selected.survey.times.is_none()) {
            bail!("the selection holds no rows: {}", empty.fields_with_rows());
        }

        let mut fields = sets.iter().flat_map(|selected| {
            let set = &selected.set;
            let named = move |&number: &usize| {
                (
                    format!("field {number} of {}", set.path.display()),
                    &set.fields[number],
                )
            };
            selected.survey.selected_fields.iter().map(named)
        });
        let (first_name, first) = fields.next().context("no Measurement Set was given")?;
        let (frame, centre) = first.equatorial_centre().with_context(|| {
            format!(
                "{first_name} has its phase centre in the {} frame, not in J2000, ICRS or B1950",
                first.frame_name
            )
        })?;
        for (name, field) in fields {
            ensure!(
                field.equatorial_centre().is_some_and(
                    |other| other.0 == frame && centre.separation(other.1) <= SAME_CENTRE
                ),
                "the phase centres differ: {first_name} is at {} {}, and {name} at {} {}",
                first.centre,
                first.frame_name,
                field.centre,
                field.frame_name
            );
        }
        Ok(Observation {
            object: first.name.clone(),
            centre,
            frame,
            shift: [0.0; 2],
            sets,
        })
    }

    /// The ranks take the sets in turn, and tell each other what they found. None has a set open
    /// once this returns.
    fn select_all(&self, world: &Ranks) -> Result<Vec<SelectedSet>> {
        let stretches =
            (STRETCHES_PER_RANK * world.count() / self.sets.len()).max(STRETCHES_PER_SET);
        let own: Vec<Result<_>> = (self.sets.par_iter().enumerate())
            .skip(world.rank())
            .step_by(world.count())
            .map(|(index, path)| Ok((index, self.select(MeasurementSet::open(path)?, stretches)?)))
            .collect();
        let own = own.into_iter().collect::<Result<Vec<_>>>()?;
        let mut all = Vec::from_iter(world.gather(&own)?.into_iter().flatten());
        all.sort_by_key(|&(index, _)| index);
        // These alone know how much was read.
        for (index, selected) in own {
            all[index].1 = selected;
        }
        let with_path = |(index, mut selected): (usize, SelectedSet)| {
            selected.set.path.clone_from(&self.sets[index]);
            selected
        };
        Ok(all.into_iter().map(with_path).collect())
    }

    fn select(&self, set: MeasurementSet, stretches: usize) -> Result<SelectedSet> {
        let reader = RowReader::open(&set)?;
        let times = match self.interval.as_deref() {
            Some(&[start, end]) => interval_times(&set, &reader, start..end)?,
            _ => f64::NEG_INFINITY..=f64::INFINITY,
        };
        let wanted = match self.channel_range.as_deref() {
            Some(&[start, end]) => start..end,
            _ => 0..usize::MAX,
        };
        let channels: Vec<_> = (set.windows.iter())
            .map(|window| {
                match self.spws.is_empty() || self.spws.contains(&window.spectral_window) {
                    true => wanted.start..wanted.end.min(window.frequencies.len()),
                    false => 0..0,
                }
            })
            .collect();
        let most = set
            .windows
            .iter()
            .map(|window| window.frequencies.len())
            .max()
            .unwrap_or(0);
        ensure!(
            self.channel_range.is_none() || (!wanted.is_empty() && wanted.end <= most),
            "--channel-range {} {}: {} has {most} channels, and START must be less than END",
            wanted.start,
            wanted.end,
            set.path.display()
        );

        let mut selected = SelectedSet {
            set: set.clone(),
            fields: self.field.clone(),
            times,
            channels,
            survey: Survey::default(),
        };
        let mut survey = Survey::default();
        reader.scan(0..set.rows, |rows| {
            rows.iter()
                .for_each(|row| survey.add(row, selected.selects(row), stretches));
            anyhow::Ok(())
        })?;
        for &index in survey.windows.keys() {
            let window = &set.windows[index];
            ensure!(
                window
                    .frequencies
                    .iter()
                    .all(|hz| hz.is_finite() && *hz > 0.0),
                "{}: spectral window {} has a frequency that is not a positive number",
                set.path.display(),
                window.spectral_window
            );
        }
        selected.survey = survey;
        Ok(selected)
    }
}

/// The times of some steps, counted through the set's distinct times in ascending order.
fn interval_times(
    set: &MeasurementSet,
    reader: &RowReader,
    steps: Range<usize>,
) -> Result<RangeInclusive<f64>> {
    // Times are positive, so their bits sort as they do.
    let mut bits = BTreeSet::new();
    reader.scan(0..set.rows, |rows| {
        let runs = rows.chunk_by(|a, b| a.time == b.time);
        bits.extend(runs.map(|run| run[0].time.to_bits()));
        anyhow::Ok(())
    })?;
    let times: Vec<_> = bits.into_iter().map(f64::from_bits).collect();
    match times.get(steps.clone()) {
        Some(chosen @ [first, ..]) => Ok(*first..=chosen[chosen.len() - 1]),
        _ => bail!(
            "--interval {} {}: {} has {} time steps, and START must be less than END",
            steps.start,
            steps.end,
            set.path.display(),
            times.len()
        ),
    }
}

impl SelectedSet {
    pub fn selects(&self, row: &Row) -> bool {
        let in_field = match &self.fields {
            Fields::All => true,
            Fields::Listed(numbers) => numbers.contains(&row.field),
        };
        in_field && self.times.contains(&row.time) && !self.channels[row.window].is_empty()
    }

    /// A sentence that helps to choose `--field`.
    pub fn fields_with_rows(&self) -> String {
        let describe = |(&number, rows): (&usize, &u64)| {
            format!(
                "--field {number} ({:?}, {rows} rows)",
                self.set.fields[number].name
            )
        };
        let fields: Vec<_> = self.survey.rows_by_field.iter().map(describe).collect();
        match &fields[..] {
            [] => format!("{} has no rows at all", self.set.path.display()),
            _ => format!(
                "{} has data in {}",
                self.set.path.display(),
                fields.join(", ")
            ),
        }
    }
}

impl Observation {
    /// Runs `check` on every window in use, and names the set and the window if it fails.
    pub fn check_windows<T>(&self, mut check: impl FnMut(&Window) -> Result<T>) -> Result<()> {
        for SelectedSet { set, survey, .. } in &self.sets {
            for window in survey.windows.keys().map(|&index| &set.windows[index]) {
                check(window).with_context(|| {
                    format!(
                        "{}, spectral window {}",
                        set.path.display(),
                        window.spectral_window
                    )
                })?;
            }
        }
        Ok(())
    }

    /// What this rank has read from the sets' files.
    pub fn bytes_read(&self) -> u64 {
        let sets = self.sets.iter();
        sets.map(|selected| selected.set.meter.bytes()).sum()
    }

    /// The earliest and latest selected time, in MJD seconds.
    pub fn times(&self) -> [f64; 2] {
        let times = self
            .sets
            .iter()
            .filter_map(|selected| selected.survey.times);
        times.fold([f64::INFINITY, f64::NEG_INFINITY], |all, one| {
            [all[0].min(one[0]), all[1].max(one[1])]
        })
    }
}
