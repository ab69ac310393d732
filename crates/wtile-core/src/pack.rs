//! Turns the caller's rows into weighted lanes: `[row, lane, channel]`, with zeros where a sample
//! is left out.

use std::sync::Mutex;

use fearless_simd::{Level, dispatch};
use ndarray::{ArrayView3, ArrayViewMut3, Axis, aview1};

use crate::aterm::JonesKind;
use crate::backend::{Pieces, Source};
use crate::error::check_shape;
use crate::plan::{Band, Chunk, RowState, RowTag};
use crate::polarization::{Lane, Mixing};
use crate::report::SampleCounts;
use crate::simd::all_finite;
use crate::visibility::{Visibilities, usable_weight};
use crate::{Complex32, Error, Result};

/// Counts for each weight group. There are at most as many groups as planes.
type GroupCounts = [SampleCounts; 4];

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
    let parts: Vec<_> = (chunk.tags.chunks_mut(piece_rows))
        .map(|tags| {
            Mutex::new((
                tags,
                weights.as_mut().and_then(Iterator::next),
                GroupCounts::default(),
            ))
        })
        .collect();
    write(pieces, &|piece, samples| {
        let (tags, weights, counts) = &mut *parts[piece].lock().expect("each piece is filled once");
        let mut packer = Packer::new(mixing, visibilities, &chunk.band);
        let rows = &chunk.source_rows[piece * piece_rows..];
        dispatch!(level, _ => packer.pack_rows(rows, tags, (samples, weights.as_deref_mut()), counts));
    })?;
    for part in parts {
        let (.., groups) = part.into_inner().expect("each piece was filled");
        for (counts, &group) in counts.iter_mut().zip(&mixing.plane_groups) {
            *counts += groups[group];
        }
    }
    Ok(())
}

impl Mixing {
    /// Writes the weight that each sample has in each plane, zero where it is left out, and counts
    /// the samples of each plane. If `values` is given, the samples' values in each plane go there,
    /// which needs A-terms that are scalar at most. Both are `[row, channel, plane]`.
    pub fn reduce(
        &self,
        visibilities: &Visibilities,
        mut weights: ArrayViewMut3<f32>,
        mut values: Option<ArrayViewMut3<Complex32>>,
    ) -> Result<Vec<SampleCounts>> {
        let (rows, channels, _) = visibilities.data.dim();
        visibilities.check([rows, channels, self.correlations])?;
        check_shape(
            "the planes' weights",
            weights.shape(),
            &[rows, channels, self.planes()],
        )?;
        if let Some(values) = &values {
            check_shape("the planes' values", values.shape(), weights.shape())?;
            if let Some(kind) = self.jones.filter(|&kind| kind != JonesKind::Scalar) {
                let expected = "scalar, for values to be reduced to planes";
                return Err(Error::invalid(
                    "the kind of A-term",
                    format!("{kind:?}"),
                    expected,
                ));
            }
        }
        let band = Band {
            channels: (0..channels).collect(),
            contiguous: true,
            ..Band::default()
        };
        let mut packer = Packer::new(self, visibilities, &band);
        let mut counts = GroupCounts::default();
        let mut mixed = vec![Complex32::ZERO; channels];
        dispatch!(Level::new(), _ => for row in (0..rows).filter(|_| channels > 0) {
            packer.weigh(row, &mut counts);
            let mut planes = weights.index_axis_mut(Axis(0), row);
            for (mut plane, &group) in planes.columns_mut().into_iter().zip(&self.plane_groups) {
                plane.assign(&aview1(&packer.joint[group * channels..][..channels]));
            }
            let Some(values) = &mut values else { continue };
            packer.joint.iter_mut().for_each(|weight| *weight = f32::from(*weight > 0.0));
            let mut planes = values.index_axis_mut(Axis(0), row);
            for (mut plane, lane) in planes.columns_mut().into_iter().zip(&self.lanes) {
                packer.mix(lane, 1.0, &mut mixed);
                plane.assign(&aview1(&mixed));
            }
        });
        Ok(self
            .plane_groups
            .iter()
            .map(|&group| counts[group])
            .collect())
    }
}

/// One row at a time, with each correlation's channels made adjacent so that the loops vectorise.
struct Packer<'a> {
    mixing: &'a Mixing,
    visibilities: &'a Visibilities<'a>,
    band: &'a Band,
    /// `[correlation, channel]`.
    values: Vec<Complex32>,
    weights: Vec<f32>,
    flags: Vec<bool>,
    usable: Vec<f32>,
    /// `[weight group, channel]`.
    joint: Vec<f32>,
}

