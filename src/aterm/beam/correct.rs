//! The average beam at the image's pixels, and the images that are made with it.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, Array3, ArrayViewMut3, Axis, Slice};
use rayon::prelude::*;
use wtile_core::error::check_shape;

use super::{AverageBeam, chebyshev};
use crate::{Error, Result};

/// The rows and columns of pixels whose matrices are worked out at once, within the cache.
const TILE: [usize; 2] = [16, 256];

type Matrix = [[f64; 4]; 4];

/// Where a corrected image is blank.
#[derive(Clone, Copy, Debug)]
pub struct Blanking {
    /// The least power beam that is corrected, as a share of its peak within the image. The default
    /// is 0.05. It applies to the polarisation that is seen worst.
    pub limit: f64,
    /// What blank pixels hold, those below the horizon too. The default is 0; FITS files use NaN.
    pub value: f32,
}

impl Default for Blanking {
    fn default() -> Self {
        Self {
            limit: 0.05,
            value: 0.0,
        }
    }
}

impl AverageBeam {
    /// Turns a dirty image, which is `[plane, y, x]`, into true fluxes. A plane with no samples is
    /// blank.
    pub fn correct(&self, image: ArrayViewMut3<f32>, blanking: Blanking) -> Result<()> {
        // Below this the square of the beam is lost in the series' own error.
        const LEAST_LIMIT: f64 = 1e-3;
        if !(LEAST_LIMIT..=1.0).contains(&blanking.limit) {
            let expected = format!("{LEAST_LIMIT} to 1");
            return Err(Error::invalid("the beam limit", blanking.limit, expected));
        }
        let least = blanking.limit.powi(2) * self.peak();
        let (planes, weights) = (self.mixing.planes(), self.sums.weights);
        self.for_each_pixel(image, blanking.value, |mut matrix, values| {
            for plane in 0..planes {
                if weights[plane] == 0.0 {
                    (matrix[plane][plane], values[plane]) = (f64::MAX, 0.0);
                } else if !self.normalized {
                    values[plane] /= weights[plane];
                }
            }
            let solved = solve(&mut matrix, &mut values[..planes], least);
            for plane in (0..planes).filter(|&plane| !solved || weights[plane] == 0.0) {
                values[plane] = blanking.value.into();
            }
        })
    }

    /// Writes each plane's rms power beam, the root of the matrix's diagonal, to `image`, which is
    /// `[plane, y, x]`. A dirty image divided by it has even noise. It is 0 below the horizon.
    pub fn power(&self, image: ArrayViewMut3<f32>) -> Result<()> {
        let planes = self.mixing.planes();
        self.for_each_pixel(image, 0.0, |matrix, values| {
            for plane in 0..planes {
                values[plane] = matrix[plane][plane].max(0.0).sqrt();
            }
        })
    }

    /// The Mueller matrix at a pixel, as `[plane of the dirty image, plane of the sky]`.
    pub fn mueller(&self, x: usize, y: usize) -> Result<Array2<f64>> {
        let (width, height) = (self.geometry.width, self.geometry.height);
        if x >= width || y >= height {
            let expected = format!("within {width} x {height}");
            return Err(Error::invalid("the pixel", format!("({x}, {y})"), expected));
        }
        let [along_x, along_y] = self.polynomials([width, height]);
        let mut matrix = Array2::zeros([self.mixing.planes(); 2]);
        for (series, &entry) in self.mean().outer_iter().zip(&self.recipe.entries) {
            matrix[entry] = along_y.row(y).dot(&series).dot(&along_x.row(x));
        }
        Ok(matrix)
    }

    fn polynomials(&self, pixels: [usize; 2]) -> [Array2<f64>; 2] {
        pixels.map(|pixels| chebyshev::polynomials(pixels, self.order()))
    }

    /// The series of the matrix's entries.
    fn mean(&self) -> Array3<f64> {
        let mut mean = self.sums.entries.clone();
        for (mut series, [plane, _]) in mean.outer_iter_mut().zip(&self.recipe.entries) {
            series /= self.sums.weights[*plane].max(f64::MIN_POSITIVE);
        }
        mean
    }

