//! Output channels, and the pieces of the sets that each one covers.
//!
//! A run is a list of bands, a band is a list of parts, and a part is a range of one set's rows.
//! Any share of that tree can be worked on alone, and the results added.

use std::ops::Range;

use anyhow::{Result, ensure};
use wtile::LIGHT_SPEED;
use wtile_io::measurement_set::Window;

use crate::ranks::Ranks;
use crate::selection::{Observation, SelectedSet};
use crate::stream::Format;
use crate::survey::Stretch;

/// Adjacent channels of one window.
#[derive(Clone, Debug)]
pub struct Span {
    pub window: usize,
    pub channels: Range<usize>,
}

impl Span {
    pub fn frequencies<'a>(&self, selected: &'a SelectedSet) -> &'a [f64] {
        &selected.set.windows[self.window].frequencies[self.channels.clone()]
    }
}

/// What one set gives to a band.
#[derive(Clone, Debug)]
pub struct Part {
    /// An index into the observation's sets.
    pub set: usize,
    pub rows: Range<u64>,
    pub spans: Vec<Span>,
    /// The selected rows times their channels, and those rows alone, summed over the spans.
    pub samples: u64,
    pub span_rows: u64,
}

impl Part {
    /// What the spans have in some stretches of the set, unless that is nothing.
    fn new(set: usize, spans: &[Span], stretches: &[Stretch]) -> Option<Self> {
        let mut used = stretches
            .iter()
            .filter(|stretch| size(spans, stretch)[0] > 0);
        let first = used.next()?;
        let [samples, span_rows] = [0, 1].map(|which| {
            stretches
                .iter()
                .map(|stretch| size(spans, stretch)[which])
                .sum()
        });
        Some(Self {
            set,
            rows: first.rows.start..used.next_back().unwrap_or(first).rows.end,
            spans: spans.to_vec(),
            samples,
            span_rows,
        })
    }
}

/// The samples and the rows that a stretch has, summed over the spans.
fn size(spans: &[Span], stretch: &Stretch) -> [u64; 2] {
    spans.iter().fold([0, 0], |[samples, rows], span| {
        let its = stretch.rows_by_window.get(&span.window).unwrap_or(&0);
        [samples + its * span.channels.len() as u64, rows + its]
    })
}

/// One output channel.
#[derive(Clone, Debug)]
pub struct Band {
    /// From the lower edge of its lowest channel to the upper edge of its highest, in Hz.
    pub edges: Range<f64>,
    pub parts: Vec<Part>,
}

impl Band {
    /// The band of the selected channels whose frequency passes `takes`.
    pub fn new(observation: &Observation, takes: impl Fn(f64) -> bool) -> Self {
        let mut band = Self {
            edges: f64::INFINITY..f64::NEG_INFINITY,
            parts: Vec::new(),
        };
        for (set, selected) in observation.sets.iter().enumerate() {
            let mut spans = Vec::<Span>::new();
            for &window in selected.survey.windows.keys() {
                let Window {
                    frequencies,
                    widths,
                    ..
                } = &selected.set.windows[window];
                for channel in selected.channels[window]
                    .clone()
                    .filter(|&channel| takes(frequencies[channel]))
                {
                    let (centre, half) = (frequencies[channel], widths[channel] / 2.0);
                    band.edges =
                        band.edges.start.min(centre - half)..band.edges.end.max(centre + half);
                    match spans.last_mut() {
                        Some(span) if span.window == window && span.channels.end == channel => {
                            span.channels.end += 1
                        }
                        _ => spans.push(Span {
                            window,
                            channels: channel..channel + 1,
                        }),
                    }
                }
            }
            band.parts
                .extend(Part::new(set, &spans, &selected.survey.stretches));
        }
        band
    }

    /// This rank's share. The samples are lined up by set and then by row, and cut evenly.
    pub fn share(&self, observation: &Observation, ranks: &Ranks) -> Self {
        let (total, rank, count) = (self.samples(), ranks.rank() as u64, ranks.count() as u64);
        let mut before = 0;
        let own_part = |part: &Part| {
            let stretches = &observation.sets[part.set].survey.stretches;
            let owner = |stretch| {
                let [samples, _] = size(&part.spans, stretch);
                before += samples;
                (before - samples.div_ceil(2)) * count / total
            };
            let owners = Vec::from_iter(stretches.iter().map(owner));
            let [start, end] =
                [rank, rank + 1].map(|rank| owners.partition_point(|&owner| owner < rank));
            Part::new(part.set, &part.spans, &stretches[start..end])
        };
        Self {
            edges: self.edges.clone(),
            parts: self.parts.iter().filter_map(own_part).collect(),
        }
    }

    pub fn samples(&self) -> u64 {
        self.parts.iter().map(|part| part.samples).sum()
    }

    /// The memory of all its samples at once.
    pub fn bytes(&self, format: Format) -> u64 {
        self.parts
            .iter()
            .map(|part| format.bytes(part.samples, part.span_rows))
            .sum()
    }

    /// Each span with its set.
    pub fn spans<'a>(
        &'a self,
        observation: &'a Observation,
    ) -> impl Iterator<Item = (&'a SelectedSet, &'a Span)> {
        self.parts.iter().flat_map(|part| {
            part.spans
                .iter()
                .map(|span| (&observation.sets[part.set], span))
        })
    }

    /// Its distinct frequencies, ascending.
    pub fn frequencies(&self, observation: &Observation) -> Vec<f64> {
        let mut all = Vec::from_iter(
            self.spans(observation)
                .flat_map(|(selected, span)| span.frequencies(selected))
                .copied(),
        );
        all.sort_by(f64::total_cmp);
        all.dedup();
        all
    }

    /// The largest |u|, |v| and |w|, in wavelengths.
    pub fn reach(&self, observation: &Observation) -> [f64; 3] {
        self.spans(observation)
            .fold([0.0; 3], |reach, (selected, span)| {
                let per_metre = span
                    .frequencies(selected)
                    .iter()
                    .copied()
                    .fold(0.0, f64::max)
                    / LIGHT_SPEED;
                let metres = selected.survey.windows[&span.window].reach;
                std::array::from_fn(|axis| reach[axis].max(metres[axis] * per_metre))
            })
    }
}

/// Divides the distinct channels into `count` bands, as evenly as whole channels allow.
pub fn divide(observation: &Observation, whole: &Band, count: usize) -> Result<Vec<Band>> {
    let all = whole.frequencies(observation);
    ensure!(
        count <= all.len(),
        "--channels-out {count} is more than the {} selected channels",
        all.len()
    );
    let band = |index: usize| {
        let taken = all[index * all.len() / count]..=all[(index + 1) * all.len() / count - 1];
        Band::new(observation, |frequency| taken.contains(&frequency))
    };
    Ok((0..count).map(band).collect())
}
