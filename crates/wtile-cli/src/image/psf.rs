//! The samples that give a PSF: those of 1 Jy at the image's centre, with the first plane's weights.

use std::f64::consts::TAU;

use anyhow::Result;
use ndarray::ArrayView3;
use rayon::prelude::*;
use wtile::{Complex32, LIGHT_SPEED, Visibilities};

use crate::stream::{Batch, LanesMut};

/// The samples that are copied beside those of a PSF at a time.
const JOINT_SAMPLES: usize = 1 << 20;
/// The least that a thread fills at a time.
const TASK_SAMPLES: usize = 1 << 13;

/// Gives one of the `lanes` that each sample has the visibility of 1 Jy at (l, m).
pub fn set_unit_source(
    batch: &Batch,
    [l, m]: [f64; 2],
    values: &mut [Complex32],
    lanes: usize,
    lane: usize,
) {
    let squared = l * l + m * m;
    if squared == 0.0 {
        return (values.par_chunks_mut(TASK_SAMPLES * lanes)).for_each(|values| {
            (values[lane..].iter_mut().step_by(lanes)).for_each(|value| *value = Complex32::ONE)
        });
    }
    let n_minus_one = -squared / (1.0 + (1.0 - squared).sqrt());
    let (uvw, frequencies) = (batch.uvw(), batch.frequencies());
    let rows = values.par_chunks_mut(frequencies.len() * lanes).enumerate();
    rows.for_each(|(row, values)| {
        let metres = uvw[[row, 0]] * l + uvw[[row, 1]] * m + uvw[[row, 2]] * n_minus_one;
        let turns_per_hz = metres / LIGHT_SPEED;
        for (value, hz) in values[lane..].iter_mut().step_by(lanes).zip(frequencies) {
            *value = Complex32::cis((TAU * (turns_per_hz * hz).fract()) as f32);
        }
    });
}

/// Samples of the image's planes, each followed by that of the PSF.
#[derive(Default)]
pub struct Joint {
    values: Vec<Complex32>,
    weights: Vec<f32>,
}

impl Joint {
    /// Calls `visit` on one piece of the batch after another.
    pub fn each_piece(
        &mut self,
        batch: &Batch,
        mut planes: LanesMut,
        shift: [f64; 2],
        mut visit: impl FnMut(&Batch, &Visibilities) -> Result<()>,
    ) -> Result<()> {
        let (rows, channels, width) = planes.values().dim();
        let piece_rows = JOINT_SAMPLES.div_ceil(channels);
        for first in (0..rows).step_by(piece_rows) {
            let piece = batch.piece(first..rows.min(first + piece_rows));
            let shape = [piece.rows.len(), channels, width + 1];
            let own = planes.split_off(shape[0]);
            let values = widened(own.values, width, &mut self.values);
            set_unit_source(&piece, shift, values, width + 1, width);
            let weights = widened(own.weights, width, &mut self.weights);
            let visibilities = Visibilities::new(ArrayView3::from_shape(shape, values)?);
            visit(
                &piece,
                &visibilities.with_weights(ArrayView3::from_shape(shape, weights)?),
            )?;
        }
        Ok(())
    }
}

/// Copies samples of `width` values to `out`, each followed by its first value again.
fn widened<'a, T: bytemuck::Pod + Send + Sync>(
    samples: &[T],
    width: usize,
    out: &'a mut Vec<T>,
) -> &'a mut [T] {
    let count = samples.len() / width * (width + 1);
    if out.len() < count {
        *out = bytemuck::zeroed_vec(count);
    }
    let tasks = out[..count].par_chunks_mut(TASK_SAMPLES * (width + 1));
    (tasks.zip(samples.par_chunks(TASK_SAMPLES * width))).for_each(|(out, samples)| {
        for lane in 0..=width {
            let given = samples[lane % width..].iter().step_by(width);
            (out[lane..].iter_mut().step_by(width + 1).zip(given))
                .for_each(|(out, its)| *out = *its);
        }
    });
    &mut out[..count]
}
