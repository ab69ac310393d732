//! Chooses which rows go into each chunk.

use std::ops::Range;

use rayon::prelude::*;

use super::sort::Classified;
use super::{Band, MAX_BAND_CHANNELS, copies};
use crate::aterm::ATermSettings;
use crate::backend::Preferences;
use crate::layout::Layout;
use crate::memory::Capacity;
use crate::visibility::{Baselines, Coordinates};
use crate::{Complex32, LIGHT_SPEED};

/// Rows are sorted at most this many chunks at a time, so that memory does not grow with the data.
const SORTED_CHUNKS: usize = 32;

/// The runs that a row may have beyond the widths of boxes that it spans: its first, and one for each axis.
const LOOSE_RUNS: usize = 4;

/// The steps in direction of all time slots together.
const DIRECTION_STEPS: usize = 4096;

/// The rows of one call, with what the planner needs to place them.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub layout: &'a Layout,
    pub coordinates: &'a Coordinates<'a>,
    pub aterms: Option<(&'a ATermSettings, &'a Baselines<'a>)>,
}

impl Input<'_> {
    /// A row in the plan's coordinates and whether it was mirrored, unless its uvw is not finite.
    #[inline(always)]
    pub fn project(&self, row: usize) -> Option<([f64; 3], bool)> {
        let uvw = self.coordinates.finite_uvw(row)?;
        let field = &self.layout.field;
        let per_hz = field.project(uvw.map(|metres| metres * (1.0 / LIGHT_SPEED)));
        let mirrored = per_hz[0] < 0.0;
        Some((
            per_hz.map(|value| if mirrored { -value } else { value }),
            mirrored,
        ))
    }

    #[inline]
    pub fn time_slot(&self, row: usize) -> usize {
        self.aterms.map_or(0, |(aterms, baselines)| {
            aterms.time_slot(baselines.times[row])
        })
    }
}

/// A number from 0 to 1 that grows with a row's angle in the uv plane.
#[inline]
pub(crate) fn direction([u, v, _]: [f64; 3]) -> f32 {
    (0.5 + 0.5 * v / (u + v.abs() + f64::MIN_POSITIVE)) as f32
}

/// Some rows of a call, in the order in which they are gridded.
///
/// A row is a line from the origin of the uv plane, so rows of like direction share their boxes and
/// rows of unlike direction share none. Rows of one time slot share their A-terms.
pub(crate) struct RowOrder<'a> {
    input: Input<'a>,
    rows: Range<usize>,
    /// By time slot and then by step in direction; absent to keep the caller's order.
    sorted: Option<Classified>,
    /// One, unless it is by direction.
    direction_steps: usize,
}

impl<'a> RowOrder<'a> {
    /// The most rows in one order, for bands of about so many `channels`.
    pub fn most_rows(capacity: &Capacity, channels: usize) -> usize {
        (SORTED_CHUNKS * Self::chunk_rows(capacity, channels)).min(u32::MAX as usize)
    }

    /// An upper bound on its memory: a class and a position for each row that it may have to sort.
    pub fn bytes(layout: &Layout, capacity: &Capacity, liked: &Preferences) -> usize {
        let fewest_channels = match layout.mixing.jones {
            Some(_) => 1,
            None => liked.least_gathered_bytes / Self::channel_bytes(layout),
        };
        Self::most_rows(capacity, fewest_channels) * 2 * size_of::<u32>()
    }

    fn channel_bytes(layout: &Layout) -> usize {
        layout.mixing.correlations * size_of::<Complex32>()
    }

    fn chunk_rows(capacity: &Capacity, channels: usize) -> usize {
        capacity
            .chunk_rows
            .min(capacity.chunk_samples / channels.clamp(1, MAX_BAND_CHANNELS))
    }

    /// For bands of about so many `channels`.
    pub fn new(
        input: Input<'a>,
        rows: Range<usize>,
        channels: usize,
        (capacity, liked): (&Capacity, &Preferences),
    ) -> Self {
        let each = || rows.clone().into_par_iter().with_min_len(1 << 12);
        let in_time_order = input.aterms.is_none_or(|(_, baselines)| {
            each().all(|row| row == rows.start || baselines.times[row - 1] <= baselines.times[row])
        });
        let slots = match input.aterms {
            Some((aterms, _)) if !in_time_order => 0..aterms.times.len(),
            _ => input.time_slot(rows.start)..input.time_slot(rows.end - 1) + 1,
        };
        // Rows that share a chunk anyway gain nothing by being gathered.
        let by_direction = channels * Self::channel_bytes(input.layout)
            >= liked.least_gathered_bytes
            && rows.len() / slots.len() > Self::chunk_rows(capacity, channels);
        let steps = if by_direction {
            DIRECTION_STEPS.div_ceil(slots.len())
        } else {
            1
        };
        let class = |offset: usize| {
            let row = rows.start + offset;
            let direction = input
                .project(row)
                .map_or(0.0, |(per_hz, _)| direction(per_hz));
            let step = ((direction * steps as f32) as usize).min(steps - 1);
            (input.time_slot(row) - slots.start) * steps + step
        };
        let sorted = (by_direction || !in_time_order)
            .then(|| Classified::new(rows.len(), slots.len() * steps, class));
        Self {
            input,
            rows,
            sorted,
            direction_steps: steps,
        }
    }

