//! Arithmetic on the widest vectors that the processor has.

use fearless_simd::{Simd, prelude::*};
use wtile_core::Complex32;

/// Lengths are padded to this many floats, which every vector width divides.
pub const WIDEST: usize = 16;

/// Chebyshev-weighted fits in x² on [-½, ½], to cos(2πx) and to sin(2πx)/x.
const COSINE: [f32; 7] = [
    1.0, -19.739204, 64.93912, -85.45014, 60.16763, -25.9676, 6.5286584,
];
const SINE: [f32; 6] = [
    6.2831826, -41.34142, 81.59614, -76.57969, 41.203743, -12.26886,
];

#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f32], at: usize) -> S::f32s {
    S::f32s::from_slice(simd, &values[at..at + S::f32s::LEN])
}

#[inline(always)]
pub fn store<S: Simd>(vector: S::f32s, values: &mut [f32], at: usize) {
    vector.store_slice(&mut values[at..at + S::f32s::LEN]);
}

#[inline(always)]
fn horner<S: Simd, const N: usize>(simd: S, square: S::f32s, coefficients: [f32; N]) -> S::f32s {
    let mut sum = S::f32s::splat(simd, coefficients[N - 1]);
    for index in (0..N - 1).rev() {
        sum = sum.mul_add(square, coefficients[index]);
    }
    sum
}

/// cos(2π · turns).
#[inline(always)]
pub fn cosine<S: Simd>(simd: S, turns: S::f32s) -> S::f32s {
    let reduced = turns - turns.round_ties_even();
    horner(simd, reduced * reduced, COSINE)
}

/// The real and imaginary parts of exp(2πi · turns).
#[inline(always)]
pub fn phasor<S: Simd>(simd: S, turns: S::f32s) -> [S::f32s; 2] {
    let reduced = turns - turns.round_ties_even();
    let square = reduced * reduced;
    [
        horner(simd, square, COSINE),
        horner(simd, square, SINE) * reduced,
    ]
}

#[inline(always)]
pub fn complex_product<S: Simd>([a, b]: [S::f32s; 2], [c, d]: [S::f32s; 2]) -> [S::f32s; 2] {
    [a.mul_sub(c, b * d), a.mul_add(d, b * c)]
}

/// The real and imaginary parts of one vector's worth of complex values.
#[inline(always)]
pub fn load_complex<S: Simd>(simd: S, values: &[Complex32], at: usize) -> [S::f32s; 2] {
    let floats = floats(&values[at..at + S::f32s::LEN]);
    load(simd, floats, 0)
        .deinterleave(load(simd, floats, S::f32s::LEN))
        .into()
}

#[inline(always)]
pub fn store_complex<S: Simd>([re, im]: [S::f32s; 2], values: &mut [Complex32], at: usize) {
    let floats = floats_mut(&mut values[at..at + S::f32s::LEN]);
    let (low, high) = re.interleave(im);
    store::<S>(low, floats, 0);
    store::<S>(high, floats, S::f32s::LEN);
}

#[inline(always)]
pub fn floats(values: &[Complex32]) -> &[f32] {
    bytemuck::cast_slice(values)
}

#[inline(always)]
pub fn floats_mut(values: &mut [Complex32]) -> &mut [f32] {
    bytemuck::cast_slice_mut(values)
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;

    fn worst_error<S: Simd>(simd: S) -> f64 {
        let errors = (-3000..3000).map(|step| {
            let turns = step as f32 / 977.0;
            let [re, im] = phasor(simd, S::f32s::splat(simd, turns));
            let (sin, cos) = (std::f64::consts::TAU * f64::from(turns)).sin_cos();
            (f64::from(re[0]) - cos).hypot(f64::from(im[0]) - sin)
        });
        errors.fold(0.0, f64::max)
    }

    #[test]
    fn phasors_are_accurate_to_rounding() {
        assert!(dispatch!(Level::new(), simd => worst_error(simd)) < 1e-6);
    }
}
