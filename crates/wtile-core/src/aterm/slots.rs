//! The times and frequencies at which A-terms are evaluated.

use std::fmt;
use std::sync::Arc;

use ndarray::ArrayViewMut3;
use rayon::prelude::*;

use super::{ATermQuery, ATerms};
use crate::simd::all_finite;
use crate::visibility::{Baselines, Coordinates};
use crate::{Complex32, Error, Result};

/// The most antennas that A-terms may have.
const MAX_ANTENNAS: usize = 16_384;
const ONLY_FOR: &str = "one of those that `only_for` was given";

/// A-terms, and the slots in which they are taken as constant.
///
/// Each sample uses the terms of the nearest of `times` and the nearest of `frequencies`.
#[derive(Clone)]
pub struct ATermSettings {
    /// Where the values come from.
    pub source: Arc<dyn ATerms>,
    /// Antennas are numbered from zero up to this.
    pub antennas: usize,
    /// Ascending, in seconds. A single time serves every row. Of several, a row may lie at most
    /// one step before the first or after the last.
    pub times: Vec<f64>,
    /// Ascending, in Hz.
    pub frequencies: Vec<f64>,
    /// The width in uv cells of the product of two terms. If absent, the plan measures it; if
    /// stated, the plan checks it.
    pub support: Option<usize>,
    /// The terms that the rows use, from [`Self::only_for`]. If absent, all are measured.
    pub used: Option<UsedTerms>,
}

/// Whether any row uses each antenna, each time and each frequency of some [`ATermSettings`].
#[derive(Clone, Debug)]
pub struct UsedTerms {
    antennas: Vec<bool>,
    times: Vec<bool>,
    frequencies: Vec<bool>,
}

impl ATermSettings {
    /// Terms whose support the plan measures.
    pub fn new(
        source: impl ATerms + 'static,
        antennas: usize,
        times: Vec<f64>,
        frequencies: Vec<f64>,
    ) -> Self {
        Self {
            source: Arc::new(source),
            antennas,
            times,
            frequencies,
            support: None,
            used: None,
        }
    }

    /// The same terms, for rows that have only these antennas, times and frequencies. A plan then
    /// measures no other term, and refuses a row that needs one.
    pub fn only_for(
        mut self,
        antennas: impl IntoIterator<Item = usize>,
        times: impl IntoIterator<Item = f64>,
        frequencies: impl IntoIterator<Item = f64>,
    ) -> Result<Self> {
        fn marked(length: usize, indices: impl Iterator<Item = usize>) -> Vec<bool> {
            let mut marks = vec![false; length];
            (indices.filter(|&index| index < length)).for_each(|index| marks[index] = true);
            marks
        }
        self.used = None;
        self.check()?;
        let mut last = f64::NAN;
        let times = (times.into_iter()).filter(|&time| std::mem::replace(&mut last, time) != time);
        let frequencies = frequencies.into_iter().map(|hz| self.frequency_slot(hz));
        self.used = Some(UsedTerms {
            antennas: marked(self.antennas, antennas.into_iter()),
            times: marked(self.times.len(), times.map(|time| self.time_slot(time))),
            frequencies: marked(self.frequencies.len(), frequencies),
        });
        Ok(self)
    }

    /// As [`Self::only_for`], for these rows.
    pub fn only_for_rows(self, coordinates: &Coordinates) -> Result<Self> {
        let baselines = baselines_of(coordinates)?;
        let antennas = baselines.antenna1.iter().chain(baselines.antenna2);
        self.only_for(
            antennas.map(|&antenna| antenna as usize),
            baselines.times.iter().copied(),
            coordinates.frequencies.iter().copied(),
        )
    }

    fn uses(&self, marks: fn(&UsedTerms) -> &[bool], index: usize) -> bool {
        (self.used.as_ref()).is_none_or(|used| marks(used).get(index) == Some(&true))
    }

    pub(super) fn used_antennas(&self) -> Vec<usize> {
        Vec::from_iter((0..self.antennas).filter(|&index| self.uses(|used| &used.antennas, index)))
    }

    /// The indices of each time and frequency.
    pub(super) fn used_slots(&self) -> Vec<[usize; 2]> {
        let times = (0..self.times.len()).filter(|&index| self.uses(|used| &used.times, index));
        let frequencies =
            (0..self.frequencies.len()).filter(|&index| self.uses(|used| &used.frequencies, index));
        let with_time = |time| frequencies.clone().map(move |frequency| [time, frequency]);
        times.flat_map(with_time).collect()
    }

    /// Checks the number of antennas and the order of the slots.
    pub fn check(&self) -> Result<()> {
        if !(1..=MAX_ANTENNAS).contains(&self.antennas) {
            let expected = format!("1 to {MAX_ANTENNAS}");
            return Err(Error::invalid(
                "the A-terms' number of antennas",
                self.antennas,
                expected,
            ));
        }
        for (name, values) in [
            ("the list of A-term times", &self.times),
            ("the list of A-term frequencies", &self.frequencies),
        ] {
            let ascending = values.is_sorted_by(|a, b| a < b);
            if values.is_empty() || !ascending || !values.iter().all(|value| value.is_finite()) {
                let start = format!("{:?}…", &values[..values.len().min(4)]);
                return Err(Error::invalid(
                    name,
                    start,
                    "finite, ascending and not empty",
                ));
            }
        }
        Ok(())
    }

