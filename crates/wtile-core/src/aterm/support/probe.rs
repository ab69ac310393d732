//! Measures how well a subgrid renders a function of the sky.
//!
//! The function is multiplied by the phasor of a sample in a corner of its box. Its values at the
//! nodes then go through the subgrid's own matrices, and are compared with its true values on a
//! lattice that covers the image.

use std::f64::consts::TAU;
use std::sync::OnceLock;

use ndarray::{Array2, Array3, ArrayView2, Axis, Zip};

use crate::aterm::ATermSettings;
use crate::layout::Layout;
use crate::{Complex32, Result};

/// The least points of the lattice along an axis, besides two for each node.
const LEAST_POINTS: usize = 64;
/// Few terms get a finer lattice, up to every pixel, with about this many points for them all.
const CHEAP_POINTS: usize = 1 << 22;
/// Points for each pixel of a screen. They then fall on its pixels and between them.
const POINTS_PER_SCREEN_PIXEL: f64 = 1.5;
/// A sample's w moves it only towards the image's edges, where nodes are dense. As measured, that
/// costs as much as moving it everywhere by this share.
const SLAB_SHARE: f64 = 0.3;
/// The steps in which a limit is sought, in cells.
const LIMIT_STEP: f64 = 0.125;

/// Errors, in units of epsilon.
#[derive(Clone, Copy)]
pub(super) struct Tolerance {
    /// Over the image, relative to the function's own rms.
    pub rms: f64,
    /// At the worst point, relative to the function's peak.
    pub peak: f64,
}

/// The rest of epsilon, and of the ten that a lone source may have, is for the cross-term, the
/// W-tiles and rounding.
pub(super) const OF_A_PAIR: Tolerance = Tolerance {
    rms: 0.7,
    peak: 5.0,
};
pub(super) const OF_AN_ANTENNA: Tolerance = Tolerance {
    rms: OF_A_PAIR.rms / 2.0,
    peak: OF_A_PAIR.peak / 2.0,
};

/// A function's values as `[element, l, m]`.
pub(super) struct Sampled {
    pub at_nodes: Array3<Complex32>,
    pub on_lattice: Array3<Complex32>,
}

/// For each axis, `[point, node]`: what the pipeline makes of a function, for a sample at one offset.
pub(super) struct View([Array2<Complex32>; 2]);

pub(super) struct Probe<'a> {
    pub layout: &'a Layout,
    pub aterms: &'a ATermSettings,
    /// For each axis, positions across the padded field.
    points: [Vec<f64>; 2],
    /// For each axis, `[point, node]`.
    interpolation: [Array2<Complex32>; 2],
    limits: OnceLock<Option<[f64; 2]>>,
}

impl<'a> Probe<'a> {
    /// A probe for so many terms in all.
    pub fn new(layout: &'a Layout, aterms: &'a ATermSettings, terms: usize) -> Self {
        let (field, subgrid) = (&layout.field, &layout.subgrid);
        let points = [0, 1].map(|axis| {
            let pixels = [field.image.width, field.image.height][axis];
            let width = pixels as f64 * field.image.pixel_size[axis];
            let of_screens = (aterms.source.pixel_size()).map_or(0, |size| {
                (POINTS_PER_SCREEN_PIXEL * width / size[axis]) as usize
            });
            let count = (of_screens
                .max((CHEAP_POINTS / terms.max(1)).isqrt())
                .min(pixels))
            .max(LEAST_POINTS.max(2 * subgrid.nodes + 2));
            let pixel = |point: usize| (point * (pixels - 1)) as f64 / (count - 1) as f64;
            let position = |point| (pixel(point) - (pixels / 2) as f64) / field.grid[axis] as f64;
            Vec::from_iter((0..count).map(position))
        });
        Self {
            layout,
            aterms,
            interpolation: [0, 1]
                .map(|axis| subgrid.interpolation(&layout.accuracy, axis, &points[axis])),
            points,
            limits: OnceLock::new(),
        }
    }

    /// The values in one term.
    pub fn term_values(&self) -> usize {
        let lattice = self.points[0].len() * self.points[1].len();
        self.layout.aterm_values() + self.layout.mixing.jones_elements() * lattice
    }

    /// One antenna's term, unless it is not finite at the nodes, and so is never gridded.
    pub fn term(&self, antenna: usize, slot: [usize; 2]) -> Result<Option<Sampled>> {
        let sample = |positions: [&[f64]; 2]| {
            let cosine = |axis, &position| self.layout.field.direction_cosine(axis, position);
            let [l, m] =
                [0, 1].map(|axis| Vec::from_iter(positions[axis].iter().map(|x| cosine(axis, x))));
            let mut values = Array3::zeros((self.layout.mixing.jones_elements(), l.len(), m.len()));
            let out = values
                .as_slice_mut()
                .expect("it was made in standard layout");
            let is_finite = self.aterms.evaluate(antenna, slot, [&l, &m], out)?;
            Ok((values, is_finite))
        };
        let nodes = self
            .layout
            .subgrid
            .basis
            .each_ref()
            .map(|basis| &basis.nodes[..]);
        let (mut at_nodes, true) = sample(nodes)? else {
            return Ok(None);
        };
        let (mut on_lattice, _) = sample([&self.points[0], &self.points[1]])?;
        // Gains come in any units; their products and squares must stay within f32.
        let values = at_nodes
            .iter()
            .chain(on_lattice.iter().filter(|z| z.is_finite()));
        let largest = values.fold(0.0, |most: f32, z| most.max(z.re.abs()).max(z.im.abs()));
        if largest > 0.0 {
            at_nodes.mapv_inplace(|z| z / largest);
            on_lattice.mapv_inplace(|z| z / largest);
        }
        Ok(Some(Sampled {
            at_nodes,
            on_lattice,
        }))
    }

