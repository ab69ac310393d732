//! The channels of a chunk that stays from run to run, and the samples that each run makes of them.

use fearless_simd::{Level, dispatch};

use super::WeightScales;
use super::pack::pack;
use crate::backend::{Direction, Pieces, Source, Use};
use crate::compression::Resampling;
use crate::plan::{Chunk, Form};
use crate::polarization::Mixing;
use crate::report::SampleCounts;
use crate::visibility::Visibilities;
use crate::{Complex32, Result};

/// A chunk's channels, as `[row, lane, channel]`.
pub(crate) struct Packed {
    pub data: Vec<Complex32>,
    /// What a predicted channel is multiplied by to match the data.
    pub weights: Vec<f32>,
}

impl Packed {
    /// Packs the chunk's rows, and adds to the counts of each plane.
    pub fn new(
        (mixing, level): (&Mixing, Level),
        visibilities: &Visibilities,
        chunk: &mut Chunk,
        account: (&mut [SampleCounts], &mut WeightScales),
    ) -> Result<Self> {
        let length = chunk.samples() * mixing.lanes();
        let (mut data, mut weights) = (bytemuck::zeroed_vec(length), vec![0.0; length]);
        let write = |pieces: Pieces, source: Source<Complex32>| {
            pieces.fill(&mut data, source);
            Ok(())
        };
        let targets = (write, Some(&mut weights[..]));
        pack(mixing, level, visibilities, chunk, targets, account)?;
        Ok(Self { data, weights })
    }

    /// The host's twin of the kernel `resample`: hands the samples to image to `write`. `predicted`
    /// has the chunk's compressed samples, and is not read for the data alone.
    pub fn combine(
        &self,
        (mixing, level): (&Mixing, Level),
        (chunk, predicted): (&Chunk, &[Complex32]),
        samples: Use,
        write: impl FnOnce(&Pieces, Source<Complex32>) -> Result<()>,
    ) -> Result<()> {
        let (lanes, compression) = (mixing.lanes(), chunk.compression());
        let (pieces, piece_rows) = chunk.pieces(lanes, Form::Compressed);
        let row_length = lanes * chunk.channels();
        write(&pieces, &|piece, mut values| {
            let mut combined = vec![Complex32::ZERO; row_length];
            let rows = (piece * piece_rows..chunk.rows.len()).take(piece_rows);
            dispatch!(level, simd => for index in rows {
                let (row, grade) = (&chunk.rows[index], usize::from(chunk.tags[index].grade));
                let length = lanes * usize::from(row.length);
                let mut channels = &self.data[index * row_length..][..row_length];
                if let Some([keep, sign]) = samples.shares() {
                    let knots = &predicted[row.first_sample as usize * lanes..][..length];
                    compression.resample(simd, Resampling::new(Direction::Predict, grade, lanes), knots, &mut combined);
                    let inputs = channels.iter().zip(&self.weights[index * row_length..]);
                    for (value, (data, &weight)) in combined.iter_mut().zip(inputs) {
                        let sum = data * keep + *value * (sign * weight);
                        *value = if weight > 0.0 { sum } else { Complex32::ZERO };
                    }
                    channels = &combined;
                }
                let knots = values.split_off_mut(..length).expect("a piece has whole rows");
                compression.resample(simd, Resampling::new(Direction::Image, grade, lanes), channels, knots);
            });
        })
    }
}