    /// The index of the nearest of `times`.
    #[inline]
    pub fn time_slot(&self, time: f64) -> usize {
        nearest(&self.times, time)
    }

    /// The index of the nearest of `frequencies`.
    pub fn frequency_slot(&self, frequency: f64) -> usize {
        nearest(&self.frequencies, frequency)
    }

    /// Checks that there are terms for each row's antennas and time and for each channel, and names
    /// the first row that has none.
    pub fn check_rows(&self, coordinates: &Coordinates) -> Result<()> {
        const BLOCK: usize = 1 << 14;
        let baselines = baselines_of(coordinates)?;
        let is_unused = |&&hz: &&f64| !self.uses(|used| &used.frequencies, self.frequency_slot(hz));
        if let Some(hz) = coordinates.frequencies.iter().find(is_unused) {
            return Err(Error::invalid("a frequency", hz, ONLY_FOR));
        }
        let rows = baselines.times.len();
        let check_block = |first: usize| {
            for row in first..rows.min(first + BLOCK) {
                self.check_antenna(baselines.antenna1[row], row)?;
                self.check_antenna(baselines.antenna2[row], row)?;
                let time = baselines.times[row];
                if row == first || time != baselines.times[row - 1] {
                    let value = || format!("{time} s in row {row}");
                    (self.check_time(time))
                        .map_err(|expected| Error::invalid("a time", value(), expected))?;
                }
            }
            Ok(())
        };
        let firsts = (0..rows).into_par_iter().step_by(BLOCK);
        firsts
            .map(check_block)
            .find_first(Result::is_err)
            .unwrap_or(Ok(()))
    }

    #[inline(always)]
    fn check_antenna(&self, antenna: i32, row: usize) -> Result<()> {
        let expected = if !(0..self.antennas as i32).contains(&antenna) {
            format!("one of the {} that have A-terms", self.antennas)
        } else if !self.uses(|used| &used.antennas, antenna as usize) {
            ONLY_FOR.to_owned()
        } else {
            return Ok(());
        };
        Err(Error::invalid(
            "an antenna",
            format!("{antenna} in row {row}"),
            expected,
        ))
    }

    /// The error says what the time should have been.
    fn check_time(&self, time: f64) -> Result<(), String> {
        let (first, last) = match (&self.times[..], &self.times[..]) {
            ([a, b, ..], [.., y, z]) => (2.0 * a - b, 2.0 * z - y),
            _ => (f64::MIN, f64::MAX),
        };
        if !(first..=last).contains(&time) {
            return Err(format!("within the A-terms' {first:e} to {last:e} s"));
        }
        if !self.uses(|used| &used.times, self.time_slot(time)) {
            return Err(ONLY_FOR.to_owned());
        }
        (self.source.check_time(time))
            .map_err(|cause| format!("one that the A-terms cover: {cause}"))
    }

    /// Evaluates one term into `values`, as `[element, l, m]`, and says whether it is finite.
    pub fn evaluate(
        &self,
        antenna: usize,
        [time_slot, frequency_slot]: [usize; 2],
        [l, m]: [&[f64]; 2],
        values: &mut [Complex32],
    ) -> Result<bool> {
        let (time, frequency) = (self.times[time_slot], self.frequencies[frequency_slot]);
        let query = ATermQuery {
            antenna,
            time,
            frequency,
            l,
            m,
        };
        values.fill(Complex32::ZERO);
        let shape = [self.source.kind().elements(), l.len(), m.len()];
        let view = ArrayViewMut3::from_shape(shape, values).expect("the buffer holds one term");
        let result = self.source.evaluate(&query, view.permuted_axes([0, 2, 1]));
        result.map_err(|cause| Error::ATerm {
            antenna,
            time,
            frequency,
            cause,
        })?;
        Ok(all_finite(bytemuck::cast_slice(values)))
    }
}

impl fmt::Debug for ATermSettings {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("ATermSettings")
            .field("kind", &self.source.kind())
            .field("antennas", &self.antennas)
            .field("times", &self.times.len())
            .field("frequencies", &self.frequencies.len())
            .field("support", &self.support)
            .finish()
    }
}

fn baselines_of<'a>(coordinates: &Coordinates<'a>) -> Result<Baselines<'a>> {
    (coordinates.baselines)
        .ok_or_else(|| Error::invalid("`Coordinates::baselines`", "absent", "given with A-terms"))
}

/// The index of the nearest of the ascending `centres`; the earlier one on a tie.
#[inline]
fn nearest(centres: &[f64], value: f64) -> usize {
    let above = centres
        .partition_point(|&centre| centre < value)
        .min(centres.len() - 1);
    match above > 0 && value - centres[above - 1] <= centres[above] - value {
        true => above - 1,
        false => above,
    }
}
