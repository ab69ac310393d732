//! Turns predicted lanes into the caller's correlations.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use fearless_simd::{Level, dispatch};
use ndarray::{ArrayViewMut2, ArrayViewMut3, Axis};

use crate::backend::{Pieces, Sink};
use crate::plan::{Band, Chunk, RowState, RowTag};
use crate::polarization::Mixing;
use crate::report::SampleCounts;
use crate::{Complex32, Error, Result};

/// Writes the chunk's samples from `read` to their places in `output`, and adds to the counts of
/// each plane. Rows that cannot be predicted become zero.
pub(crate) fn unpack(
    mixing: &Mixing,
    level: Level,
    mut output: ArrayViewMut3<Complex32>,
    chunk: &Chunk,
    read: impl FnOnce(Pieces, Sink<Complex32>) -> Result<()>,
    counts: &mut [SampleCounts],
) -> Result<()> {
    let (pieces, piece_rows) = chunk.pieces(mixing.lanes());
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
        let rows = chunk.source_rows[start..].iter().zip(&chunk.tags[start..]);
        let mut planar = vec![Complex32::ZERO; mixing.correlations * channels];
        dispatch!(level, _ => {
            for ((row, tag), lanes) in rows.zip(samples.chunks_exact(mixing.lanes() * channels)) {
                tag.state.count(channels, counts);
                // An overflow in the grid spreads to every sample, so one a row is enough to check.
                if tag.state == RowState::Usable && !lanes[0].is_finite() {
                    overflowed.store(true, Ordering::Relaxed);
                }
                let row = part.index_axis_mut(Axis(0), row - *first_row);
                unpack_row(mixing, &chunk.band, tag, lanes, &mut planar, row);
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

#[inline(always)]
fn unpack_row(
    mixing: &Mixing,
    band: &Band,
    tag: &RowTag,
    lanes: &[Complex32],
    planar: &mut [Complex32],
    mut row: ArrayViewMut2<Complex32>,
) {
    let (channels, correlations) = (band.channels.len(), mixing.correlations);
    let sign = if tag.mirrored { -1.0 } else { 1.0 };
    let unmirrored = |value: &Complex32| Complex32::new(value.re, value.im * sign);
    let usable = tag.state == RowState::Usable;
    let mut adjacent = (row.as_slice_mut().filter(|_| band.contiguous))
        .map(|values| &mut values[band.channels[0] * correlations..][..channels * correlations]);
    if let (Some(values), 1, true) = (&mut adjacent, correlations, usable) {
        for (value, sample) in values.iter_mut().zip(lanes) {
            *value = unmirrored(sample);
        }
        return;
    }
    planar.fill(Complex32::ZERO);
    for (lane, samples) in mixing
        .lanes
        .iter()
        .zip(lanes.chunks_exact(channels))
        .filter(|_| usable)
    {
        for &(correlation, coefficient) in &lane.sources {
            for (value, sample) in planar[correlation * channels..].iter_mut().zip(samples) {
                *value += coefficient * unmirrored(sample);
            }
        }
    }
    match (adjacent, correlations) {
        (Some(values), 2) => interleave::<2>(planar, values),
        (Some(values), 4) => interleave::<4>(planar, values),
        _ => {
            for (planar, mut values) in planar.chunks_exact(channels).zip(row.columns_mut()) {
                for (&value, &channel) in planar.iter().zip(&band.channels) {
                    values[channel] = value;
                }
            }
        }
    }
}

#[inline(always)]
fn interleave<const N: usize>(planar: &[Complex32], values: &mut [Complex32]) {
    let values = values.as_chunks_mut::<N>().0;
    let channels = values.len();
    let sources: [&[Complex32]; N] = std::array::from_fn(|i| &planar[i * channels..][..channels]);
    for (channel, values) in values.iter_mut().enumerate() {
        for (value, source) in values.iter_mut().zip(&sources) {
            *value = source[channel];
        }
    }
}
