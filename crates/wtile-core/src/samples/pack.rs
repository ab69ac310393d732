//! Turns the caller's rows into weighted lanes: `[row, lane, sample]`, to which a channel that is
//! left out adds nothing.

use std::sync::Mutex;

use fearless_simd::{Level, Simd, dispatch};

use super::inputs::adjacent;
use super::weigh::Weigher;
use super::{Lookahead, STRIP_SAMPLES, WeightScales, bundles, is_bundled, mirror, row_bytes};
use crate::backend::{Direction, Pieces, Source};
use crate::compression::Resampling;
use crate::plan::{Band, Chunk, Form, RowState, RowTag};
use crate::polarization::Mixing;
use crate::report::SampleCounts;
use crate::simd::all_finite;
use crate::visibility::Visibilities;
use crate::{Complex32, Result};

/// Hands the chunk's samples to `write`, trims its rows to what needs gridding, and adds to the
/// counts of each plane. With `weights` the rows are neither compressed nor trimmed, and it gets what
/// the prediction of each channel must be multiplied by to match.
pub(super) fn pack(
    mixing: &Mixing,
    level: Level,
    visibilities: &Visibilities,
    chunk: &mut Chunk,
    (mut write, mut weights): (
        impl FnMut(Pieces, Source<Complex32>) -> Result<()>,
        Option<&mut [f32]>,
    ),
    (counts, scales): (&mut [SampleCounts], &mut WeightScales),
) -> Result<()> {
    loop {
        let targets = (&mut write, weights.as_deref_mut());
        let (added, largest) = pack_scaled((mixing, level, *scales), visibilities, chunk, targets)?;
        if !scales.settle(mixing, (&added, largest), visibilities.weights.is_some()) {
            (counts.iter_mut().zip(added)).for_each(|(counts, added)| *counts += added);
            return Ok(());
        }
    }
}

/// Returns the counts of each plane, and the largest value of each weight group.
fn pack_scaled(
    (mixing, level, scales): (&Mixing, Level, WeightScales),
    visibilities: &Visibilities,
    chunk: &mut Chunk,
    (write, weights): (
        impl FnOnce(Pieces, Source<Complex32>) -> Result<()>,
        Option<&mut [f32]>,
    ),
) -> Result<([SampleCounts; 4], [f32; 4])> {
    let form = match weights {
        Some(_) => Form::Channels,
        None => Form::Compressed,
    };
    let (pieces, piece_rows) = chunk.pieces(mixing.lanes(), form);
    let mut weights = weights.map(|weights| pieces.split(weights).into_iter());
    let firsts = (0..).step_by(piece_rows);
    let rows = firsts.map(|first| &chunk.source_rows[first..]);
    let rows = chunk.tags.chunks_mut(piece_rows).zip(rows);
    let piece = |(tags, rows)| Piece {
        mixing,
        visibilities,
        band: &chunk.band,
        form,
        rows,
        tags,
        weights: weights.as_mut().and_then(Iterator::next),
        scales,
        counts: Default::default(),
        largest_values: [0.0; 4],
    };
    let parts: Vec<Mutex<Piece>> = rows.map(piece).map(Mutex::new).collect();
    write(pieces, &|index, samples| {
        let piece = &mut *parts[index].lock().expect("each piece is filled once");
        match form == Form::Compressed && is_bundled(piece.band) {
            true => dispatch!(level, simd => piece.fill_by_bundles(simd, samples)),
            false => dispatch!(level, simd => piece.fill(simd, samples)),
        }
    })?;
    let (mut counts, mut largest) = ([SampleCounts::default(); 4], [0f32; 4]);
    for part in parts {
        let piece = part.into_inner().expect("each piece was filled");
        counts
            .iter_mut()
            .zip(piece.counts)
            .for_each(|(counts, added)| *counts += added);
        largest = std::array::from_fn(|group| largest[group].max(piece.largest_values[group]));
    }
    Ok((counts, largest))
}

/// Rows that one thread packs.
struct Piece<'a> {
    mixing: &'a Mixing,
    visibilities: &'a Visibilities<'a>,
    band: &'a Band,
    form: Form,
    /// Its own, which are as many as `tags`, and the chunk's rows after them.
    rows: &'a [usize],
    tags: &'a mut [RowTag],
    weights: Option<&'a mut [f32]>,
    scales: WeightScales,
    /// For each plane.
    counts: [SampleCounts; 4],
    /// For each weight group.
    largest_values: [f32; 4],
}

