//! The samples of many rows, in buffers that are reused.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::Result;
use ndarray::{Array3, ArrayView2, ArrayViewMut3, aview1};
use wtile::{Complex32, Coordinates, LIGHT_SPEED};
use wtile_io::measurement_set::{Block, Row, RowReader, Window};

use super::block_rows;
use crate::summary::Counts;

/// A batch's bytes for each row, doubled since its vectors grow by doubling.
const ROW_BYTES: u64 = 2 * 48;

/// What a chunk holds for each sample.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// Values of image planes.
    pub planes: usize,
    /// Values of correlations, which only A-terms that differ by feed need.
    pub correlations: usize,
    /// Whether each value has a weight.
    pub weighted: bool,
}

impl Format {
    /// The memory of so many samples in so many rows.
    pub fn bytes(self, samples: u64, rows: u64) -> u64 {
        let value_bytes = size_of::<Complex32>() + usize::from(self.weighted) * size_of::<f32>();
        samples * ((self.planes + self.correlations) * value_bytes) as u64 + rows * ROW_BYTES
    }
}

/// Rows that share a set, a window and adjacent channels: one call of the gridder.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct Batch<'a> {
    /// An index into the observation's sets.
    pub set: usize,
    pub window: Cow<'a, Window>,
    pub channels: Range<usize>,
    pub rows: Vec<u64>,
    uvw: Vec<[f64; 3]>,
    antennas: [Vec<i32>; 2],
    times: Vec<f64>,
}

impl<'a> Batch<'a> {
    pub(super) fn new(set: usize, window: &'a Window, channels: Range<usize>) -> Self {
        Self {
            set,
            window: Cow::Borrowed(window),
            channels,
            rows: Vec::new(),
            uvw: Vec::new(),
            antennas: Default::default(),
            times: Vec::new(),
        }
    }

    pub(super) fn push(&mut self, row: &Row) {
        self.rows.push(row.number);
        self.uvw.push(row.uvw);
        self.antennas[0].push(row.antennas[0] as i32);
        self.antennas[1].push(row.antennas[1] as i32);
        self.times.push(row.time);
    }

    /// Takes away the rows from `at` on.
    fn split_off(&mut self, at: usize) -> Self {
        Self {
            set: self.set,
            window: self.window.clone(),
            channels: self.channels.clone(),
            rows: self.rows.split_off(at),
            uvw: self.uvw.split_off(at),
            antennas: self
                .antennas
                .each_mut()
                .map(|numbers| numbers.split_off(at)),
            times: self.times.split_off(at),
        }
    }

    pub fn samples(&self) -> usize {
        self.rows.len() * self.channels.len()
    }

    pub fn uvw(&self) -> ArrayView2<'_, f64> {
        ArrayView2::from(&self.uvw[..])
    }

    pub fn frequencies(&self) -> &[f64] {
        &self.window.frequencies[self.channels.clone()]
    }

    pub fn coordinates(&self) -> Coordinates<'_> {
        let [first, second] = &self.antennas;
        Coordinates::new(self.uvw(), aview1(self.frequencies())).with_baselines(
            aview1(first),
            aview1(second),
            aview1(&self.times),
        )
    }

    /// Makes the uvw of wholly flagged rows NaN where `axis` passes `limit` wavelengths, so that the
    /// gridder passes over them. Returns whether there were any.
    pub fn blank_flagged_beyond(
        &mut self,
        reader: &RowReader,
        axis: usize,
        limit: f64,
    ) -> Result<bool> {
        let per_metre = self.frequencies().iter().copied().fold(0.0, f64::max) / LIGHT_SPEED;
        let (mut flags, mut any) = (Array3::default([0; 3]), false);
        for (uvw, &row) in self
            .uvw
            .iter_mut()
            .zip(&self.rows)
            .filter(|(uvw, _)| uvw[axis].abs() * per_metre > limit)
        {
            reader.read_flags(
                &Block {
                    window: &self.window,
                    rows: &[row],
                    channels: self.channels.clone(),
                },
                &mut flags,
            )?;
            if flags.iter().all(|&flagged| flagged) {
                (*uvw, any) = ([f64::NAN; 3], true);
            }
        }
        Ok(any)
    }

    /// The blocks in which it goes to or from casacore.
    pub(super) fn blocks(&self) -> impl Iterator<Item = Block<'_>> {
        let block = |rows| Block {
            window: &self.window,
            rows,
            channels: self.channels.clone(),
        };
        self.rows.chunks(block_rows(self.channels.len())).map(block)
    }
}

/// Some values for each sample, with or without weights.
#[derive(Debug, Default)]
struct Lanes {
    width: usize,
    values: Vec<Complex32>,
    weights: Vec<f32>,
}

