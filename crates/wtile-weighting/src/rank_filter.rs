//! Keeps lone samples at the edge of the uv coverage from dominating the noise.

use rayon::prelude::*;

/// The window runs from this many cells before a cell to one fewer after it.
const REACH: usize = 8;

/// Caps each cell of a [y, x] grid at `level` times the mean of the non-zero cells around it.
pub(crate) fn rank_filter(values: &[f32], width: usize, level: f32) -> Vec<f32> {
    let height = values.len() / width;
    let window =
        |centre: usize, len: usize| centre.saturating_sub(REACH)..(centre + REACH).min(len);
    let mut filtered = vec![0.0; values.len()];
    let rows = filtered.par_chunks_mut(width).zip(values.par_chunks(width));
    rows.enumerate().for_each(|(y, (filtered, row))| {
        if row.iter().all(|&value| value == 0.0) {
            return;
        }
        // Summed afresh for each row: running sums would lose small values beside large ones.
        let (mut sums, mut counts) = (vec![0.0f32; width], vec![0u32; width]);
        for near in window(y, height) {
            for ((sum, count), &value) in sums
                .iter_mut()
                .zip(&mut counts)
                .zip(&values[near * width..])
            {
                *sum += value;
                *count += u32::from(value != 0.0);
            }
        }
        for (x, &value) in row.iter().enumerate().filter(|&(_, &value)| value != 0.0) {
            let sum: f32 = sums[window(x, width)].iter().sum();
            let count: u32 = counts[window(x, width)].iter().sum();
            filtered[x] = value.min(level * sum / count as f32);
        }
    });
    filtered
}
