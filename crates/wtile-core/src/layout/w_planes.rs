//! The kernel that spreads a sample over w planes, for images that reach towards the horizon.

use std::f64::consts::{PI, TAU};

use bytemuck::{Pod, Zeroable};

use super::accuracy::bessel_i0;

/// A Kaiser-Bessel kernel along w, on planes twice as dense as the range of n needs.
/// All zeros stands for no kernel.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct WKernel {
    /// The planes that it covers.
    pub taps: u32,
    /// Its shape parameter.
    pub beta: f32,
    /// `1 / I₀(β)`.
    pub scale: f32,
    /// Half its width, in wavelengths.
    pub half_width: f32,
}

impl WKernel {
    /// The kernel and the planes' spacing, for an image over which n varies by `depth`.
    pub(super) fn new(taps: usize, depth: f64) -> (Self, f64) {
        let spacing = 0.5 / depth.max(1e-9);
        // Beatty, Nishimura and Pauly's shape for twofold oversampling.
        let beta = (PI * ((0.75 * taps as f64).powi(2) - 0.8).sqrt()) as f32;
        let kernel = Self {
            taps: taps as u32,
            beta,
            scale: bessel_i0(beta.into()).recip() as f32,
            half_width: (spacing * taps as f64 / 2.0) as f32,
        };
        (kernel, spacing)
    }

    /// Whether there is a kernel.
    #[inline(always)]
    pub fn is_used(&self) -> bool {
        self.taps > 0
    }

    /// The weight on a plane `w` wavelengths from the sample.
    #[inline(always)]
    pub fn weight(&self, w: f32) -> f32 {
        let z = w / self.half_width;
        let quarter_square = self.beta * self.beta * (1.0 - z * z) / 4.0;
        let mut sum = 1.0;
        for k in (1..22).rev() {
            sum = 1.0 + sum * quarter_square * (1.0 / (k * k) as f32);
        }
        sum * self.scale
    }

    /// The factor that undoes the kernel where the curvature is `nu`.
    #[inline(always)]
    pub fn correction(&self, nu: f64) -> f32 {
        // The padding may lie outside the image's range of n; it only has to stay bounded there.
        let frequency = (TAU * f64::from(self.half_width) * nu).abs();
        let frequency = frequency.min(PI * f64::from(self.taps) / 4.0);
        let root = (f64::from(self.beta).powi(2) - frequency * frequency).sqrt();
        (root / (f64::from(self.scale) * f64::from(self.taps) * root.sinh())) as f32
    }
}