    /// The view of a sample so many cells from the centre of its box along both axes, on the side
    /// of that `sign`, and at the edge of its slab.
    pub fn view(&self, sign: f64, offset: f64) -> View {
        let subgrid = &self.layout.subgrid;
        let cells = sign * (offset + SLAB_SHARE * subgrid.slab_reach);
        let phasor = |&x: &f64| Complex32::cis((TAU * (cells * x).fract()) as f32);
        View([0, 1].map(|axis| {
            let [at_points, at_nodes] = [&self.points[axis], &subgrid.basis[axis].nodes]
                .map(|positions| Vec::from_iter(positions.iter().map(phasor)));
            let mut matrix = self.interpolation[axis].clone();
            for ((point, node), entry) in matrix.indexed_iter_mut() {
                *entry *= at_points[point] * at_nodes[node].conj();
            }
            matrix
        }))
    }

    /// The largest offsets at which a constant is within the tolerance of a pair, and of an antenna.
    pub fn limits(&self) -> Option<[f64; 2]> {
        *(self.limits).get_or_init(|| Some([self.limit(OF_A_PAIR)?, self.limit(OF_AN_ANTENNA)?]))
    }

    fn limit(&self, tolerance: Tolerance) -> Option<f64> {
        let (subgrid, epsilon) = (&self.layout.subgrid, self.layout.accuracy.epsilon);
        let holds = |&offset: &f64| {
            let errors = |matrix: &Array2<Complex32>| {
                let errors = matrix
                    .sum_axis(Axis(1))
                    .mapv(|z| f64::from((z - 1.0).norm()));
                [
                    errors.pow2().mean().unwrap_or(0.0),
                    errors.fold(0.0, |most, &its| its.max(most)),
                ]
            };
            [1.0, -1.0].into_iter().all(|sign| {
                let [x, y] = self.view(sign, offset).0.each_ref().map(errors);
                (x[0] + y[0]).sqrt() <= tolerance.rms * epsilon
                    && x[1] + y[1] <= tolerance.peak * epsilon
            })
        };
        // The error rises steeply past the nodes' own bandwidth, and wavers within it.
        let extent = self.layout.field.half_extent[0].max(self.layout.field.half_extent[1]);
        let mut outside = subgrid.nodes as f64 / (4.0 * extent);
        let cells = std::iter::successors(Some(outside), |offset| Some(offset - 1.0));
        outside = cells.take_while(|&offset| offset >= 0.0).find(holds)? + 1.0;
        let steps = (1..).map(|step| outside - LIMIT_STEP * f64::from(step));
        steps.take((1.0 / LIMIT_STEP) as usize).find(holds)
    }

    /// Whether functions, each given at the nodes and on the lattice, are together within the
    /// tolerance in these views. Points at which they are not finite do not count.
    pub fn holds<'f>(
        &self,
        functions: impl Iterator<Item = [ArrayView2<'f, Complex32>; 2]> + Clone,
        views: &[View; 2],
        tolerance: Tolerance,
    ) -> bool {
        let mut size = Squares::default();
        for [_, exact] in functions.clone() {
            exact
                .rows()
                .into_iter()
                .for_each(|row| size.add(row.iter().copied()));
        }
        let squared = |share: f64| (share * self.layout.accuracy.epsilon).powi(2);
        views.iter().all(|View([along_l, along_m])| {
            let mut error = Squares::default();
            for [at_nodes, exact] in functions.clone() {
                let estimate = along_l.dot(&at_nodes).dot(&along_m.t());
                Zip::from(estimate.rows())
                    .and(exact.rows())
                    .for_each(|estimate, exact| {
                        error.add(
                            estimate
                                .iter()
                                .zip(exact)
                                .map(|(estimate, exact)| estimate - exact),
                        )
                    });
            }
            error.sum <= squared(tolerance.rms) * size.sum
                && error.peak <= squared(tolerance.peak) * size.peak
        })
    }
}

/// Of the squared magnitudes of finite values.
#[derive(Default)]
struct Squares {
    sum: f64,
    peak: f64,
}

impl Squares {
    #[inline(always)]
    fn add(&mut self, values: impl Iterator<Item = Complex32>) {
        for value in values {
            let square = f64::from(value.re).powi(2) + f64::from(value.im).powi(2);
            if square.is_finite() {
                self.sum += square;
                self.peak = if square > self.peak {
                    square
                } else {
                    self.peak
                };
            }
        }
    }
}
