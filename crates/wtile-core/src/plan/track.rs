//! Finds where a row passes from one box to the next.

use fearless_simd::{Simd, f64x8, mask16x16, prelude::*, u16x16, u64x8};

use super::{FREQUENCY_PADDING, Row, RowTag};
use crate::layout::Layout;

/// Samples that are placed at once.
pub(super) const LANES: usize = FREQUENCY_PADDING;
/// Adding this to a place leaves its box in the bits above [`FRACTION_BITS`], with no conversion.
const ROUNDER: f64 = (3u64 << 35) as f64;
const FRACTION_BITS: u32 = 16;
/// Boxes begin at whole places along U and V, and are centred on them along w.
const ORIGINS: [f64; 3] = [ROUNDER, ROUNDER, ROUNDER + 0.5];

/// What the planner needs of a row.
#[derive(Clone, Copy, Default)]
pub(super) struct Track {
    /// Boxes along U, V and w for each Hz.
    per_hz: [f64; 3],
    /// Counted within the chunk.
    pub row: u32,
    /// The first frequency that needs gridding, and one past the last.
    pub live: [u16; 2],
    /// What its items must share besides their box: the two A-terms, and whether they are mirrored.
    pub aterms: [u16; 2],
    pub mirrored: bool,
}

/// Makes the tracks of a layout.
pub(super) struct Tracker {
    boxes: [f64; 3],
    has_aterms: bool,
}

impl Tracker {
    pub fn new(layout: &Layout) -> Self {
        let (cells, thickness) = (
            layout.subgrid.box_cells as f64,
            layout.subgrid.slab_thickness,
        );
        Self {
            boxes: [cells, cells, thickness].map(f64::recip),
            has_aterms: layout.mixing.jones.is_some(),
        }
    }

    #[inline(always)]
    pub fn track(&self, number: usize, row: &Row, tag: &RowTag) -> Track {
        Track {
            per_hz: [0, 1, 2].map(|axis| row.per_hz[axis] * self.boxes[axis]),
            row: number as u32,
            live: tag.live.map(|sample| row.first_frequency + sample),
            aterms: tag.aterms,
            mirrored: tag.mirrored && self.has_aterms,
        }
    }
}

impl Track {
    /// The box at a frequency.
    #[inline(always)]
    pub fn place(&self, hz: f64) -> [i32; 3] {
        // Two roundings, exactly as in `changes`.
        [0, 1, 2].map(|axis| {
            ((hz * self.per_hz[axis] + ORIGINS[axis]).to_bits() >> FRACTION_BITS) as i32
        })
    }

    /// About how many runs it has.
    pub fn rough_runs(&self, frequencies: &[f64]) -> f64 {
        let [first, end] = self.live.map(usize::from);
        let width = frequencies[end - 1] - frequencies[first];
        let faces: f64 = self.per_hz.iter().map(|boxes| boxes.abs() * width).sum();
        (1.0 + faces).min((end - first) as f64)
    }

    /// A bit for each of eight frequencies that lies in another box than the one before it.
    /// `before` holds the places of the eight before them, and then their own.
    #[inline(always)]
    fn changes<S: Simd>(&self, simd: S, frequencies: &[f64], before: &mut [u64x8<S>; 3]) -> u64 {
        let hz = f64x8::from_slice(simd, frequencies);
        let mut differing = u64x8::splat(simd, 0);
        for axis in 0..3 {
            let places: u64x8<S> = (hz * self.per_hz[axis] + ORIGINS[axis]).bitcast();
            differing |= places ^ before[axis].slide::<7>(places);
            before[axis] = places;
        }
        differing.simd_ge(1 << FRACTION_BITS).to_bitmask()
    }

    /// Writes the first frequency of each run to `starts`, and returns how many there are. It may
    /// write [`LANES`] values more.
    #[inline(always)]
    pub fn split<S: Simd>(&self, simd: S, frequencies: &[f64], starts: &mut [u16]) -> usize {
        let [first, end] = self.live.map(usize::from);
        if end - first == 1 {
            starts[0] = self.live[0];
            return 1;
        }
        let mut numbers = u16x16::from_fn(simd, |lane| lane as u16) + self.live[0];
        // No place has these bits, so the first sample begins a run.
        let mut before = [u64x8::splat(simd, 0); 3];
        let mut runs = 0;
        for at in (first..end).step_by(LANES) {
            let (low, high) = frequencies[at..][..LANES].split_at(LANES / 2);
            let changes =
                self.changes(simd, low, &mut before) | self.changes(simd, high, &mut before) << 8;
            let changes = changes & !(u64::MAX << (end - at).min(LANES));
            let chosen = numbers.compress(mask16x16::from_bitmask(simd, changes));
            chosen.store_slice(&mut starts[runs..][..LANES]);
            runs += changes.count_ones() as usize;
            numbers += LANES as u16;
        }
        runs
    }
}
