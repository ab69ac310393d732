//! Turns predicted lanes into the caller's correlations.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use fearless_simd::{Level, Simd, dispatch, f32x16, prelude::*};
use ndarray::{ArrayViewMut2, ArrayViewMut3, Axis};

use super::{BLOCK, Lookahead, add_product, deal, gather, row_bytes};
use crate::backend::{Direction, Pieces, Sink};
use crate::compression::Resampling;
use crate::plan::{Band, Chunk, Form, RowState};
use crate::polarization::Mixing;
use crate::report::SampleCounts;
use crate::simd::prefetch;
use crate::{Complex32, Error, Result};

/// Writes the chunk's samples from `read` to their places in `output`, and adds to the counts of
/// each plane. Rows that cannot be predicted become zero.
pub(crate) fn unpack(
    mixing: &Mixing,
    level: Level,
    mut output: ArrayViewMut3<Complex32>,
    (chunk, form): (&Chunk, Form),
    read: impl FnOnce(Pieces, Sink<Complex32>) -> Result<()>,
    counts: &mut [SampleCounts],
) -> Result<()> {
    let (pieces, piece_rows) = chunk.pieces(mixing.lanes(), form);
    // The rows ascend, so each piece owns a stretch of the output.
    let mut parts = Vec::new();
    let mut taken = 0;
    for rows in chunk.source_rows.chunks(piece_rows) {
        let end = rows[rows.len() - 1] + 1;
        let (part, rest) = output.split_at(Axis(0), end - taken);
        parts.push(Mutex::new((part, taken, SampleCounts::default())));
        (output, taken) = (rest, end);
    }
    let overflowed = AtomicBool::new(false);
    read(pieces, &|piece, samples| {
        let (part, first_row, counts) = &mut *parts[piece].lock().expect("each piece is read once");
        let channels = chunk.band.channels.len();
        let start = piece * piece_rows;
        let rows = chunk.source_rows[start..]
            .iter()
            .zip(&chunk.tags[start..])
            .take(piece_rows);
        let lookahead = Lookahead::new(&chunk.source_rows[start..], mixing, &chunk.band);
        let mut copy = vec![Complex32::ZERO; 4 * channels];
        let (compression, mut rest) = (chunk.compression(), samples);
        let mut expanded = vec![Complex32::ZERO; mixing.lanes() * channels];
        dispatch!(level, simd => {
            for (index, (row, tag)) in rows.enumerate() {
                let grade = form.grade(tag, compression);
                let length = compression.grades[grade].length as usize;
                let lanes = rest.split_off(..mixing.lanes() * length).expect("a piece has whole rows");
                tag.state.count(channels, counts);
                // An overflow in a grid spreads to every sample, so one of each lane is enough to check.
                if tag.state == RowState::Usable && lanes.iter().step_by(length).any(|value| !value.is_finite()) {
                    overflowed.store(true, Ordering::Relaxed);
                }
                let how = Resampling {
                    mirrored: tag.mirrored,
                    ahead: row_bytes(part, lookahead.rows_ahead(index)),
                    ..Resampling::new(Direction::Predict, grade, mixing.lanes())
                };
                let lanes = (tag.state == RowState::Usable).then_some(lanes);
                let row = part.index_axis_mut(Axis(0), row - *first_row);
                unpack_row(simd, (mixing, &chunk.band), how, lanes, [&mut expanded, &mut copy], row);
            }
        });
    })?;
    for part in parts {
        let (.., part_counts) = part.into_inner().expect("each piece was read");
        counts.iter_mut().for_each(|counts| *counts += part_counts);
    }
    if overflowed.into_inner() {
        Err(Error::Overflow)
    } else {
        Ok(())
    }
}

/// Without `lanes` the row becomes zero. `expanded` has room for them, and `copy` for four correlations.
#[inline(always)]
fn unpack_row<S: Simd>(
    simd: S,
    (mixing, band): (&Mixing, &Band),
    how: Resampling,
    lanes: Option<&[Complex32]>,
    [expanded, copy]: [&mut [Complex32]; 2],
    mut row: ArrayViewMut2<Complex32>,
) {
    let (channels, correlations) = (band.channels.len(), mixing.correlations);
    let stride = correlations.next_power_of_two();
    let adjacent = row
        .as_slice_mut()
        .filter(|_| band.contiguous && stride == correlations);
    let in_place = adjacent.is_some();
    let values = match adjacent {
        Some(values) => &mut values[band.channels[0] * stride..][..channels * stride],
        None => &mut copy[..channels * stride],
    };
    let ahead = if in_place { how.ahead } else { 0 };
    if let Some(lanes) = lanes {
        let (target, to_fetch) = if stride == 1 {
            (&mut *values, ahead)
        } else {
            (&mut *expanded, 0)
        };
        band.compression.resample(
            simd,
            Resampling {
                ahead: to_fetch,
                ..how
            },
            lanes,
            target,
        );
        match stride {
            1 => {}
            2 => mix::<S, 4>(simd, mixing, expanded, (values, ahead)),
            _ => mix::<S, 8>(simd, mixing, expanded, (values, ahead)),
        }
    } else {
        values.fill(Complex32::ZERO);
    }
    if !in_place {
        for (correlation, mut column) in row.columns_mut().into_iter().enumerate() {
            for (values, &channel) in copy.chunks_exact(stride).zip(&band.channels) {
                column[channel] = values[correlation];
            }
        }
    }
}

/// Writes `values`, which have `F` floats for each channel.
#[inline(always)]
fn mix<S: Simd, const F: usize>(
    simd: S,
    mixing: &Mixing,
    lanes: &[Complex32],
    (values, ahead): (&mut [Complex32], usize),
) {
    let channels = lanes.len() / mixing.lanes();
    let blocks = bytemuck::cast_slice_mut(values).chunks_mut(F * BLOCK);
    for (floats, first) in blocks.zip((0..channels).step_by(BLOCK)) {
        let mut sums = [f32x16::splat(simd, 0.0); F];
        for (index, lane) in mixing.lanes.iter().enumerate() {
            let samples = &lanes[index * channels + first..];
            let [re, im] = if samples.len() >= BLOCK {
                deal(simd, bytemuck::cast_slice(samples))
            } else {
                let mut tail = [Complex32::ZERO; BLOCK];
                tail[..samples.len()].copy_from_slice(samples);
                deal(simd, bytemuck::cast_slice(&tail))
            };
            for &(correlation, coefficient) in &lane.sources {
                let at = 2 * correlation % F;
                [sums[at], sums[at + 1]] =
                    add_product([sums[at], sums[at + 1]], coefficient, [re, im]);
            }
        }
        prefetch(simd, Some(floats), ahead);
        gather(sums, floats);
    }
}
