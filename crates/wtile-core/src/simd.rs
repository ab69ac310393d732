//! The choice of instruction set for host code.

pub use fearless_simd::Level;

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
