//! Turns predicted lanes into the caller's correlations.

use std::sync::Mutex;

use fearless_simd::{Level, Simd, dispatch};
use ndarray::{ArrayViewMut2, ArrayViewMut3, Axis};

use super::mix::Mixer;
use super::{Lookahead, STRIP_SAMPLES, bundles, is_bundled, mirror, row_bytes, stretch};
use crate::backend::{Direction, Pieces, Sink};
use crate::compression::Resampling;
use crate::plan::{Band, Chunk, Form, RowState, RowTag};
use crate::polarization::Mixing;
use crate::report::SampleCounts;
use crate::simd::all_finite;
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
    let (mut parts, mut first_row) = (Vec::new(), 0);
    for (tags, start) in chunk.tags.chunks(piece_rows).zip((0..).step_by(piece_rows)) {
        let rows = &chunk.source_rows[start..];
        let end = rows[tags.len() - 1] + 1;
        let (own, rest) = output.split_at(Axis(0), end - first_row);
        parts.push(Mutex::new(Piece {
            mixing,
            band: &chunk.band,
            form,
            rows,
            tags,
            output: own,
            first_row,
            counts: SampleCounts::default(),
            overflowed: false,
        }));
        (output, first_row) = (rest, end);
    }
    read(pieces, &|index, samples| {
        let piece = &mut *parts[index].lock().expect("each piece is read once");
        match is_bundled(piece.band) {
            true => dispatch!(level, simd => piece.write_by_bundles(simd, samples)),
            false => dispatch!(level, simd => piece.write(simd, samples)),
        }
    })?;
    for part in parts {
        let piece = part.into_inner().expect("each piece was read");
        counts.iter_mut().for_each(|counts| *counts += piece.counts);
        if piece.overflowed {
            return Err(Error::Overflow);
        }
    }
    Ok(())
}

/// Rows that one thread writes.
struct Piece<'a, 'o> {
    mixing: &'a Mixing,
    band: &'a Band,
    form: Form,
    /// Its own, which are as many as `tags`, and the chunk's rows after them.
    rows: &'a [usize],
    tags: &'a [RowTag],
    /// The caller's rows from `first_row` on.
    output: ArrayViewMut3<'o, Complex32>,
    first_row: usize,
    counts: SampleCounts,
    overflowed: bool,
}

impl Piece<'_, '_> {
    #[inline(always)]
    fn write<S: Simd>(&mut self, simd: S, mut samples: &[Complex32]) {
        let (mixing, band, channels) = (self.mixing, self.band, self.band.channels.len());
        let lookahead = Lookahead::new(self.rows, mixing, band);
        let mut mixer = Mixer::new(mixing, channels);
        let mut copy = vec![Complex32::ZERO; mixer.stride * channels];
        for (index, (row, tag)) in self.rows.iter().zip(self.tags).enumerate() {
            let grade = self.form.grade(tag, &band.compression);
            let length = band.compression.grades[grade].length as usize;
            let lanes = samples
                .split_off(..mixing.lanes() * length)
                .expect("a piece has whole rows");
            tag.state.count(channels, &mut self.counts);
            let lanes = (tag.state == RowState::Usable).then_some(lanes);
            // An overflow in a grid spreads to every sample, so one of each lane is enough to check.
            self.overflowed |= lanes
                .is_some_and(|lanes| lanes.iter().step_by(length).any(|value| !value.is_finite()));
            let how = Resampling {
                mirrored: tag.mirrored,
                ahead: row_bytes(&self.output, lookahead.rows_ahead(index)),
                ..Resampling::new(Direction::Predict, grade, mixing.lanes())
            };
            let row = self.output.index_axis_mut(Axis(0), row - self.first_row);
            unpack_row(simd, (&mut mixer, band), how, lanes, &mut copy, row);
        }
    }

