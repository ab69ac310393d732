//! The memory that a block's samples are read into.

use ndarray::{ArrayView3, ArrayViewMut3};
use num_complex::Complex32;

/// The kernel copies to memory that starts on a cache line up to four times as fast.
const LINE_BYTES: usize = 64;

/// Values whose memory is reused.
#[derive(Debug, Default)]
pub(super) struct Aligned<T> {
    storage: Vec<T>,
    start: usize,
}

impl<T: Clone + Default> Aligned<T> {
    /// Room for `count` values, which hold anything.
    pub fn room(&mut self, count: usize) -> &mut [T] {
        if self.storage.len() < count + LINE_BYTES {
            self.storage = vec![T::default(); count + LINE_BYTES];
            self.start = (self.storage.as_ptr().align_offset(LINE_BYTES)).min(LINE_BYTES);
        }
        &mut self.storage[self.start..][..count]
    }

    pub fn shaped(&mut self, shape: [usize; 3]) -> ArrayViewMut3<'_, T> {
        let room = self.room(shape.iter().product());
        ArrayViewMut3::from_shape(shape, room).expect("room has been made")
    }

    fn view(&self, shape: [usize; 3]) -> ArrayView3<'_, T> {
        ArrayView3::from_shape(shape, &self.storage[self.start..]).expect("room has been made")
    }
}

/// The samples of a block, each as [row, channel, correlation] in standard layout. Reading into
/// one that was used before reuses its memory.
#[derive(Debug, Default)]
pub struct Samples {
    pub(super) shape: [usize; 3],
    pub(super) data: Aligned<Complex32>,
    pub(super) weights: Aligned<f32>,
    pub(super) flags: Aligned<bool>,
}

impl Samples {
    /// The visibilities.
    pub fn data(&self) -> ArrayView3<'_, Complex32> {
        self.data.view(self.shape)
    }

    /// WEIGHT_SPECTRUM in the rows that define it, else WEIGHT.
    pub fn weights(&self) -> ArrayView3<'_, f32> {
        self.weights.view(self.shape)
    }

    /// FLAG, and every sample of a row with FLAG_ROW.
    pub fn flags(&self) -> ArrayView3<'_, bool> {
        self.flags.view(self.shape)
    }
}
