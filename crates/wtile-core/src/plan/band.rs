//! Sorts channels into bands.

use ndarray::ArrayView1;

use super::MAX_ITEM_SAMPLES;
use crate::aterm::ATermSettings;

/// The most channels in a band, so that a run always fits a work item.
pub const MAX_BAND_CHANNELS: usize = MAX_ITEM_SAMPLES;

/// Channels of ascending frequency that share their A-terms.
#[derive(Clone, Debug, Default)]
pub(crate) struct Band {
    /// The caller's channel numbers.
    pub channels: Vec<usize>,
    pub frequencies: Vec<f64>,
    /// Whether `channels` counts up in steps of one.
    pub contiguous: bool,
    pub aterm_slot: usize,
}

pub(crate) fn bands(frequencies: ArrayView1<f64>, aterms: Option<&ATermSettings>) -> Vec<Band> {
    let slot = |channel: usize| aterms.map_or(0, |a| a.frequency_slot(frequencies[channel]));
    let mut sorted: Vec<usize> = (0..frequencies.len()).collect();
    sorted.sort_by(|&a, &b| frequencies[a].total_cmp(&frequencies[b]));
    sorted
        .chunk_by(|&a, &b| slot(a) == slot(b))
        .flat_map(|all| all.chunks(all.len().div_ceil(all.len().div_ceil(MAX_BAND_CHANNELS))))
        .map(|channels| Band {
            channels: channels.to_vec(),
            frequencies: channels
                .iter()
                .map(|&channel| frequencies[channel])
                .collect(),
            contiguous: channels.is_sorted_by(|a, b| a + 1 == *b),
            aterm_slot: slot(channels[0]),
        })
        .collect()
}
