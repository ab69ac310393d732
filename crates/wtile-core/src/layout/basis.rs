//! The matrices that turn a subgrid's values at its nodes into uv cells.
//!
//! A subgrid is evaluated only at a few nodes inside the image, and not over the padding. Along
//! each axis one matrix E then gives the cells whose Fourier series is the taper times the sample's
//! phasor over the image, and dies away over the padding. E is the least-squares solution of
//! `A·E·Φ ≈ Y`: Φ holds the phasors of many samples of a box at the nodes, Y the same phasors at
//! points of the image, and A evaluates a Fourier series at those points and divides by the taper.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::accuracy::Accuracy;
use super::field::Field;
use crate::{Complex32, Complex64};

type Matrix = DMatrix<Complex64>;

/// The weight, in units of epsilon, that keeps the series bounded by the taper over the padding.
const PADDING_WEIGHT: f64 = 0.1;
/// The relative rounding of the cells, for each unit of E's norm, as measured through the whole
/// pipeline. It is also the penalty on that norm.
const ROUNDING: f64 = 2e-7;
/// Sample phasors fitted for each node.
const PHASORS_PER_NODE: usize = 6;

/// `exp(−2πi · turns)`.
pub(super) fn phasor(turns: f64) -> Complex64 {
    Complex64::cis(-TAU * turns)
}

/// What one axis of a subgrid has to represent.
#[derive(Clone, Copy)]
pub(super) struct Problem<'a> {
    pub field: &'a Field,
    pub accuracy: &'a Accuracy,
    pub axis: usize,
    pub nodes: usize,
    /// The frequency of the first cell, relative to the box's centre, and the number of cells.
    pub first_cell: f64,
    pub cells: usize,
    /// Cells from the box's centre that a sample and its A-terms may reach.
    pub reach: f64,
    /// The slab thickness in wavelengths, and the slabs in a leaf tile.
    pub slab_thickness: f64,
    pub slabs: usize,
    /// Cells by which w moves a sample at the edge of its slab.
    pub slab_reach: f64,
}

/// One sample of a box.
#[derive(Clone, Copy)]
struct Sample {
    /// Cells from the box's centre.
    offset: f64,
    /// Wavelengths from the slab's centre, and from the leaf tile's.
    w_in_slab: f64,
    w_in_leaf: f64,
    /// Where on the other axis it is seen.
    across: f64,
}

/// The solved matrices of one axis.
#[derive(Clone, Debug)]
pub struct Basis {
    /// The nodes' positions across the padded field.
    pub nodes: Vec<f64>,
    /// `[slab, node, cell]`: nodes to cells, with the separable screen of the slab's own w.
    pub to_cells: Vec<Complex32>,
    /// `[slab, cell, node]`: the adjoint.
    pub to_nodes: Vec<Complex32>,
    /// The rms error over the image for the worst sample.
    pub(super) error: f64,
    /// The rounding error of a source in a corner, where dividing by the taper magnifies it most.
    pub(super) corner_rounding: f64,
}

/// `count` positions in [-extent, extent]: Chebyshev's, moved `evenness` (0 to 1) of the way to even
/// spacing by the map of Kosloff and Tal-Ezer.
pub(crate) fn spread(count: usize, extent: f64, evenness: f64) -> Vec<f64> {
    let angle = FRAC_PI_2 * evenness;
    let chebyshev = (0..count).map(|i| -(PI * (i as f64 + 0.5) / count as f64).cos());
    chebyshev
        .map(|x| extent * (x * angle.sin()).asin() / angle)
        .collect()
}