impl<'a> Packer<'a> {
    fn new(mixing: &'a Mixing, visibilities: &'a Visibilities<'a>, band: &'a Band) -> Self {
        let length = mixing.correlations * band.channels.len();
        Self {
            mixing,
            visibilities,
            band,
            values: vec![Complex32::ZERO; length],
            weights: vec![1.0; length],
            flags: vec![false; length],
            usable: vec![0.0; length],
            joint: vec![0.0; mixing.weight_groups.len() * band.channels.len()],
        }
    }

    #[inline(always)]
    fn pack_rows(
        &mut self,
        rows: &[usize],
        tags: &mut [RowTag],
        (samples, mut kept_weights): (&mut [Complex32], Option<&mut [f32]>),
        counts: &mut GroupCounts,
    ) {
        let channels = self.band.channels.len();
        let Visibilities {
            data,
            weights,
            flags,
        } = self.visibilities;
        let plain = self.mixing.correlations == 1
            && weights.is_none()
            && flags.is_none()
            && kept_weights.is_none();
        let packed_rows = samples.chunks_exact_mut(self.mixing.lanes() * channels);
        for (index, ((&row, tag), packed)) in rows.iter().zip(tags).zip(packed_rows).enumerate() {
            if tag.state != RowState::Usable {
                counts
                    .iter_mut()
                    .for_each(|counts| tag.state.count(channels, counts));
                continue;
            }
            let sign = if tag.mirrored { -1.0 } else { 1.0 };
            if plain
                && let Some(values) = adjacent(data, row, self.band)
                && copy_if_finite(values, sign, packed)
            {
                counts[0].used += channels as u64;
                counts[0].weight_sum += channels as f64;
            } else {
                self.weigh(row, counts);
                for (lane, packed) in self
                    .mixing
                    .lanes
                    .iter()
                    .zip(packed.chunks_exact_mut(channels))
                {
                    self.mix(lane, sign, packed);
                }
            }
            if let Some(kept) = &mut kept_weights {
                self.write_weights(&mut kept[index * packed.len()..]);
            }
            let is_live = |&channel: &usize| {
                packed[channel..]
                    .iter()
                    .step_by(channels)
                    .any(|&value| value != Complex32::ZERO)
            };
            tag.live = match (0..channels).find(is_live) {
                Some(first) => [first, (0..channels).rfind(is_live).unwrap_or(first) + 1],
                None => [0, 0],
            }
            .map(|channel| channel as u16);
        }
    }

    /// Reads a row, and fills `joint` with the weights of its samples.
    #[inline(always)]
    fn weigh(&mut self, row: usize, counts: &mut GroupCounts) {
        let (band, channels) = (self.band, self.band.channels.len());
        gather(&self.visibilities.data, row, band, &mut self.values);
        if let Some(weights) = &self.visibilities.weights {
            gather(weights, row, band, &mut self.weights);
        }
        if let Some(flags) = &self.visibilities.flags {
            gather(flags, row, band, &mut self.flags);
        }
        let inputs = self.values.iter().zip(&self.weights).zip(&self.flags);
        for (usable, ((&value, &weight), &flagged)) in self.usable.iter_mut().zip(inputs) {
            *usable = usable_weight(value, weight, flagged);
        }
        let factor = self.mixing.hands.powi(2);
        let groups = self
            .mixing
            .weight_groups
            .iter()
            .zip(self.joint.chunks_exact_mut(channels));
        for ((members, joint), counts) in groups.zip(counts) {
            joint.copy_from_slice(&self.usable[members[0] * channels..][..channels]);
            for member in &members[1..] {
                for (joint, &other) in joint.iter_mut().zip(&self.usable[member * channels..]) {
                    *joint = if other < *joint { other } else { *joint };
                }
            }
            let (mut used, mut invalid) = (0u32, 0u32);
            for joint in joint.iter_mut() {
                used += u32::from(*joint > 0.0);
                invalid += u32::from(*joint < 0.0);
                *joint = if *joint > 0.0 { *joint * factor } else { 0.0 };
            }
            counts.used += u64::from(used);
            counts.invalid_data += u64::from(invalid);
            counts.flagged += channels as u64 - u64::from(used + invalid);
            counts.weight_sum += sum(joint);
        }
    }

