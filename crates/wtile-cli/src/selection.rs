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

use crate::pointing::shared_centre;
use crate::ranks::Ranks;
use crate::survey::Survey;

/// Stretches of rows for each rank, so that shares are even to about one in this many.
const STRETCHES_PER_RANK: usize = 128;
/// Sets may differ much in size, so each has at least this many.
const STRETCHES_PER_SET: usize = 32;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Selection")]
pub struct SelectionArgs {
    /// The Measurement Sets
    #[arg(required = true, value_name = "SET.ms", help_heading = None)]
    pub sets: Vec<PathBuf>,
    /// Field numbers such as 0,2, or "all". They must share a phase centre [default: the first with rows]
    #[arg(long, value_name = "LIST")]
    field: Option<Fields>,
    /// Spectral windows such as 0,3 [default: all]
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    spws: Vec<usize>,
    /// Channels of each window, from START up to but not including END
    #[arg(long, num_args = 2, value_names = ["START", "END"], action = clap::ArgAction::Set)]
    pub channel_range: Option<Vec<usize>>,
    /// Time steps of each set, from START up to but not including END
    #[arg(long, num_args = 2, value_names = ["START", "END"], action = clap::ArgAction::Set)]
    pub interval: Option<Vec<usize>>,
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
    /// The sine and cosine of the position angle of its v axis, if that does not point north.
    turn: Option<(f64, f64)>,
}

/// The selected data of all sets.
#[derive(Debug)]
pub struct Observation {
    /// In the order given. Each has selected rows.
    pub sets: Vec<SelectedSet>,
    /// The name of the first selected field.
    pub object: String,
    /// The phase centre of every selected field, at the first selected time.
    pub centre: Direction,
    pub frame: Frame,
    /// What was chosen for the user, and other remarks for the summary.
    pub notes: Vec<String>,
}

impl SelectionArgs {
    /// Opens and scans the sets, and checks that they can make one image.
    pub fn open(&self, world: &Ranks) -> Result<Observation> {
        let mut seen = BTreeSet::new();
        for path in &self.sets {
            let is_new = path.canonicalize().map_or(true, |path| seen.insert(path));
            ensure!(is_new, "{} is given twice", path.display());
        }
        let mut sets = self.select_all(world)?;
        for &number in &self.spws {
            let mut windows = sets.iter().flat_map(|selected| &selected.set.windows);
            ensure!(
                windows.any(|window| window.spectral_window == number),
                "--spws: no set has a spectral window {number}"
            );
        }
        let mut notes = self.check_fields(&sets)?;
        if let Some(empty) = sets.iter().find(|selected| selected.survey.times.is_none()) {
            bail!(
                "{} holds no rows: {}",
                self.describe(),
                empty.fields_with_rows()
            );
        }
        let times = times(&sets);
        let centre = shared_centre(&mut sets, times, &mut notes)?;
        let first = &sets[0];
        let field = first
            .survey
            .selected_fields
            .first()
            .context("no field is selected")?;
        Ok(Observation {
            object: first.set.fields[*field].name.clone(),
            centre: centre.direction,
            frame: centre.frame,
            notes,
            sets,
        })
    }

    /// Refuses a field that does not exist. Returns notes on those that a user may not expect.
    fn check_fields(&self, sets: &[SelectedSet]) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        match &self.field {
            Some(Fields::All) => {}
            Some(Fields::Listed(numbers)) => {
                for number in numbers {
                    ensure!(
                        sets.iter().any(|its| *number < its.set.fields.len()),
                        "--field: no set has a field {number}; {}",
                        sets[0].fields_with_rows()
                    );
                    if !(sets.iter()).any(|its| its.survey.selected_fields.contains(number)) {
                        notes.push(format!("field {number} has no selected rows"));
                    }
                }
            }
            None => notes.extend(sets.iter().filter_map(|SelectedSet { set, survey, .. }| {
                let number = survey.selected_fields.first().filter(|&&its| its > 0)?;
                let path = set.path.display();
                Some(format!(
                    "chose --field {number}, the first with selected rows in {path}"
                ))
            })),
        }
        Ok(notes)
    }

    /// The selection, by the options that narrow it.
    fn describe(&self) -> String {
        let given = [
            ("--field", matches!(self.field, Some(Fields::Listed(_)))),
            ("--spws", !self.spws.is_empty()),
            ("--channel-range", self.channel_range.is_some()),
            ("--interval", self.interval.is_some()),
        ];
        match Vec::from_iter(given.iter().filter(|its| its.1).map(|its| its.0))[..] {
            [] => "the selection".into(),
            ref options => format!("the selection by {}", options.join(" and ")),
        }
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
        if self.channel_range.is_some() {
            check_range("--channel-range", &wanted, &set, most, "channels")?;
        }

        let mut selected = SelectedSet {
            set: set.clone(),
            fields: self.field.clone().unwrap_or(Fields::Listed(vec![0])),
            times,
            channels,
            survey: Survey::default(),
            turn: None,
        };
        let mut survey = selected.scan(&reader, stretches)?;
        if self.field.is_none() && survey.times.is_none() {
            selected.fields = Fields::All;
            let fields = selected.scan(&reader, stretches)?.selected_fields;
            selected.fields = Fields::Listed(fields.into_iter().take(1).collect());
            survey = selected.scan(&reader, stretches)?;
        }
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
    check_range("--interval", &steps, set, times.len(), "time steps")?;
    Ok(times[steps.start]..=times[steps.end - 1])
}

