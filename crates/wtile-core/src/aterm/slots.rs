//! The times and frequencies at which A-terms are evaluated.

use std::fmt;
use std::sync::Arc;

use ndarray::ArrayViewMut3;
use rayon::prelude::*;

use super::{ATermQuery, ATerms};
use crate::simd::all_finite;
use crate::visibility::Baselines;
use crate::{Complex32, Error, Result};

/// The most antennas that A-terms may have.
const MAX_ANTENNAS: usize = 16_384;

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
        }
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

    /// Checks that there are terms for each row's antennas and time, and names the first that has none.
    pub fn check_rows(&self, baselines: &Baselines) -> Result<()> {
        const BLOCK: usize = 1 << 14;
        let rows = baselines.times.len();
        let check_block = |first: usize| {
            for row in first..rows.min(first + BLOCK) {
                self.check_row(baselines, row)?;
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
    fn check_row(&self, baselines: &Baselines, row: usize) -> Result<()> {
        for antenna in [baselines.antenna1[row], baselines.antenna2[row]] {
            if !(0..self.antennas as i32).contains(&antenna) {
                return Err(Error::invalid(
                    "an antenna",
                    format!("{antenna} in row {row}"),
                    format!("one of the {} that have A-terms", self.antennas),
                ));
            }
        }
        let (first, last) = match self.times[..] {
            [a, b, ..] => {
                let [y, z] = self.times[self.times.len() - 2..] else {
                    unreachable!()
                };
                (2.0 * a - b, 2.0 * z - y)
            }
            _ => (f64::MIN, f64::MAX),
        };
        let time = baselines.times[row];
        if !(first..=last).contains(&time) {
            return Err(Error::invalid(
                "a time",
                format!("{time} s in row {row}"),
                format!("within the A-terms' {first:e} to {last:e} s"),
            ));
        }
        Ok(())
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