    #[inline(always)]
    fn write_by_bundles<S: Simd>(&mut self, simd: S, samples: &[Complex32]) {
        let (mixing, band) = (self.mixing, self.band);
        let (channels, lanes) = (band.channels.len(), mixing.lanes());
        let mut mixer = Mixer::new(mixing, STRIP_SAMPLES);
        let stride = mixer.stride;
        let mut copy = vec![Complex32::ZERO; stride * STRIP_SAMPLES];
        let mut rows = Vec::with_capacity(STRIP_SAMPLES);
        for bundle in bundles(self.tags, band) {
            let (tags, count) = (&self.tags[bundle.clone()], bundle.len() * channels);
            tags[0].state.count(count, &mut self.counts);
            let by_lane = mixer.lanes();
            if tags[0].state == RowState::Usable {
                let packed =
                    samples[bundle.start * lanes * channels..].chunks_exact(lanes * channels);
                for (index, (tag, packed)) in tags.iter().zip(packed).enumerate() {
                    for channel in 0..channels {
                        for lane in 0..lanes {
                            by_lane[lane * STRIP_SAMPLES + index * channels + channel] =
                                mirror(packed[lane * channels + channel], tag);
                        }
                    }
                }
                self.overflowed |= !all_finite(bytemuck::cast_slice(by_lane));
            } else {
                by_lane.fill(Complex32::ZERO);
            }
            rows.clear();
            rows.extend(self.rows[bundle].iter().map(|row| row - self.first_row));
            let in_place =
                stretch(&self.output, &rows, band).filter(|_| stride == mixing.correlations);
            let values = match in_place.clone() {
                Some(values) => &mut self.output.as_slice_mut().expect("in standard order")[values],
                None => &mut copy[..stride * count],
            };
            let ahead = if in_place.is_some() {
                size_of_val(values)
            } else {
                0
            };
            mixer.mix(simd, values, ahead);
            if in_place.is_none() {
                for (&row, values) in rows.iter().zip(copy.chunks_exact(stride * channels)) {
                    scatter(values, band, self.output.index_axis_mut(Axis(0), row));
                }
            }
        }
    }
}

/// Writes a copy of the band's part of a row, whose correlations are a power of two apart.
#[inline(always)]
fn scatter(copy: &[Complex32], band: &Band, mut row: ArrayViewMut2<Complex32>) {
    let correlations = row.ncols();
    let stride = correlations.next_power_of_two();
    for (index, &channel) in band.channels.iter().enumerate() {
        for (correlation, &value) in copy[index * stride..][..correlations].iter().enumerate() {
            row[[channel, correlation]] = value;
        }
    }
}

/// Without `lanes` the row becomes zero. `copy` has room for it.
#[inline(always)]
fn unpack_row<S: Simd>(
    simd: S,
    (mixer, band): (&mut Mixer, &Band),
    how: Resampling,
    lanes: Option<&[Complex32]>,
    copy: &mut [Complex32],
    mut row: ArrayViewMut2<Complex32>,
) {
    let (channels, stride) = (band.channels.len(), mixer.stride);
    let is_packed = band.contiguous && row.ncols() == stride;
    let adjacent = row.as_slice_mut().filter(|_| is_packed);
    let in_place = adjacent.is_some();
    let (values, ahead) = match adjacent {
        Some(values) => (
            &mut values[band.channels[0] * stride..][..channels * stride],
            how.ahead,
        ),
        None => (&mut *copy, 0),
    };
    if let Some(lanes) = lanes {
        let (target, to_fetch) = match stride {
            1 => (&mut *values, ahead),
            _ => (mixer.lanes(), 0),
        };
        let how = Resampling {
            ahead: to_fetch,
            ..how
        };
        band.compression.resample(simd, how, lanes, target);
        if stride > 1 {
            mixer.mix(simd, values, ahead);
        }
    } else {
        values.fill(Complex32::ZERO);
    }
    if !in_place {
        scatter(copy, band, row);
    }
}
