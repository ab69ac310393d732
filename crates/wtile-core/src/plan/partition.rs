//! Deals the rows of a chunk out to its wedges.

use std::ops::Range;

use fearless_simd::Simd;

use super::track::{Track, Tracker};
use super::{Chunk, RowTag};
use crate::simd::prefetch;

/// Steps in direction that wedges are made of.
const BINS: usize = 1024;
/// The rows that are looked at to place each cut.
const SAMPLES_PER_WEDGE: usize = 48;
/// Planning a row takes about as long as this many of its runs do.
const ROW_COST: f64 = 2.0;

fn is_live(tag: &RowTag) -> bool {
    tag.live[0] < tag.live[1]
}

/// The wedge of each direction.
pub(super) struct Cuts {
    lowest: f32,
    bins_per_direction: f32,
    wedge_of_bin: [u16; BINS],
}

impl Cuts {
    /// At most `wedges`, which take about equally long to plan.
    pub fn new(tracker: &Tracker, chunk: &Chunk, wedges: usize) -> Self {
        // Steps of the golden ratio, since even ones could keep in step with the baselines.
        let row = |step: usize| {
            ((step as f64 * 0.618_033_988_75).fract() * chunk.rows.len() as f64) as usize
        };
        let sampled = (0..(wedges - 1) * SAMPLES_PER_WEDGE).map(row);
        let sampled: Vec<_> = sampled
            .map(|row| (chunk.rows[row], chunk.tags[row]))
            .collect();
        let live = || sampled.iter().filter(|(_, tag)| is_live(tag));
        let directions = || live().map(|(_, tag)| tag.direction);
        let (lowest, highest) = (
            directions().fold(1.0, f32::min),
            directions().fold(0.0, f32::max),
        );
        let mut cuts = Self {
            lowest,
            bins_per_direction: BINS as f32 / (highest - lowest).max(1e-6),
            wedge_of_bin: [0; BINS],
        };
        let mut costs = [0.0; BINS];
        for (row, tag) in live() {
            let runs = tracker.track(0, row, tag).rough_runs(chunk.frequencies());
            costs[cuts.bin(tag)] += ROW_COST + runs;
        }
        let share = (costs.iter().sum::<f64>() / wedges as f64).max(1.0);
        let mut before = 0.0;
        for (wedge, cost) in cuts.wedge_of_bin.iter_mut().zip(costs) {
            *wedge = ((before / share) as usize).min(wedges - 1) as u16;
            before += cost;
        }
        cuts
    }

    pub fn wedges(&self) -> usize {
        usize::from(self.wedge_of_bin[BINS - 1]) + 1
    }

    #[inline(always)]
    fn bin(&self, tag: &RowTag) -> usize {
        (((tag.direction - self.lowest) * self.bins_per_direction) as u16 as usize).min(BINS - 1)
    }

    #[inline(always)]
    fn wedge(&self, tag: &RowTag) -> usize {
        self.wedge_of_bin[self.bin(tag)].into()
    }
}

/// The tracks of some adjacent rows, wedge by wedge. They are copies, so that a wedge reads them in order.
#[derive(Default)]
pub(super) struct Stretch {
    tracks: Vec<Track>,
    /// Where each wedge begins in `tracks`, and where the last ends.
    starts: Vec<usize>,
}

impl Stretch {
    #[inline(always)]
    pub fn fill(
        &mut self,
        simd: impl Simd,
        (tracker, cuts): (&Tracker, &Cuts),
        chunk: &Chunk,
        rows: Range<usize>,
    ) {
        let tags = &chunk.tags[rows.clone()];
        let mut next = vec![0; cuts.wedges() + 1];
        for tag in tags {
            next[cuts.wedge(tag) + 1] += usize::from(is_live(tag));
        }
        (0..cuts.wedges()).for_each(|wedge| next[wedge + 1] += next[wedge]);
        self.starts.clone_from(&next);
        self.tracks.resize(next[cuts.wedges()], Track::default());
        for ((number, row), tag) in rows.clone().zip(&chunk.rows[rows]).zip(tags) {
            if is_live(tag) {
                let next = &mut next[cuts.wedge(tag)];
                // The processor's own prefetching cannot follow this many wedges.
                prefetch(
                    simd,
                    self.tracks.get(*next..*next + 1),
                    4 * size_of::<Track>(),
                );
                self.tracks[*next] = tracker.track(number, row, tag);
                *next += 1;
            }
        }
    }

    pub fn tracks(&self, wedge: usize) -> &[Track] {
        &self.tracks[self.starts[wedge]..self.starts[wedge + 1]]
    }
}
