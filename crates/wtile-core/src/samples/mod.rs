//! Between the caller's correlations and the gridder's lanes, sixteen channels at a time.

mod inputs;
mod kept;
mod mix;
mod pack;
mod scale;
mod unpack;
mod weigh;

use std::ops::Range;

use fearless_simd::{Level, Simd, f32x16, prelude::*};
pub(crate) use kept::Packed;
use ndarray::{ArrayRef3, ArrayViewMut3};
pub(crate) use scale::WeightScales;

use crate::backend::{Backend, Pieces, Sink, Source};
use crate::plan::{Band, Chunk, Form, RowTag};
use crate::polarization::Mixing;
use crate::report::SampleCounts;
use crate::simd::BYTES_AHEAD;
use crate::visibility::Visibilities;
use crate::{Complex32, Result, compression};

/// Moves a chunk's samples between the caller's arrays and a backend's slot, from its value `first` on.
pub(crate) struct Mover<'a> {
    pub backend: &'a mut dyn Backend,
    pub mixing: &'a Mixing,
    pub level: Level,
    /// For each plane.
    pub counts: &'a mut [SampleCounts],
    pub scales: &'a mut WeightScales,
}

impl Mover<'_> {
    pub fn pack(
        self,
        (slot, first): (usize, usize),
        chunk: &mut Chunk,
        visibilities: &Visibilities,
    ) -> Result<()> {
        let write = |pieces: Pieces, source: Source<Complex32>| {
            self.backend
                .write_samples(slot, &pieces.starting_at(first), source)
        };
        pack::pack(
            self.mixing,
            self.level,
            visibilities,
            chunk,
            (write, None),
            (self.counts, self.scales),
        )
    }

    pub fn unpack(
        self,
        (slot, first): (usize, usize),
        (chunk, form): (&Chunk, Form),
        output: ArrayViewMut3<Complex32>,
    ) -> Result<()> {
        let read = |pieces: Pieces, sink: Sink<Complex32>| {
            self.backend
                .read_samples(slot, &pieces.starting_at(first), sink)
        };
        unpack::unpack(
            self.mixing,
            self.level,
            output,
            (chunk, form),
            read,
            self.counts,
        )
    }
}

/// Says which of the caller's rows to fetch while another is worked on. They need not be adjacent.
struct Lookahead<'a> {
    /// A piece's rows, and the chunk's rows after them.
    rows: &'a [usize],
    distance: usize,
}

impl<'a> Lookahead<'a> {
    fn new(rows: &'a [usize], mixing: &Mixing, band: &Band) -> Self {
        let row_bytes = band.channels.len() * mixing.correlations * size_of::<Complex32>();
        Self {
            rows,
            distance: BYTES_AHEAD.div_ceil(row_bytes),
        }
    }

    /// The caller's rows from the piece's row at `index` to the one to fetch.
    #[inline(always)]
    fn rows_ahead(&self, index: usize) -> usize {
        self.rows
            .get(index + self.distance)
            .map_or(0, |ahead| ahead - self.rows[index])
    }
}

/// The bytes that so many `rows` of an array span. They wrap if its rows descend.
#[inline(always)]
fn row_bytes<T>(array: &ArrayRef3<T>, rows: usize) -> usize {
    rows.wrapping_mul(array.strides()[0] as usize)
        .wrapping_mul(size_of::<T>())
}

/// Channels in a vector.
const BLOCK: usize = 16;
/// The samples that are weighed at once: few enough to stay in the nearest cache.
const STRIP_SAMPLES: usize = 8 * BLOCK;

/// Whether the band's rows go in *bundles*, which are taken as one row of a strip at most, since each
/// would fill little of a vector. Such rows have no knots.
fn is_bundled(band: &Band) -> bool {
    band.channels.len() < compression::FEWEST_CHANNELS
}

/// Cuts rows into bundles, whose rows are all in one state.
fn bundles(tags: &[RowTag], band: &Band) -> Vec<Range<usize>> {
    let alike = tags.chunk_by(|a, b| a.state == b.state);
    let bundles = alike.flat_map(|tags| tags.chunks(STRIP_SAMPLES / band.channels.len()));
    let place =
        |end: &mut usize, tags: &[RowTag]| Some(std::mem::replace(end, *end + tags.len())..*end);
    bundles.scan(0, place).collect()
}

/// Where the band's part of ascending `rows` lies among all of an array's values, if they are in
/// standard order and it is one stretch of them.
#[inline(always)]
fn stretch<T>(array: &ArrayRef3<T>, rows: &[usize], band: &Band) -> Option<Range<usize>> {
    let (_, channels, correlations) = array.dim();
    let is_whole = band.contiguous && band.channels.len() == channels;
    let (first, end, length) = (rows[0], rows[rows.len() - 1] + 1, channels * correlations);
    (is_whole && end - first == rows.len() && array.is_standard_layout())
        .then(|| first * length..end * length)
}

/// The value, or its conjugate if the row is mirrored. Which it is cannot be foreseen.
#[inline(always)]
fn mirror(value: Complex32, tag: &RowTag) -> Complex32 {
    let sign = u32::from(tag.mirrored) << 31;
    Complex32::new(value.re, f32::from_bits(value.im.to_bits() ^ sign))
}

/// The real and imaginary parts of a block of values.
pub(crate) type Parts<S> = [f32x16<S>; 2];

/// Deals `N` blocks of floats out to `N` vectors, like cards. `N` is a power of two.
#[inline(always)]
fn deal<S: Simd, const N: usize>(simd: S, floats: &[f32]) -> [f32x16<S>; N] {
    let mut vectors = [f32x16::splat(simd, 0.0); N];
    for (vector, floats) in vectors
        .iter_mut()
        .zip(floats[..N * BLOCK].chunks_exact(BLOCK))
    {
        *vector = f32x16::from_slice(simd, floats);
    }
    for _ in 0..N.ilog2() {
        let old = vectors;
        for i in 0..N / 2 {
            (vectors[i], vectors[i + N / 2]) = old[2 * i].deinterleave(old[2 * i + 1]);
        }
    }
    vectors
}

/// The inverse of [`deal`]. `floats` may be too short for them all.
#[inline(always)]
pub(crate) fn gather<S: Simd, const N: usize>(mut vectors: [f32x16<S>; N], floats: &mut [f32]) {
    for _ in 0..N.ilog2() {
        let old = vectors;
        for i in 0..N / 2 {
            (vectors[2 * i], vectors[2 * i + 1]) = old[i].interleave(old[i + N / 2]);
        }
    }
    match floats.as_chunks_mut::<BLOCK>().0.first_chunk_mut::<N>() {
        Some(blocks) => {
            for index in 0..N {
                vectors[index].store_slice(&mut blocks[index]);
            }
        }
        None => {
            let mut whole = [[0.0; BLOCK]; N];
            for index in 0..N {
                vectors[index].store_slice(&mut whole[index]);
            }
            floats.copy_from_slice(&whole.as_flattened()[..floats.len()]);
        }
    }
}

/// `sum + coefficient · value`.
#[inline(always)]
fn add_product<S: Simd>(sum: Parts<S>, coefficient: Complex32, [re, im]: Parts<S>) -> Parts<S> {
    [
        re.mul_add(coefficient.re, im.mul_add(-coefficient.im, sum[0])),
        im.mul_add(coefficient.re, re.mul_add(coefficient.im, sum[1])),
    ]
}