/// The `range` of an option must take some of the `count` things that a set has.
fn check_range(
    option: &str,
    range: &Range<usize>,
    set: &MeasurementSet,
    count: usize,
    things: &str,
) -> Result<()> {
    let (Range { start, end }, path) = (range, set.path.display());
    let facts = format!("{option} {start} {end}: {path} has {count} {things}");
    ensure!(start < end, "{facts}, and START must be less than END");
    ensure!(*start < count, "{facts}, so the range lies beyond them all");
    ensure!(*end <= count, "{facts}, so END may be at most {count}");
    Ok(())
}

/// The earliest and latest selected time, in MJD seconds.
fn times(sets: &[SelectedSet]) -> [f64; 2] {
    let times = sets.iter().filter_map(|selected| selected.survey.times);
    times.fold([f64::INFINITY, f64::NEG_INFINITY], |all, one| {
        [all[0].min(one[0]), all[1].max(one[1])]
    })
}

impl SelectedSet {
    pub fn selects(&self, row: &Row) -> bool {
        let in_field = match &self.fields {
            Fields::All => true,
            Fields::Listed(numbers) => numbers.contains(&row.field),
        };
        in_field && self.times.contains(&row.time) && !self.channels[row.window].is_empty()
    }

    fn scan(&self, reader: &RowReader, stretches: usize) -> Result<Survey> {
        let mut survey = Survey::default();
        reader.scan(0..self.set.rows, |rows| {
            (rows.iter()).for_each(|row| survey.add(row, self.selects(row), stretches));
            anyhow::Ok(())
        })?;
        Ok(survey)
    }

    pub fn leave_out(&mut self, window: usize) {
        self.channels[window] = 0..0;
        self.survey.windows.remove(&window);
    }

    /// Takes note that its v axis has this position angle on the image.
    pub fn turn_axes(&mut self, angle: f64) {
        let (sin, cos) = angle.sin_cos();
        self.turn = (angle != 0.0).then_some((sin, cos));
        for window in self.survey.windows.values_mut() {
            let ([u, v, w], sin, cos) = (window.reach, sin.abs(), cos.abs());
            window.reach = [u * cos + v * sin, v * cos + u * sin, w];
        }
    }

    /// From its own u and v axes to east and north on the image.
    fn turned(&self, [u, v]: [f64; 2]) -> [f64; 2] {
        (self.turn).map_or([u, v], |(sin, cos)| [u * cos + v * sin, v * cos - u * sin])
    }

    /// A row with its uvw on the image's axes.
    pub fn oriented(&self, row: &Row) -> Row {
        let [u, v] = self.turned([row.uvw[0], row.uvw[1]]);
        let uvw = [u, v, row.uvw[2]];
        Row { uvw, ..*row }
    }

    /// The (l, m) on the image to which its phases were shifted, away from the phase centre.
    pub fn shift(&self) -> [f64; 2] {
        self.turned(self.set.shift)
    }

    /// The selected frequencies of a window.
    pub fn frequencies(&self, window: usize) -> &[f64] {
        let all = &self.set.windows[window].frequencies;
        &all[self.channels[window].clone()]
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
    /// The phase centre at another TIME, if it is known and the same sky is at it then.
    pub fn centre_at(&self, time: f64) -> Option<Direction> {
        let first = self.sets.first()?;
        let field = *first.survey.selected_fields.iter().next()?;
        let centre = first.set.phase_centre(field, time, Some(self.frame)).ok()?;
        let [start, end] = first.survey.times?;
        ((start - time).max(time - end).max(0.0) < centre.lasts).then_some(centre.direction)
    }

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
        times(&self.sets)
    }
}