impl Problem<'_> {
    pub fn solve(&self) -> Basis {
        let extent = self.field.half_extent[self.axis];
        // The share of the nodes' Nyquist rate in use. The power is a fit to the best evenness.
        let load = 4.0 * extent * (self.reach + 0.7 * self.slab_reach) / self.nodes as f64;
        let nodes = spread(self.nodes, extent, load.powf(0.58).min(0.95));
        let points = spread(self.cells * 3 / 2, extent, 0.8);
        let samples = self.training_samples();
        let scale = (samples.len() as f64).sqrt();

        let (series, phasors) = rayon::join(
            || self.weighted_series(&points).svd(true, true),
            || {
                self.phasors(&nodes, &samples)
                    .unscale(scale)
                    .svd(true, true)
            },
        );
        let factor =
            |matrix: Option<Matrix>| matrix.expect("both factors were asked for").adjoint();
        let (from_points, into_cells) = (factor(series.u), factor(series.v_t));
        let (from_nodes, into_samples) = (factor(phasors.u), factor(phasors.v_t));
        let targets = self.phasors(&points, &samples) * into_samples;
        let targets = targets.unscale(scale * (points.len() as f64).sqrt());
        let magnified = points
            .iter()
            .map(|&x| self.accuracy.taper(x).powi(-2))
            .sum::<f64>();
        let ridge = ROUNDING.powi(2) * magnified / points.len() as f64;

        let matrices: Vec<Matrix> = (0..self.slabs)
            .into_par_iter()
            .map(|slab| {
                let screened = self.with_slab_screen(targets.clone(), &points, slab);
                let mut core = from_points.columns(0, points.len()) * screened;
                for (i, j) in (0..core.nrows()).flat_map(|i| (0..self.nodes).map(move |j| (i, j))) {
                    let gain = series.singular_values[i] * phasors.singular_values[j];
                    core[(i, j)] *= gain / (gain * gain + ridge);
                }
                &into_cells * (core * &from_nodes)
            })
            .collect();

        let count = 2 * self.nodes + 2;
        let even = |i: usize| extent * (2.0 * i as f64 / (count - 1) as f64 - 1.0);
        let check_points: Vec<f64> = (0..count).map(even).collect();
        let evaluate = self.series(&check_points, |x| 1.0 / self.accuracy.taper(x));
        let error_of = |slab: usize| {
            let rounded =
                matrices[slab].map(|z| Complex64::new((z.re as f32).into(), (z.im as f32).into()));
            self.worst_error(&(&evaluate * rounded), &nodes, &check_points, slab)
        };
        Basis {
            error: error_of(0).max(error_of(self.slabs - 1)),
            corner_rounding: ROUNDING * matrices[0].norm() / self.accuracy.taper(extent).powi(2),
            to_nodes: single(matrices.iter().map(Matrix::adjoint)),
            to_cells: single(matrices),
            nodes,
        }
    }

    fn slab_w(&self, slab: usize) -> f64 {
        (slab as f64 - (self.slabs / 2) as f64) * self.slab_thickness
    }

    /// Samples spread over the box, denser towards its faces, where the fit is hardest.
    fn training_samples(&self) -> Vec<Sample> {
        // Multiples of these irrationals fill a cube evenly.
        const STRIDES: [f64; 3] = [0.819_172_513, 0.671_043_607, 0.549_700_478];
        let count = PHASORS_PER_NODE * self.nodes;
        let sample = |i: usize| {
            let [slab, leaf, across] =
                STRIDES.map(|stride| (PI * (i as f64 * stride).fract()).cos());
            Sample {
                offset: self.reach * (PI * i as f64 / (count - 1) as f64).cos(),
                w_in_slab: slab * self.slab_thickness / 2.0,
                w_in_leaf: leaf * self.slab_thickness * self.slabs as f64 / 2.0,
                across: across * self.field.half_extent[1 - self.axis],
            }
        };
        (0..count).map(sample).collect()
    }

    /// `[position, sample]`.
    fn phasors(&self, positions: &[f64], samples: &[Sample]) -> Matrix {
        let (field, axis) = (self.field, self.axis);
        let separable: Vec<f64> = positions
            .iter()
            .map(|&x| field.separable(axis, x))
            .collect();
        let mut matrix = Matrix::zeros(positions.len(), samples.len());
        for (mut column, sample) in matrix.column_iter_mut().zip(samples) {
            let other_axis = field.separable(1 - axis, sample.across);
            for ((value, &x), &separable) in column.iter_mut().zip(positions).zip(&separable) {
                let cross = field.seen_by_subgrids(axis, x, sample.across) - separable - other_axis;
                let turns = sample.offset * x + sample.w_in_slab * separable;
                *value = phasor(turns + sample.w_in_leaf * cross);
            }
        }
        matrix
    }

    fn with_slab_screen(&self, mut values: Matrix, positions: &[f64], slab: usize) -> Matrix {
        for (mut row, &x) in values.row_iter_mut().zip(positions) {
            row *= phasor(self.slab_w(slab) * self.field.separable(self.axis, x));
        }
        values
    }

    /// `[position, cell]`: the cells' Fourier series, each row times `weight`.
    fn series(&self, positions: &[f64], weight: impl Fn(f64) -> f64) -> Matrix {
        let weights: Vec<f64> = positions.iter().map(|&x| weight(x)).collect();
        Matrix::from_fn(positions.len(), self.cells, |row, cell| {
            phasor((self.first_cell + cell as f64) * positions[row]) * weights[row]
        })
    }

    /// The matrix A: rows for the image's `points`, then lighter rows for the padding.
    fn weighted_series(&self, points: &[f64]) -> Matrix {
        let extent = self.field.half_extent[self.axis];
        let per_side = self.cells / 2;
        let outward = (1..=per_side).map(|i| extent + (0.5 - extent) * i as f64 / per_side as f64);
        let mut positions = points.to_vec();
        positions.extend(outward.flat_map(|x| [x, -x]));
        self.series(&positions, |x| {
            let weight = match x.abs() <= extent {
                true => (points.len() as f64).sqrt().recip(),
                false => PADDING_WEIGHT * self.accuracy.epsilon / (self.cells as f64).sqrt(),
            };
            weight / self.accuracy.taper(x)
        })
    }

    /// The largest rms error of `interpolation` among samples on the faces of a box in `slab`.
    fn worst_error(
        &self,
        interpolation: &Matrix,
        nodes: &[f64],
        points: &[f64],
        slab: usize,
    ) -> f64 {
        let mut samples = Vec::new();
        for offset in [-1.0, -0.9, 0.1, 0.9, 1.0] {
            for w_in_slab in [-0.5, 0.5].map(|side| side * self.slab_thickness) {
                samples.extend([-0.8, 0.0, 0.8].map(|across| Sample {
                    offset: offset * self.reach,
                    w_in_slab,
                    w_in_leaf: self.slab_w(slab) + w_in_slab,
                    across: across * self.field.half_extent[1 - self.axis],
                }));
            }
        }
        let exact = self.with_slab_screen(self.phasors(points, &samples), points, slab);
        let errors = interpolation * self.phasors(nodes, &samples) - exact;
        let worst = errors
            .column_iter()
            .map(|column| column.norm())
            .fold(0.0, f64::max);
        worst / (points.len() as f64).sqrt()
    }
}

/// The matrices one after another, column by column, in single precision.
fn single(matrices: impl IntoIterator<Item = Matrix>) -> Vec<Complex32> {
    let mut values = Vec::new();
    for matrix in matrices {
        values.extend(
            matrix
                .iter()
                .map(|z| Complex32::new(z.re as f32, z.im as f32)),
        );
    }
    values
}
