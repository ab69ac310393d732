//! Turns the caller's rows into weighted lanes: `[row, lane, channel]`, with zeros where a sample
//! is left out.

use std::sync::Mutex;

use fearless_simd::{Level, Simd, dispatch};

use super::weigh::{Weigher, adjacent};
use super::{copy_mirrored, gather};
use crate::backend::{Pieces, Source};
use crate::plan::{Band, Chunk, RowState, RowTag};
use crate::polarization::Mixing;
use crate::report::SampleCounts;
use crate::simd::{all_finite, prefetch};
use crate::visibility::Visibilities;
use crate::{Complex32, Result};

/// Rows that are not adjacent are fetched this far ahead of their turn.
const ROWS_AHEAD: usize = 4;

/// Hands the chunk's samples to `write`, trims its rows to what needs gridding, and adds to the
/// counts of each plane. `weights` gets what a predicted sample must be multiplied by to match.
pub(crate) fn pack(
    mixing: &Mixing,
    level: Level,
    visibilities: &Visibilities,
    chunk: &mut Chunk,
    (write, weights): (
        impl FnOnce(Pieces, Source<Complex32>) -> Result<()>,
        Option<&mut [f32]>,
    ),
    counts: &mut [SampleCounts],
) -> Result<()> {
    let (pieces, piece_rows) = chunk.pieces(mixing.lanes());
    let mut weights = weights.map(|weights| weights.chunks_mut(pieces.length));
    let rows = chunk
        .source_rows
        .chunks(piece_rows)
        .zip(chunk.tags.chunks_mut(piece_rows));
    let piece = |(rows, tags)| Piece {
        mixing,
        visibilities,
        band: &chunk.band,
        rows,
        tags,
        weights: weights.as_mut().and_then(Iterator::next),
        counts: Default::default(),
    };
    let parts: Vec<Mutex<Piece>> = rows.map(piece).map(Mutex::new).collect();
    write(pieces, &|index, samples| {
        let piece = &mut *parts[index].lock().expect("each piece is filled once");
        dispatch!(level, simd => piece.fill(simd, samples));
    })?;
    for part in parts {
        let piece = part.into_inner().expect("each piece was filled");
        counts
            .iter_mut()
            .zip(piece.counts)
            .for_each(|(counts, added)| *counts += added);
    }
    Ok(())
}

/// Rows that one thread packs.
struct Piece<'a> {
    mixing: &'a Mixing,
    visibilities: &'a Visibilities<'a>,
    band: &'a Band,
    rows: &'a [usize],
    tags: &'a mut [RowTag],
    weights: Option<&'a mut [f32]>,
    /// For each plane.
    counts: [SampleCounts; 4],
}

impl Piece<'_> {
    #[inline(always)]
    fn fill<S: Simd>(&mut self, simd: S, samples: &mut [Complex32]) {
        let (mixing, band, channels) = (self.mixing, self.band, self.band.channels.len());
        let Visibilities {
            data,
            weights,
            flags,
        } = self.visibilities;
        let plain = mixing.correlations == 1
            && weights.is_none()
            && flags.is_none()
            && self.weights.is_none();
        let scattered = self.rows[self.rows.len() - 1] - self.rows[0] >= self.rows.len();
        let mut weigher = Weigher::new(simd, mixing, self.visibilities, band);
        let mut unweighed = SampleCounts::default();
        let packed_rows = samples.chunks_exact_mut(mixing.lanes() * channels);
        for (index, ((&row, tag), packed)) in self
            .rows
            .iter()
            .zip(&mut *self.tags)
            .zip(packed_rows)
            .enumerate()
        {
            if scattered && let Some(&ahead) = self.rows.get(index + ROWS_AHEAD) {
                prefetch(simd, adjacent(data, ahead, band), 0);
                prefetch(
                    simd,
                    weights
                        .as_ref()
                        .and_then(|view| adjacent(view, ahead, band)),
                    0,
                );
                prefetch(
                    simd,
                    flags.as_ref().and_then(|view| adjacent(view, ahead, band)),
                    0,
                );
            }
            if tag.state != RowState::Usable {
                tag.state.count(channels, &mut unweighed);
                continue;
            }
            let in_place = if plain {
                adjacent(data, row, band)
            } else {
                None
            };
            if let Some(values) = in_place {
                copy_mirrored(values, tag.mirrored, packed);
            }
            if in_place.is_some() && all_finite(bytemuck::cast_slice(packed)) {
                unweighed.used += channels as u64;
                unweighed.weight_sum += channels as f64;
            } else {
                let (sign, start) = (if tag.mirrored { -1.0 } else { 1.0 }, index * packed.len());
                weigher.weigh(
                    row,
                    #[inline(always)]
                    |block| {
                        let range = block.lane * channels + block.channels.start
                            ..block.lane * channels + block.channels.end;
                        let weighted = [
                            block.value[0] * block.weight,
                            block.value[1] * (block.weight * sign),
                        ];
                        gather(
                            weighted,
                            bytemuck::cast_slice_mut(&mut packed[range.clone()]),
                        );
                        if let Some(kept) = &mut self.weights {
                            let gain = mixing.lanes[block.lane].sources.len() as f32 / mixing.hands;
                            gather([block.weight * gain], &mut kept[start..][range]);
                        }
                    },
                );
            }
            tag.live = live_channels(packed, channels);
        }
        for (plane, counts) in self.counts.iter_mut().enumerate().take(mixing.planes()) {
            *counts = weigher.counts(plane);
            *counts += unweighed;
        }
    }
}

/// The first channel in which any lane is not zero, and one past the last.
#[inline(always)]
fn live_channels(packed: &[Complex32], channels: usize) -> [u16; 2] {
    let (mut first, mut end) = (channels, 0);
    for lane in packed.chunks_exact(channels) {
        let is_live = |value: &Complex32| *value != Complex32::ZERO;
        first = lane[..first].iter().position(is_live).unwrap_or(first);
        end += lane[end..]
            .iter()
            .rposition(is_live)
            .map_or(0, |last| last + 1);
    }
    [first.min(end) as u16, end as u16]
}