    /// The largest diagonal entry above the horizon, on a grid that resolves the series.
    fn peak(&self) -> f64 {
        let sizes = [self.geometry.width, self.geometry.height];
        let steps = sizes.map(|pixels| pixels.div_ceil(8 * self.order()));
        let tables = self.polynomials(sizes);
        let [along_x, along_y] = [0, 1].map(|axis| {
            tables[axis].slice_axis(Axis(0), Slice::new(0, None, steps[axis] as isize))
        });
        let mut peak = 0.0;
        for (series, [row, column]) in self.mean().outer_iter().zip(&self.recipe.entries) {
            if row == column {
                let values = along_y.dot(&series).dot(&along_x.t());
                let visible = values
                    .indexed_iter()
                    .filter(|((y, x), _)| self.geometry.is_visible(x * steps[0], y * steps[1]));
                peak = visible.fold(peak, |peak, (_, value)| value.max(peak));
            }
        }
        peak
    }

    /// Lets `change` rewrite the planes of each pixel above the horizon, given its matrix.
    fn for_each_pixel(
        &self,
        mut image: ArrayViewMut3<f32>,
        hidden: f32,
        change: impl Fn(Matrix, &mut [f64; 4]) + Sync,
    ) -> Result<()> {
        let (width, height) = (self.geometry.width, self.geometry.height);
        let planes = self.mixing.planes();
        check_shape("the image", image.shape(), &[planes, height, width])?;
        let ([along_x, along_y], mean) = (self.polynomials([width, height]), self.mean());
        let change_strip = |(strip, mut pixels): (usize, ArrayViewMut3<f32>)| {
            let (top, rows) = (strip * TILE[0], pixels.dim().1);
            let in_rows = along_y.slice_axis(Axis(0), (top..top + rows).into());
            let in_rows: Vec<_> = mean
                .outer_iter()
                .map(|series| in_rows.dot(&series))
                .collect();
            let visible: Vec<_> = (top..top + rows)
                .map(|y| self.geometry.visible_columns(y))
                .collect();
            let mut tile = Array3::zeros((in_rows.len(), rows, TILE[1]));
            for left in (0..width).step_by(TILE[1]) {
                let columns = TILE[1].min(width - left);
                let along_x = along_x.slice_axis(Axis(0), (left..left + columns).into());
                for (mut values, in_rows) in tile.outer_iter_mut().zip(&in_rows) {
                    values.slice_axis_inplace(Axis(1), (..columns).into());
                    general_mat_mul(1.0, in_rows, &along_x.t(), 0.0, &mut values);
                }
                for (y, x) in ndarray::indices((rows, columns)) {
                    let mut values = [f64::from(hidden); 4];
                    if visible[y].contains(&(left + x)) {
                        let mut matrix = Matrix::default();
                        for (entry, &[row, column]) in self.recipe.entries.iter().enumerate() {
                            matrix[row][column] = tile[[entry, y, x]];
                        }
                        for plane in 0..planes {
                            values[plane] = pixels[[plane, y, left + x]].into();
                        }
                        change(matrix, &mut values);
                    }
                    for plane in 0..planes {
                        pixels[[plane, y, left + x]] = values[plane] as f32;
                    }
                }
            }
        };
        let strips = image.axis_chunks_iter_mut(Axis(1), TILE[0]);
        self.threads
            .run(|| strips.into_par_iter().enumerate().for_each(change_strip));
        Ok(())
    }
}

/// Divides `values` by the matrix, unless a pivot is at most `least`. The matrix is a mean of
/// positive semi-definite ones, so its rows need no exchanging.
#[inline]
fn solve(matrix: &mut Matrix, values: &mut [f64], least: f64) -> bool {
    for pivot in 0..values.len() {
        if matrix[pivot][pivot] <= least {
            return false;
        }
        let scale = matrix[pivot][pivot].recip();
        let (row, value) = (matrix[pivot].map(|x| x * scale), values[pivot] * scale);
        for (other, remainder) in matrix.iter_mut().zip(values.iter_mut()) {
            let factor = other[pivot];
            *other = [0, 1, 2, 3].map(|column| other[column] - factor * row[column]);
            *remainder -= factor * value;
        }
        (matrix[pivot], values[pivot]) = (row, value);
    }
    true
}
