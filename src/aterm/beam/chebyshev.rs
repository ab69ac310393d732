//! Chebyshev series over the image's rectangle, as `[entry, order along y, order along x]`.

use std::f64::consts::PI;

use ndarray::{Array2, Array3, ArrayView3, Axis};

use crate::ImageGeometry;

/// The angles whose cosines are the `order` points in [−1, 1] at which a function is sampled.
fn angles(order: usize) -> impl Iterator<Item = f64> {
    (0..order).map(move |point| PI * (point as f64 + 0.5) / order as f64)
}

/// The l and the m at which to sample a function for a series of this order.
pub(super) fn points(geometry: &ImageGeometry, order: usize) -> [Vec<f64>; 2] {
    let ends = [
        [geometry.l(0), geometry.l(geometry.width - 1)],
        [geometry.m(0), geometry.m(geometry.height - 1)],
    ];
    ends.map(|[first, last]| {
        angles(order)
            .map(|angle| first + (last - first) * (angle.cos() + 1.0) / 2.0)
            .collect()
    })
}

/// The series through `values`, which are `[entry, l, m]` at the [`points`].
pub(super) fn fit(values: ArrayView3<f64>) -> Array3<f64> {
    let order = values.dim().1;
    let angles: Vec<f64> = angles(order).collect();
    let transform = Array2::from_shape_fn((order, order), |(k, point)| {
        (k as f64 * angles[point]).cos() * if k == 0 { 1.0 } else { 2.0 } / order as f64
    });
    let mut series = Array3::zeros(values.dim());
    for (mut series, values) in series.outer_iter_mut().zip(values.outer_iter()) {
        series.assign(&transform.dot(&values.t()).dot(&transform.t()));
    }
    series
}

/// Of the magnitudes in the last three orders: the largest, and the largest sum of one entry's.
/// The error of ending the series there is near the first for a smooth function, and near the
/// second on a narrow patch, where many small terms add up.
pub(super) fn tail(series: ArrayView3<f64>) -> [f64; 2] {
    series.outer_iter().fold([0.0; 2], |[largest, sum], entry| {
        let ends = [0, 1].map(|axis| entry.slice_axis(Axis(axis), (-3..).into()));
        let sizes = ends.iter().flatten().map(|value| value.abs());
        [sizes.clone().fold(largest, f64::max), sum.max(sizes.sum())]
    })
}

/// `[pixel, order]`: the polynomials at the pixels of one axis.
pub(super) fn polynomials(pixels: usize, order: usize) -> Array2<f64> {
    let mut table = Array2::zeros((pixels, order));
    for (pixel, mut row) in table.axis_iter_mut(Axis(0)).enumerate() {
        let position = 2.0 * pixel as f64 / (pixels - 1).max(1) as f64 - 1.0;
        let (mut previous, mut present) = (position, 1.0);
        for value in &mut row {
            *value = present;
            (previous, present) = (present, 2.0 * position * present - previous);
        }
    }
    table
}
