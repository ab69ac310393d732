//! Keeps lone samples at the edge of the uv coverage from dominating the noise.

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

/// The window runs from this many cells before a cell to one fewer after it.
const REACH: usize = 8;

/// Caps each cell of a [y, x] grid at `level` times the mean of the non-zero cells around it.
pub(crate) fn rank_filter(values: &[f32], width: usize, level: f32) -> Vec<f32> {
    let height = values.len() / width;
    let mut filtered = vec![0.0; values.len()];
    let rows = filtered.par_chunks_mut(width).zip(values.par_chunks(width));
    let scratch = || [(); 3].map(|()| vec![0.0; width + 2 * REACH]);
    rows.enumerate().for_each_init(scratch, |[sums, counts, spare], (y, (filtered, row))| {
        if row.iter().all(|&value| value == 0.0) {
            return;
        }
        let near = &values[y.saturating_sub(REACH) * width..(y + REACH).min(height) * width];
        dispatch!(Level::new(), _ => {
            // Summed afresh for each row: running sums would lose small values beside large ones.
            sums.fill(0.0);
            counts.fill(0.0);
            for near in near.chunks_exact(width) {
                for ((sum, count), &value) in sums[REACH..].iter_mut().zip(&mut counts[REACH..]).zip(near) {
                    *sum += value;
                    *count += f32::from(value != 0.0);
                }
            }
            sum_windows(sums, spare);
            sum_windows(counts, spare);
            for ((out, &value), (sum, count)) in filtered.iter_mut().zip(row).zip(sums.iter().zip(&*counts)) {
                *out = value.min(level * sum / count.max(1.0));
            }
        })
    });
    filtered
}

/// Each value becomes the sum of the window that starts with it, doubling in width with each step.
#[inline(always)]
fn sum_windows(values: &mut Vec<f32>, spare: &mut Vec<f32>) {
    for step in (0..=REACH.ilog2()).map(|power| 1 << power) {
        for ((sum, first), second) in spare.iter_mut().zip(&*values).zip(&values[step..]) {
            *sum = first + second;
        }
        std::mem::swap(values, spare);
    }
}
