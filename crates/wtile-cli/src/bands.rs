//! Output channels, and the pieces of the sets that each one covers.
//!
//! A run is a list of bands, a band is a list of parts, and a part is a range of one set's rows.
//! Any share of that tree can be worked on alone, and the results added.

use std::ops::Range;

use anyhow::{Result, ensure};
use wtile::LIGHT_SPEED;
use wtile_io::measurement_set::Window;

use crate::selection::{Observation, SelectedSet};
use crate::stream::Format;

/// Adjacent channels of one window.
#[derive(Clone, Debug)]
pub struct Span {
    pub window: usize,
    pub channels: Range<usize>,
}

impl Span {
    fn frequencies<'a>(&self, selected: &'a SelectedSet) -> &'a [f64] {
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
            let mut part = Part {
                set,
                rows: selected.survey.rows.clone(),
                spans: Vec::new(),
                samples: 0,
                span_rows: 0,
            };
            for (&window, survey) in &selected.survey.windows {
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
                    part.samples += survey.rows;
                    match part.spans.last_mut() {
                        Some(span) if span.window == window && span.channels.end == channel => {
                            span.channels.end += 1
                        }
                        _ => {
                            part.spans.push(Span {
                                window,
                                channels: channel..channel + 1,
                            });
                            part.span_rows += survey.rows;
                        }
                    }
                }
            }
            if !part.spans.is_empty() {
                band.parts.push(part);
            }
        }
        band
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

    /// The largest |u|, |v|, |w| and uv distance, in wavelengths.
    pub fn reach(&self, observation: &Observation) -> [f64; 4] {
        self.spans(observation)
            .fold([0.0; 4], |reach, (selected, span)| {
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