    #[inline(always)]
    fn write_weights(&self, kept: &mut [f32]) {
        let channels = self.band.channels.len();
        for (lane, kept) in self
            .mixing
            .lanes
            .iter()
            .zip(kept.chunks_exact_mut(channels))
        {
            let gain = lane.sources.len() as f32 / self.mixing.hands;
            for (kept, weight) in kept
                .iter_mut()
                .zip(&self.joint[lane.weight_group * channels..])
            {
                *kept = weight * gain;
            }
        }
    }

    #[inline(always)]
    fn mix(&self, lane: &Lane, sign: f32, packed: &mut [Complex32]) {
        let channels = packed.len();
        let weights = &self.joint[lane.weight_group * channels..][..channels];
        let source = |index: usize| {
            let (correlation, coefficient) = lane.sources[index];
            (
                &self.values[correlation * channels..][..channels],
                coefficient.conj() / self.mixing.hands,
            )
        };
        // A select, not a product, since NaN times a weight of zero is NaN.
        let weighted = |value: Complex32, weight: f32| {
            let re = if weight > 0.0 { value.re * weight } else { 0.0 };
            let im = if weight > 0.0 {
                value.im * weight * sign
            } else {
                0.0
            };
            Complex32::new(re, im)
        };
        let (first, a) = source(0);
        if lane.sources.len() == 1 {
            for channel in 0..channels {
                packed[channel] = weighted(first[channel] * a.re, weights[channel]);
            }
        } else {
            let (second, b) = source(1);
            for channel in 0..channels {
                packed[channel] =
                    weighted(first[channel] * a + second[channel] * b, weights[channel]);
            }
        }
    }
}

/// The band's part of a row, if it is one stretch of memory.
#[inline(always)]
fn adjacent<'a, T>(view: &ArrayView3<'a, T>, row: usize, band: &Band) -> Option<&'a [T]> {
    let correlations = view.dim().2;
    let values = view
        .index_axis_move(Axis(0), row)
        .to_slice()
        .filter(|_| band.contiguous)?;
    Some(&values[band.channels[0] * correlations..][..band.channels.len() * correlations])
}

/// Copies the band's part of a row into `planar`, as `[correlation, channel]`.
#[inline(always)]
fn gather<T: Copy>(view: &ArrayView3<T>, row: usize, band: &Band, planar: &mut [T]) {
    let channels = band.channels.len();
    match (adjacent(view, row, band), view.dim().2) {
        (Some(values), 1) => planar.copy_from_slice(values),
        (Some(values), 2) => {
            let (a, b) = planar.split_at_mut(channels);
            for ((a, b), pair) in a.iter_mut().zip(b).zip(values.as_chunks::<2>().0) {
                [*a, *b] = *pair;
            }
        }
        (Some(values), 4) => {
            let (ab, cd) = planar.split_at_mut(2 * channels);
            let ((a, b), (c, d)) = (ab.split_at_mut(channels), cd.split_at_mut(channels));
            let outputs = a.iter_mut().zip(b).zip(c).zip(d);
            for ((((a, b), c), d), four) in outputs.zip(values.as_chunks::<4>().0) {
                [*a, *b, *c, *d] = *four;
            }
        }
        _ => {
            let row = view.index_axis(Axis(0), row);
            for (planar, values) in planar.chunks_exact_mut(channels).zip(row.columns()) {
                for (value, &channel) in planar.iter_mut().zip(&band.channels) {
                    *value = values[channel];
                }
            }
        }
    }
}

#[inline(always)]
fn copy_if_finite(values: &[Complex32], sign: f32, packed: &mut [Complex32]) -> bool {
    // Flipping the sign bit of whole pairs needs no shuffles.
    let flip: u64 = bytemuck::cast([0, (sign.to_bits() >> 31) << 31]);
    let (from, to): (&[[u8; 8]], &mut [[u8; 8]]) = (
        bytemuck::cast_slice(values),
        bytemuck::cast_slice_mut(packed),
    );
    for (to, from) in to.iter_mut().zip(from) {
        *to = (u64::from_ne_bytes(*from) ^ flip).to_ne_bytes();
    }
    all_finite(bytemuck::cast_slice(values))
}

/// The sum in double precision, in eight parts so that it vectorises.
#[inline(always)]
fn sum(values: &[f32]) -> f64 {
    let (blocks, rest) = values.as_chunks::<8>();
    let mut parts = [0.0f64; 8];
    for block in blocks {
        for (part, &value) in parts.iter_mut().zip(block) {
            *part += f64::from(value);
        }
    }
    parts.iter().sum::<f64>() + rest.iter().map(|&value| f64::from(value)).sum::<f64>()
}
