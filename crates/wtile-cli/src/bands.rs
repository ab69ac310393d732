//! Output channels, and the pieces of the sets that each one covers.
//!
//! A run is a list of bands, a band is a list of parts, and a part is a range of one set's rows.
//! Any share of that tree can be worked on alone, and the results added.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, ensure};
use wtile::LIGHT_SPEED;
use wtile_io::measurement_set::Window;

use crate::ranks::Ranks;
use crate::selection::{Observation, SelectedSet};
use crate::survey::Stretch;

/// Adjacent channels of one window.
#[derive(Clone, Debug)]
pub struct Span {
    pub window: usize,
    pub channels: Range<usize>,
    /// The selected rows that the window has in the part.
    pub rows: u64,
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
}

impl Part {
    /// What the spans have in some stretches of the set, unless that is nothing.
    fn new(set: usize, mut spans: Vec<Span>, stretches: &[Stretch]) -> Option<Self> {
        let mut used = (stretches.iter()).filter(|stretch| samples_in(&spans, stretch) > 0);
        let first = used.next()?;
        let rows = first.rows.start..used.next_back().unwrap_or(first).rows.end;
        for span in &mut spans {
            span.rows = stretches.iter().map(|its| its.rows_of(span.window)).sum();
        }
        Some(Self { set, rows, spans })
    }

    /// The selected rows times their channels.
    pub fn samples(&self) -> u64 {
        let spans = self.spans.iter();
        spans
            .map(|span| span.rows * span.channels.len() as u64)
            .sum()
    }
}

fn samples_in(spans: &[Span], stretch: &Stretch) -> u64 {
    let of = |span: &Span| stretch.rows_of(span.window) * span.channels.len() as u64;
    spans.iter().map(of).sum()
}

/// One output channel.
#[derive(Clone, Debug)]
pub struct Band {
    /// From the lower edge of its lowest channel to the upper edge of its highest, in Hz.
    pub edges: Range<f64>,
    pub parts: Vec<Part>,
}

impl Band {
    /// The band of all selected channels.
    pub fn whole(observation: &Observation) -> Self {
        Self::several(observation, 1, |_| 0).swap_remove(0)
    }

    /// `count` bands, among which `index_of` divides the selected channels by their frequency.
    pub fn several(
        observation: &Observation,
        count: usize,
        index_of: impl Fn(f64) -> usize,
    ) -> Vec<Self> {
        let empty = Self {
            edges: f64::INFINITY..f64::NEG_INFINITY,
            parts: Vec::new(),
        };
        let mut bands = vec![empty; count];
        for (set, selected) in observation.sets.iter().enumerate() {
            let mut by_band = BTreeMap::<usize, Vec<Span>>::new();
            for &window in selected.survey.windows.keys() {
                let Window {
                    frequencies,
                    widths,
                    ..
                } = &selected.set.windows[window];
                for channel in selected.channels[window].clone() {
                    let (centre, half) = (frequencies[channel], widths[channel] / 2.0);
                    let index = index_of(centre);
                    let (edges, spans) =
                        (&mut bands[index].edges, by_band.entry(index).or_default());
                    *edges = edges.start.min(centre - half)..edges.end.max(centre + half);
                    match spans.last_mut() {
                        Some(span) if span.window == window && span.channels.end == channel => {
                            span.channels.end += 1
                        }
                        _ => spans.push(Span {
                            window,
                            channels: channel..channel + 1,
                            rows: 0,
                        }),
                    }
                }
            }
            for (index, spans) in by_band {
                (bands[index].parts).extend(Part::new(set, spans, &selected.survey.stretches));
            }
        }
        bands
    }

    /// This rank's share. The samples are lined up by set and then by row, and cut evenly.
    pub fn share(&self, observation: &Observation, ranks: &Ranks) -> Self {
        let (total, rank, count) = (self.samples(), ranks.rank() as u64, ranks.count() as u64);
        let mut before = 0;
        let own_part = |part: &Part| {
            let stretches = &observation.sets[part.set].survey.stretches;
            let owner = |stretch| {
                let samples = samples_in(&part.spans, stretch);
                before += samples;
                (before - samples.div_ceil(2)) * count / total
            };
            let owners = Vec::from_iter(stretches.iter().map(owner));
            let [start, end] =
                [rank, rank + 1].map(|rank| owners.partition_point(|&owner| owner < rank));
            Part::new(part.set, part.spans.clone(), &stretches[start..end])
        };
        Self {
            edges: self.edges.clone(),
            parts: self.parts.iter().filter_map(own_part).collect(),
        }
    }

    pub fn samples(&self) -> u64 {
        self.parts.iter().map(Part::samples).sum()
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
    let lowest = Vec::from_iter((1..count).map(|index| all[index * all.len() / count]));
    let index_of = |frequency| lowest.partition_point(|&lowest| lowest <= frequency);
    Ok(Band::several(observation, count, index_of))
}
