//! The samples of many rows, in buffers that are reused.

use ndarray::{ArrayView3, ArrayViewMut3};
use wtile::Complex32;

use super::Batch;
use crate::summary::Counts;
use crate::tally::Tally;

/// The bytes that describe a row, doubled since their vectors grow by doubling.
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

/// Some values for each sample, with or without weights.
#[derive(Debug, Default)]
struct Lanes {
    width: usize,
    values: Vec<Complex32>,
    weights: Vec<f32>,
}

/// Lanes as [row, channel, lane]. `weights` is empty if they have none.
pub struct LanesMut<'a> {
    shape: [usize; 3],
    pub values: &'a mut [Complex32],
    pub weights: &'a mut [f32],
}

impl<'a> LanesMut<'a> {
    pub fn channels(&self) -> usize {
        self.shape[1]
    }

    pub fn width(&self) -> usize {
        self.shape[2]
    }

    pub fn values(&self) -> ArrayView3<'_, Complex32> {
        ArrayView3::from_shape(self.shape, self.values).expect("they were cut to this shape")
    }

    pub fn weights(&self) -> ArrayView3<'_, f32> {
        ArrayView3::from_shape(self.shape, self.weights).expect("they were cut to this shape")
    }

    pub fn values_mut(&mut self) -> ArrayViewMut3<'_, Complex32> {
        ArrayViewMut3::from_shape(self.shape, self.values).expect("they were cut to this shape")
    }

    pub fn weights_mut(&mut self) -> ArrayViewMut3<'_, f32> {
        ArrayViewMut3::from_shape(self.shape, self.weights).expect("they were cut to this shape")
    }

    /// Takes the first rows away.
    pub fn split_off(&mut self, rows: usize) -> Self {
        self.shape[0] -= rows;
        self.take([rows, self.shape[1], self.shape[2]])
    }

    fn take(&mut self, shape: [usize; 3]) -> Self {
        let count: usize = shape.iter().product();
        let weights = self.weights.split_off_mut(..count);
        Self {
            shape,
            values: (self.values.split_off_mut(..count)).expect("the buffer holds every row"),
            weights: weights.unwrap_or_default(),
        }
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
        let width = self.width;
        let mut rest = LanesMut {
            shape: [0; 3],
            values: &mut self.values,
            weights: &mut self.weights,
        };
        (batches.iter())
            .map(move |batch| rest.take([batch.rows.len(), batch.channels.len(), width]))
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

/// What one band has of some rows.
#[derive(Debug, Default)]
pub struct Chunk<'a> {
    batches: Vec<Batch<'a>>,
    capacity: usize,
    planes: Lanes,
    correlations: Lanes,
    /// Of the rows that the chunk stands for, those that were left out of its batches too.
    pub counts: Counts,
    /// Whether its weights include the imaging weights.
    pub is_weighted: bool,
    /// Of each plane, once it is weighted.
    pub tallies: Vec<Tally>,
    /// Once it is weighted, what its weights have been raised by.
    pub weight_scale: f64,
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