impl Piece<'_> {
    #[inline(always)]
    fn fill<S: Simd>(&mut self, simd: S, mut samples: &mut [Complex32]) {
        let (mixing, band, channels) = (self.mixing, self.band, self.band.channels.len());
        let Visibilities {
            data,
            weights,
            flags,
        } = self.visibilities;
        let plain = mixing.correlations == 1
            && weights.is_none()
            && flags.is_none()
            && self.scales.factors(0) == [1.0; 2]
            && self.weights.is_none();
        let lookahead = Lookahead::new(self.rows, mixing, band);
        let mut weigher = Weigher::new(simd, mixing, self.visibilities, band, self.scales);
        let mut unweighed = SampleCounts::default();
        let (compression, lanes) = (&*band.compression, mixing.lanes());
        for (index, (&row, tag)) in self.rows.iter().zip(&mut *self.tags).enumerate() {
            let grade = self.form.grade(tag, compression);
            let length = compression.grades[grade].length as usize;
            let packed = samples
                .split_off_mut(..lanes * length)
                .expect("a piece has whole rows");
            if tag.state != RowState::Usable {
                tag.state.count(channels, &mut unweighed);
                continue;
            }
            let rows_ahead = lookahead.rows_ahead(index);
            let how = Resampling {
                mirrored: tag.mirrored,
                ..Resampling::new(Direction::Image, grade, lanes)
            };
            let in_place = if plain {
                adjacent(data, row, band)
            } else {
                None
            };
            if let Some(values) = in_place {
                let ahead = row_bytes(data, rows_ahead);
                compression.resample(simd, Resampling { ahead, ..how }, values, packed);
            }
            if in_place.is_some() && all_finite(bytemuck::cast_slice(packed)) {
                unweighed.used += channels as u64;
                unweighed.weight_sum += channels as f64;
            } else {
                weigher.weigh(&[row], rows_ahead);
                compression.resample(simd, how, weigher.lanes(), packed);
            }
            match &mut self.weights {
                Some(kept) => keep_weights(
                    &weigher,
                    mixing,
                    &mut kept[index * lanes * channels..][..lanes * channels],
                ),
                None => tag.live = live_samples(packed, length),
            }
        }
        self.count(&weigher, unweighed);
    }

    #[inline(always)]
    fn fill_by_bundles<S: Simd>(&mut self, simd: S, samples: &mut [Complex32]) {
        let (channels, lanes) = (self.band.channels.len(), self.mixing.lanes());
        let mut weigher =
            Weigher::new(simd, self.mixing, self.visibilities, self.band, self.scales);
        let mut unweighed = SampleCounts::default();
        for bundle in bundles(self.tags, self.band) {
            let (rows, tags) = (&self.rows[bundle.clone()], &mut self.tags[bundle.clone()]);
            if tags[0].state != RowState::Usable {
                tags[0].state.count(rows.len() * channels, &mut unweighed);
                continue;
            }
            weigher.weigh(rows, rows.len());
            let weighed = weigher.lanes();
            let packed =
                samples[bundle.start * lanes * channels..].chunks_exact_mut(lanes * channels);
            for (index, (tag, packed)) in tags.iter_mut().zip(packed).enumerate() {
                for channel in 0..channels {
                    for lane in 0..lanes {
                        let value = weighed[lane * STRIP_SAMPLES + index * channels + channel];
                        packed[lane * channels + channel] = mirror(value, tag);
                    }
                }
                tag.live = live_samples(packed, channels);
            }
        }
        self.count(&weigher, unweighed);
    }

    fn count<S: Simd>(&mut self, weigher: &Weigher<S>, unweighed: SampleCounts) {
        self.largest_values = weigher.largest_values();
        for (plane, counts) in self
            .counts
            .iter_mut()
            .enumerate()
            .take(self.mixing.planes())
        {
            *counts = weigher.counts(plane);
            *counts += unweighed;
        }
    }
}

/// Writes what each lane's prediction of the latest row must be multiplied by to match it.
#[inline(always)]
fn keep_weights<S: Simd>(weigher: &Weigher<S>, mixing: &Mixing, kept: &mut [f32]) {
    let channels = kept.len() / mixing.lanes();
    for (lane, kept) in mixing.lanes.iter().zip(kept.chunks_exact_mut(channels)) {
        let gain = lane.sources.len() as f32 / mixing.hands;
        for (kept, weight) in kept.iter_mut().zip(weigher.weights(lane.weight_group)) {
            *kept = weight * gain;
        }
    }
}

/// The first sample in which any lane is not zero, and one past the last.
#[inline(always)]
fn live_samples(packed: &[Complex32], length: usize) -> [u16; 2] {
    let (mut first, mut end) = (length, 0);
    for lane in packed.chunks_exact(length) {
        let is_live = |value: &Complex32| *value != Complex32::ZERO;
        first = lane[..first].iter().position(is_live).unwrap_or(first);
        end += lane[end..]
            .iter()
            .rposition(is_live)
            .map_or(0, |last| last + 1);
    }
    [first.min(end) as u16, end as u16]
}
