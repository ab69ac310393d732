//! Buffers that begin on a cache line, so that no vector load straddles two.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// Values that start as zeros. There may be a few more than were asked for.
pub struct Aligned<T> {
    lines: Vec<CacheLine>,
    element: PhantomData<T>,
}

impl<T: Pod> Aligned<T> {
    pub fn new(length: usize) -> Self {
        Self {
            lines: vec![CacheLine::zeroed(); (length * size_of::<T>()).div_ceil(64)],
            element: PhantomData,
        }
    }

    /// The first `length` values, with unspecified contents.
    pub fn at_least(&mut self, length: usize) -> &mut [T] {
        if self.len() < length {
            // Freeing first keeps the peak at the new size.
            self.lines = Vec::new();
            *self = Self::new(length);
        }
        &mut self[..length]
    }
}

impl<T: Pod> Default for Aligned<T> {
    fn default() -> Self {
        Self::new(0)
    }
}

impl<T: Pod> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.lines)
    }
}

impl<T: Pod> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.lines)
    }
}
