//! Finds where a row passes from one box to the next.

use fearless_simd::{Simd, f64x8, prelude::*};

use super::{FREQUENCY_PADDING, Row};
use crate::layout::Layout;

/// Samples that are placed at once.
const LANES: usize = FREQUENCY_PADDING;

/// A row's boxes along U, V and w for each Hz.
pub(super) struct Track([f64; 3]);

impl Track {
    #[inline(always)]
    pub fn new(layout: &Layout, row: &Row) -> Self {
        let per_cell = (layout.subgrid.box_cells as f64).recip();
        let [u, v, w] = row.per_hz;
        Self([
            u * per_cell,
            v * per_cell,
            w * layout.subgrid.slab_thickness.recip(),
        ])
    }

    /// The box at a frequency.
    #[inline(always)]
    pub fn place(&self, hz: f64) -> [i32; 3] {
        let [u, v, w] = self.0;
        [floor(u * hz), floor(v * hz), floor(w * hz + 0.5)]
    }

    /// A number that changes with the box. Each index moves one way along the band, so none cancel.
    #[inline(always)]
    fn steps<S: Simd>(&self, simd: S, frequencies: &[f64]) -> f64x8<S> {
        let ([u, v, w], hz) = (self.0, f64x8::from_slice(simd, &frequencies[..LANES]));
        let across = (hz * v).floor().mul_add(1f64.copysign(v), (hz * u).floor());
        (hz * w + 0.5).floor().mul_add(1f64.copysign(w), across)
    }

    /// The first frequency of each run among the `live` ones, and then their end.
    #[inline(always)]
    pub fn split<'a, S: Simd>(
        &self,
        simd: S,
        frequencies: &[f64],
        live: [u16; 2],
        starts: &'a mut [u16],
    ) -> &'a [u16] {
        let (first, end) = (usize::from(live[0]), usize::from(live[1]));
        starts[0] = live[0];
        let mut runs = 1;
        if self.place(frequencies[first]) != self.place(frequencies[end - 1]) {
            let mut before = f64x8::splat(simd, self.steps(simd, &frequencies[first..])[0]);
            let mut block = first;
            while block < end {
                let count = (end - block).min(u64::BITS as usize);
                let (mut changes, mut offset) = (0, 0);
                while offset < count {
                    let steps = self.steps(simd, &frequencies[block + offset..]);
                    changes |= steps.simd_ne(before.slide::<7>(steps)).to_bitmask() << offset;
                    (before, offset) = (steps, offset + LANES);
                }
                changes &= u64::MAX >> (u64::BITS as usize - count);
                while changes != 0 {
                    starts[runs] = block as u16 + changes.trailing_zeros() as u16;
                    (runs, changes) = (runs + 1, changes & (changes - 1));
                }
                block += count;
            }
        }
        starts[runs] = live[1];
        &starts[..=runs]
    }
}

/// The floor of a value that is known to fit, without the checks of a cast: adding 1.5·2⁵² leaves a
/// whole number in the low bits.
#[inline(always)]
fn floor(value: f64) -> i32 {
    (value.floor() + (3u64 << 51) as f64).to_bits() as i32
}