    #[inline]
    fn row(&self, position: usize) -> usize {
        self.rows.start
            + self
                .sorted
                .as_ref()
                .map_or(position, |sorted| sorted.number(position))
    }

    /// A direction below which no row lies from this position on.
    pub fn swept_before(&self, position: usize) -> f32 {
        let (Some(sorted), steps) = (&self.sorted, self.direction_steps) else {
            return 0.0;
        };
        let last_slot = sorted.class(self.rows.len() - 1) / steps;
        sorted.class(position).saturating_sub(last_slot * steps) as f32 / steps as f32
    }

    /// The rows at these positions, ascending.
    pub fn collect(&self, positions: Range<usize>, rows: &mut Vec<usize>) {
        let row = |offset: usize| self.rows.start + offset;
        rows.clear();
        match &self.sorted {
            Some(sorted) => sorted
                .ascending(positions)
                .for_each(|offset| rows.push(row(offset))),
            None => rows.par_extend(positions.into_par_iter().with_min_len(1 << 14).map(row)),
        }
    }

    /// The positions of each chunk, and an upper bound on its runs.
    pub fn chunks(&self, band: &Band, capacity: &Capacity) -> Vec<(Range<usize>, usize)> {
        let (channels, count) = (band.channels.len(), self.rows.len());
        let most_rows = Self::chunk_rows(capacity, channels);
        let most_per_row = channels * copies(self.input.layout);
        let block = (capacity.chunk_runs / most_per_row)
            .min(most_rows)
            .div_ceil(16)
            .min(512);
        let bound = self.run_bound(band);
        let bounds: Vec<usize> = (0..count.div_ceil(block))
            .into_par_iter()
            .with_min_len(4096 / block)
            .map(|index| {
                (index * block..count.min((index + 1) * block))
                    .map(&bound)
                    .sum()
            })
            .collect();

        let mut chunks = Vec::new();
        let mut start = 0;
        while start < count {
            let limit = self.slot_limit(start..count.min(start + most_rows), capacity);
            let (mut end, mut runs) = (start, 0);
            while end < limit && runs + bounds[end / block] <= capacity.chunk_runs {
                runs += bounds[end / block];
                end = limit.min((end / block + 1) * block);
            }
            chunks.push((start..end, runs));
            start = end;
        }
        chunks
    }

    /// The most runs that the row at a position can have: one for each face of a box that it crosses.
    fn run_bound(&self, band: &Band) -> impl Fn(usize) -> usize + Sync {
        let subgrid = &self.input.layout.subgrid;
        let (channels, copies) = (band.channels.len(), copies(self.input.layout));
        let per_cell = band.width() / subgrid.box_cells as f64;
        let per_wavelength = band.width() / subgrid.slab_thickness;
        move |position| {
            // No row could have a tighter bound, so none need be read.
            if channels <= LOOSE_RUNS {
                return channels * copies;
            }
            let Some((per_hz, _)) = self.input.project(self.row(position)) else {
                return 0;
            };
            let [u, v, w] = per_hz.map(f64::abs);
            let faces = (u + v) * per_cell + w * per_wavelength;
            (faces as usize).saturating_add(LOOSE_RUNS).min(channels) * copies
        }
    }

    /// The end of the longest stretch of `positions` whose A-terms fit a chunk.
    fn slot_limit(&self, positions: Range<usize>, capacity: &Capacity) -> usize {
        let Some((aterms, _)) = self.input.aterms else {
            return positions.end;
        };
        let slot = |position: usize| self.input.time_slot(self.row(position));
        let beyond = slot(positions.start) + capacity.chunk_aterms / aterms.antennas;
        let (mut fits, mut end) = (positions.start + 1, positions.end);
        while fits < end {
            let middle = (fits + end) / 2;
            match slot(middle) < beyond {
                true => fits = middle + 1,
                false => end = middle,
            }
        }
        end
    }
}