/// Lanes as [row, channel, lane]. Without weights, `weights` has no lanes.
pub struct LanesMut<'a> {
    pub values: ArrayViewMut3<'a, Complex32>,
    pub weights: ArrayViewMut3<'a, f32>,
}

impl<'a> LanesMut<'a> {
    pub fn width(&self) -> usize {
        self.values.dim().2
    }

    /// The first rows, and the rest.
    pub(super) fn split(self, rows: usize) -> (Self, Self) {
        let (values, weights) = (
            self.values.split_at(ndarray::Axis(0), rows),
            self.weights.split_at(ndarray::Axis(0), rows),
        );
        (
            Self {
                values: values.0,
                weights: weights.0,
            },
            Self {
                values: values.1,
                weights: weights.1,
            },
        )
    }
}

impl Lanes {
    fn new(width: usize, samples: usize, weighted: bool) -> Self {
        // Zeroed memory costs nothing until it is touched.
        let weights = bytemuck::zeroed_vec(if weighted { samples * width } else { 0 });
        Self {
            width,
            values: bytemuck::zeroed_vec(samples * width),
            weights,
        }
    }

    fn views<'a>(&'a mut self, batches: &'a [Batch]) -> impl Iterator<Item = LanesMut<'a>> {
        fn take<'a, T>(
            buffer: &mut &'a mut [T],
            batch: &Batch,
            width: usize,
        ) -> ArrayViewMut3<'a, T> {
            let part = buffer
                .split_off_mut(..batch.samples() * width)
                .expect("the buffer holds every batch");
            ArrayViewMut3::from_shape((batch.rows.len(), batch.channels.len(), width), part)
                .expect("sized above")
        }
        let widths = [
            self.width,
            if self.weights.is_empty() {
                0
            } else {
                self.width
            },
        ];
        let (mut values, mut weights) = (&mut self.values[..], &mut self.weights[..]);
        batches.iter().map(move |batch| LanesMut {
            values: take(&mut values, batch, widths[0]),
            weights: take(&mut weights, batch, widths[1]),
        })
    }
}

/// One batch with its samples.
pub struct BatchMut<'a> {
    pub batch: &'a Batch<'a>,
    pub planes: LanesMut<'a>,
    pub correlations: LanesMut<'a>,
}

impl<'a> BatchMut<'a> {
    /// What the gridder works on: the correlations if the chunk holds them, else the planes.
    pub fn gridded(self) -> LanesMut<'a> {
        if self.correlations.width() > 0 {
            self.correlations
        } else {
            self.planes
        }
    }
}

#[derive(Debug, Default)]
pub struct Chunk<'a> {
    pub batches: Vec<Batch<'a>>,
    capacity: usize,
    planes: Lanes,
    correlations: Lanes,
    /// Of the rows that the chunk stands for, those that were left out of its batches too.
    pub counts: Counts,
    /// Whether its weights include the imaging weights.
    pub is_weighted: bool,
}

impl<'a> Chunk<'a> {
    /// Makes room for other batches.
    pub(super) fn reset(&mut self, format: Format, batches: Vec<Batch<'a>>, counts: Counts) {
        let samples: usize = batches.iter().map(Batch::samples).sum();
        if samples > self.capacity {
            // The old buffers go first, so that both are never held.
            *self = Self::default();
            // With room to spare, as the next batches may be a little larger.
            self.capacity = samples + samples / 8;
            self.planes = Lanes::new(format.planes, self.capacity, format.weighted);
            self.correlations = Lanes::new(format.correlations, self.capacity, format.weighted);
        }
        (self.batches, self.counts, self.is_weighted) = (batches, counts, false);
    }

    /// Cuts each batch into `pieces` of about equal length. Returns the new number of batches.
    pub fn divide(&mut self, pieces: usize) -> usize {
        for mut batch in std::mem::take(&mut self.batches) {
            let rows = batch.rows.len();
            let later = (1..pieces)
                .rev()
                .map(|piece| batch.split_off(rows * piece / pieces));
            let later = Vec::from_iter(later);
            self.batches.push(batch);
            self.batches.extend(later.into_iter().rev());
        }
        self.batches.len()
    }

    pub fn batch(&mut self, index: usize) -> BatchMut<'_> {
        self.batches()
            .nth(index)
            .expect("the index is that of a batch")
    }

    pub fn batches(&mut self) -> impl Iterator<Item = BatchMut<'_>> {
        let lanes = self
            .planes
            .views(&self.batches)
            .zip(self.correlations.views(&self.batches));
        (self.batches.iter().zip(lanes)).map(|(batch, (planes, correlations))| BatchMut {
            batch,
            planes,
            correlations,
        })
    }
}
