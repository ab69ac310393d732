//! Sorts channels into bands.

use std::sync::Arc;

use ndarray::ArrayView1;

use super::{MAX_ITEM_SAMPLES, Row};
use crate::aterm::ATermSettings;
use crate::compression::{self, Compression, MAX_GRADES};
use crate::layout::Field;

/// The most channels in a band, so that a run always fits a work item.
pub const MAX_BAND_CHANNELS: usize = MAX_ITEM_SAMPLES;
/// The last frequency of each grade is repeated this often, so that vectors may read past a run.
pub const FREQUENCY_PADDING: usize = 16;
/// The most frequencies in a band. All grades together have under four knots for each channel.
pub const MAX_BAND_FREQUENCIES: usize = 5 * MAX_BAND_CHANNELS + MAX_GRADES * FREQUENCY_PADDING;

/// Channels of ascending frequency that share their A-terms.
#[derive(Clone, Debug, Default)]
pub(crate) struct Band {
    /// The caller's channel numbers.
    pub channels: Vec<usize>,
    /// Whether `channels` counts up in steps of one.
    pub contiguous: bool,
    pub aterm_slot: usize,
    /// The lowest and the highest frequency.
    pub edges: [f64; 2],
    pub compression: Arc<Compression>,
    /// Those of each grade in turn, with its padding.
    pub frequencies: Vec<f64>,
    /// Where each grade begins in `frequencies`.
    pub first_frequencies: Vec<u16>,
}

/// The caller's channel numbers in each band.
pub(crate) fn bands(
    frequencies: ArrayView1<f64>,
    aterms: Option<&ATermSettings>,
) -> Vec<Vec<usize>> {
    let slot = |channel: usize| aterm_slot(aterms, frequencies[channel]);
    let mut sorted: Vec<usize> = (0..frequencies.len()).collect();
    sorted.sort_by(|&a, &b| frequencies[a].total_cmp(&frequencies[b]));
    sorted
        .chunk_by(|&a, &b| slot(a) == slot(b))
        .flat_map(|all| all.chunks(all.len().div_ceil(all.len().div_ceil(MAX_BAND_CHANNELS))))
        .map(<[usize]>::to_vec)
        .collect()
}

fn aterm_slot(aterms: Option<&ATermSettings>, hz: f64) -> usize {
    aterms.map_or(0, |aterms| aterms.frequency_slot(hz))
}

impl Band {
    pub fn new(input: &super::Input, channels: &[usize], cache: &mut compression::Cache) -> Self {
        let hz = |&channel: &usize| input.coordinates.frequencies[channel];
        let own: Vec<f64> = channels.iter().map(hz).collect();
        let [lowest, highest] = [own[0], own[own.len() - 1]];
        let compression = cache.get(&own, input.layout.accuracy.epsilon);
        let at_knots = compression.knots().iter().map(|knots| {
            let hz = |position: &f64| (lowest + (position + 0.5) * (highest - lowest)).min(highest);
            knots.iter().map(hz).collect()
        });
        let (mut frequencies, mut first_frequencies) = (Vec::new(), Vec::new());
        for grade in at_knots.chain([own]) {
            first_frequencies.push(frequencies.len() as u16);
            frequencies.extend(grade);
            frequencies.extend([highest; FREQUENCY_PADDING]);
        }
        frequencies.shrink_to_fit();
        Self {
            channels: channels.to_vec(),
            contiguous: channels.is_sorted_by(|a, b| a + 1 == *b),
            aterm_slot: aterm_slot(input.aterms.map(|(aterms, _)| aterms), lowest),
            edges: [lowest, highest],
            compression,
            frequencies,
            first_frequencies,
        }
    }

    /// Whether it has the channels of `other`, at the same frequencies.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.channels == other.channels && self.frequencies == other.frequencies
    }

    /// The host memory that it holds, besides its tables.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.channels[..]) + size_of_val(&self.frequencies[..])
    }

    pub fn width(&self) -> f64 {
        self.edges[1] - self.edges[0]
    }

    /// A row with the fewest samples that keep the accuracy, and its grade.
    #[inline(always)]
    pub fn graded(&self, field: &Field, per_hz: [f64; 3], first_sample: u32) -> (Row, u8) {
        let grade = match self.first_frequencies.len() {
            1 => 0,
            _ => self
                .compression
                .grade_for(self.width() * field.most_turns(per_hz)),
        };
        let row = Row {
            per_hz,
            first_sample,
            first_frequency: self.first_frequencies[grade],
            length: self.compression.grades[grade].length as u16,
        };
        (row, grade as u8)
    }
}
