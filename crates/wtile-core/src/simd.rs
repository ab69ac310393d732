//! The choice of instruction set for host code.

use bytemuck::{Pod, Zeroable};
pub use fearless_simd::Level;

/// The floats of one cache line, since a vector that straddles two costs double.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Line(pub [f32; 16]);

/// How far ahead arrays are fetched. The processor's own prefetching stops at each page.
pub(crate) const BYTES_AHEAD: usize = 3072;

/// The widest vector instructions that host code may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InstructionSet {
    /// The best that the processor has.
    #[default]
    Best,
    /// At most AVX2.
    Avx2,
    /// Only what every processor of the architecture has.
    Portable,
}

impl InstructionSet {
    /// The level to dispatch on.
    pub fn level(self) -> Level {
        let best = Level::new();
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => best.as_avx2().map_or(best, Level::Avx2),
            Self::Portable => Level::baseline(),
            _ => best,
        }
    }
}

/// Whether no value is NaN or infinite. It has no early exit, so that it vectorises.
#[inline(always)]
pub(crate) fn all_finite(values: &[f32]) -> bool {
    let largest = values.iter().map(|value| value.abs().to_bits()).max();
    largest < Some(f32::INFINITY.to_bits())
}

/// Starts to bring `values` into the cache, or what lies `ahead` bytes further on.
#[inline(always)]
pub fn prefetch<T>(simd: impl fearless_simd::Simd, values: Option<&[T]>, ahead: usize) {
    #[cfg(target_arch = "x86_64")]
    if let (Some(values), Some(sse)) = (values, simd.level().as_sse2()) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        fearless_simd::kernel!(
            #[inline(always)]
            fn fetch_line(sse: Sse2, address: *const i8) {
                _mm_prefetch::<_MM_HINT_T0>(address);
            }
        );
        for offset in (0..size_of_val(values)).step_by(64) {
            fetch_line(
                sse,
                values
                    .as_ptr()
                    .cast::<i8>()
                    .wrapping_add(ahead)
                    .wrapping_add(offset),
            );
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (simd, values, ahead);
}
