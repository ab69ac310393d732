//! Smooth interpolation of a screen between its pixels.
//!
//! A piecewise interpolant has kinks, which no support is wide enough for, and a Fourier one rings
//! at the edges. The rational interpolant of Floater and Hormann is analytic: it acts as a sinc
//! inside the screen, and as a polynomial at its edges.

use ndarray::{Array2, ArrayView2, Axis};

use crate::{BoxError, ImageGeometry};

/// For each degree d: how much a corner magnifies the pixels' rounding, binomial(2d + 2, d + 1).
const CORNER_GAINS: [f64; 8] = [2.0, 6.0, 20.0, 70.0, 252.0, 924.0, 3432.0, 12870.0];
/// The lines of pixels that are looked at to choose the degree.
const SAMPLED_LINES: usize = 8;
/// Pixels beyond its outermost centres that a screen reaches. A screen of the same field as the
/// image, with an even number of pixels, needs one; the rest allows for rounded headers.
const MAX_OVERHANG: f64 = 1.1;

/// The directions of a query, in the pixels of a screen.
pub(super) struct Resampler {
    /// Along y, and along x.
    positions: [Vec<f64>; 2],
}

impl Resampler {
    pub fn new(screen: &ImageGeometry, l: &[f64], m: &[f64]) -> Result<Self, BoxError> {
        let locate = |name: char, cosines: &[f64], first: f64, step: f64, pixels: usize| {
            let last = (pixels - 1) as f64;
            let each = cosines.iter().map(|cosine| match (cosine - first) / step {
                _ if pixels == 1 => Ok(0.0),
                pixel if (-MAX_OVERHANG..=last + MAX_OVERHANG).contains(&pixel) => Ok(pixel),
                _ => Err(format!(
                    "the image reaches {name} = {cosine:.6}, but the screen covers only \
                     {first:.6} to {:.6}",
                    first + last * step
                )),
            });
            each.collect::<Result<Vec<f64>, String>>()
        };
        let [step_l, step_m] = screen.pixel_size;
        Ok(Self {
            positions: [
                locate('m', m, screen.m(0), step_m, screen.height)?,
                locate('l', l, screen.l(0), -step_l, screen.width)?,
            ],
        })
    }

    /// The values of `plane` at the query's directions. Both are `[y, x]`.
    pub fn resample(&self, plane: ArrayView2<f64>) -> Array2<f64> {
        let [along_y, along_x] = [0, 1].map(|axis| {
            let pixels = plane.len_of(Axis(axis));
            weights(&self.positions[axis], pixels, degree(plane, Axis(axis)))
        });
        match along_y.nrows() <= along_x.nrows() {
            true => along_y.dot(&plane).dot(&along_x.t()),
            false => along_y.dot(&plane.dot(&along_x.t())),
        }
    }
}

/// The degree whose error at the edges is least. Part of that error is the next higher difference,
/// which shrinks with the degree on a smooth screen and grows on a noisy one.
fn degree(plane: ArrayView2<f64>, axis: Axis) -> usize {
    let pixels = plane.len_of(axis);
    if pixels <= 4 {
        return pixels - 1;
    }
    let length = pixels.min(CORNER_GAINS.len() + 1);
    let other = Axis(1 - axis.0);
    let lines = plane.len_of(other);
    let mut squares = [0.0; CORNER_GAINS.len()];
    for line in (0..lines).step_by(lines.div_ceil(SAMPLED_LINES)) {
        let line = plane.index_axis(other, line);
        for edge in [0, pixels - 1] {
            let mut differences = [0.0; CORNER_GAINS.len() + 1];
            for (i, difference) in differences[..length].iter_mut().enumerate() {
                *difference = line[edge.abs_diff(i)];
            }
            let rounding = differences[0] * f64::from(f32::EPSILON) / 2.0;
            for (degree, sum) in squares[..length - 1].iter_mut().enumerate() {
                for i in 0..length - 1 - degree {
                    differences[i] -= differences[i + 1];
                }
                *sum += differences[0].powi(2) + (CORNER_GAINS[degree] * rounding).powi(2);
            }
        }
    }
    let best = (1..length - 1).min_by(|&a, &b| squares[a].total_cmp(&squares[b]));
    best.expect("there are over 4 pixels")
}

/// `[position, pixel]`: the interpolant's weights.
fn weights(positions: &[f64], pixels: usize, degree: usize) -> Array2<f64> {
    // Each stretch of degree + 1 pixels adds its binomial coefficients.
    let mut barycentric = vec![0.0; pixels];
    let mut binomial = 1.0;
    for offset in 0..=degree {
        for weight in &mut barycentric[offset..offset + pixels - degree] {
            *weight += binomial;
        }
        binomial *= (degree - offset) as f64 / (offset + 1) as f64;
    }
    for weight in barycentric.iter_mut().step_by(2) {
        *weight = -*weight;
    }
    let mut matrix = Array2::zeros((positions.len(), pixels));
    for (mut row, position) in matrix.outer_iter_mut().zip(positions) {
        for ((weight, barycentric), pixel) in row.iter_mut().zip(&barycentric).zip(0i32..) {
            // The small offset gives a position on a pixel that pixel's value, not ∞/∞.
            *weight = barycentric / (position - f64::from(pixel) + 1e-100);
        }
        row *= row.sum().recip();
    }
    matrix
}
