//! The choice of the boxes that gather samples, and the tables of their subgrids.

use std::f64::consts::{FRAC_PI_2, PI, TAU};
use std::ops::RangeInclusive;

use bytemuck::Zeroable;
use ndarray::Array2;

use super::accuracy::Accuracy;
use super::basis::{Basis, Problem, phasor};
use super::field::Field;
use super::w_planes::WKernel;
use crate::{Complex32, Complex64};

/// The numbers of nodes along an axis that backends must handle.
pub const NODE_COUNTS: [usize; 7] = [16, 24, 32, 48, 64, 96, 128];
/// Shares of epsilon: for the fit along each axis, and for cutting off the cross-term's series.
/// The W-tiles and rounding take the rest.
const FIT_SHARE: f64 = 0.35;
const CROSS_TERM_SHARE: f64 = 0.6;
/// A lone source may be wrong by ten times epsilon. These many of them go to the cross-term, and to
/// rounding.
const CROSS_TERM_PEAK: f64 = 4.0;
const ROUNDING_PEAK: f64 = 4.5;
/// Rounding alone spoils the adjointness, so at looser accuracies it stays at that of this one.
const ADJOINT_EPSILON: f64 = 1.6e-4;
/// Cells by which w may move a sample within its slab, for each of up to 32 nodes.
const SLAB_REACH_PER_NODE: f64 = 0.04;
/// The least cells by which w may move a sample within its leaf tile. More make fewer tiles.
const MIN_LEAF_REACH: f64 = 3.0;
/// Each slab of a leaf tile has its own matrices, so there is a limit.
const MAX_SLABS: usize = 21;
/// Slabs thinner than this share of a box's width cost more in subgrids than a third or later term.
const MIN_SLAB_ASPECT: f64 = 0.08;
/// The most turns of phase from a box's centre to its edge. Beyond them `f32` phases lose too much.
const MAX_TURNS: f64 = 6.0;
/// Narrower boxes cost more in subgrids than more nodes do.
const MIN_BOX_CELLS: usize = 7;

/// What subgrids cost a backend.
#[derive(Clone, Copy, Debug)]
pub struct SubgridCosts {
    /// The fewest nodes along an axis. More make wider boxes, so fewer subgrids but dearer samples.
    pub least_nodes: usize,
    /// Slabs thinner than this share of a box's width cost more in subgrids than a second term does.
    pub one_term_aspect: f64,
}

/// The subgrids of a plan. A box is `box_cells` wide in U and V, and one slab thick in w.
#[derive(Clone, Debug)]
pub struct SubgridLayout {
    /// Nodes along each axis: one of [`NODE_COUNTS`].
    pub nodes: usize,
    /// The width of a box in cells.
    pub box_cells: usize,
    /// The width of a subgrid in cells: a multiple of 8.
    pub cells: usize,
    /// Cells of a subgrid before its box begins.
    pub margin: usize,
    /// The width of the A-terms in cells.
    pub aterm_support: usize,
    /// In wavelengths.
    pub slab_thickness: f64,
    /// Cells by which w moves a sample at the edge of its slab.
    pub(crate) slab_reach: f64,
    /// Slabs in a leaf tile. It is odd.
    pub slabs: usize,
    /// Terms of the cross-term's series: each is one more matrix product.
    pub terms: usize,
    /// The kernel along w, on the whole sky.
    pub w_kernel: WKernel,
    /// The matrices of the two axes.
    pub basis: [Basis; 2],
    /// `[axis, node]`: ξ or η.
    pub positions: Vec<f32>,
    /// `[axis, node]`: the separable part of ν, in turns for one slab thickness.
    pub curvatures: Vec<f32>,
    /// `[term, x, y]`: the factor of the sum weighted by `(Δw / slab_thickness)^term`.
    pub term_factors: Vec<Complex32>,
    /// `[slab, x, y]`: the cross-term's screen for the slab's own w.
    pub slab_screens: Vec<Complex32>,
}

impl SubgridLayout {
    /// The smallest subgrid that keeps the accuracy, if any does.
    pub(super) fn new(
        field: &Field,
        accuracy: &Accuracy,
        costs: SubgridCosts,
        aterm_support: usize,
    ) -> Option<Self> {
        let mut counts = NODE_COUNTS
            .into_iter()
            .filter(|&nodes| nodes >= costs.least_nodes);
        counts.find_map(|nodes| Self::with_nodes(field, accuracy, (nodes, costs), aterm_support))
    }

    fn with_nodes(
        field: &Field,
        accuracy: &Accuracy,
        (nodes, costs): (usize, SubgridCosts),
        support: usize,
    ) -> Option<Self> {
        // Nodes fall short of their Nyquist bandwidth by this fit to measured errors.
        let digits = -accuracy.epsilon.log10();
        let bandwidth = FRAC_PI_2 * nodes as f64 - 3.2 - 0.77 * digits * (nodes as f64).ln();
        let extent = field.half_extent[0].max(field.half_extent[1]);
        let width = bandwidth / (PI * extent);
        let slope = field.slope([0.0; 2]);
        let thickest = (2.0 * SLAB_REACH_PER_NODE * nodes.min(32) as f64 / slope).min(1e12);
        let (w_kernel, slab_thickness, terms) = match field.whole_sky_depth {
            Some(depth) => {
                let (kernel, spacing) = WKernel::new(accuracy.w_taps, depth);
                (kernel, spacing, 1)
            }
            None => {
                let span = field.curvature.span[0].abs().max(field.curvature.span[1]);
                let aspects = [costs.one_term_aspect, MIN_SLAB_ASPECT];
                let thinnest = aspects.map(|aspect| thickest.min(aspect * width / span));
                // A-terms bring errors of their own, so they get half of the cross-term's peak.
                let peak = if support > 0 {
                    CROSS_TERM_PEAK / 2.0
                } else {
                    CROSS_TERM_PEAK
                };
                let (thickness, terms) =
                    cross_term_series(field, (accuracy.epsilon, peak), thinnest);
                (WKernel::zeroed(), thickness.min(thickest), terms)
            }
        };
        let slab_reach = slope * slab_thickness / 2.0;
        let widest = (width - 2.2 * slab_reach) as usize;
        let widest = widest
            .checked_sub(support)?
            .min((2.0 * MAX_TURNS / extent) as usize);
        let narrowest = MIN_BOX_CELLS.max(support.min(48) / 3).max(widest / 2);

        // Large subgrids need more room to die away over the padding.
        let taper_reach = accuracy.taper_reach + (nodes as f64 - 24.0).max(0.0) / 4.0;
        let fixed_cells = (widest + support + 1) as f64 + 2.0 * taper_reach;
        let w_reach = if w_kernel.is_used() {
            0.0
        } else {
            MIN_LEAF_REACH.max(slab_reach)
        };
        let cells = ((fixed_cells + 2.0 * w_reach).ceil() as usize).next_multiple_of(8);
        // A box is often a cell or two narrower than estimated, which leaves room for more slabs.
        let spare = cells as f64 - fixed_cells;
        let slabs = |box_cells: usize| {
            let fitting = (spare + (widest - box_cells).min(2) as f64) / (2.0 * slab_reach);
            if w_kernel.is_used() {
                1
            } else {
                ((fitting as usize).clamp(1, MAX_SLABS) - 1) | 1
            }
        };
        let margin = |cells: usize, box_cells: usize| (cells - box_cells) / 2;
        let solve = |axis: usize, cells: usize, box_cells: usize| {
            let problem = Problem {
                field,
                accuracy,
                axis,
                nodes,
                first_cell: -(margin(cells, box_cells) as f64) - box_cells as f64 / 2.0,
                cells,
                reach: (box_cells + support) as f64 / 2.0,
                slab_thickness,
                slabs: slabs(box_cells),
                slab_reach,
            };
            problem.solve()
        };
        let (cells, box_cells, basis) = search(accuracy.epsilon, cells, narrowest..=widest, solve)?;
        let layout = Self {
            nodes,
            box_cells,
            cells,
            margin: margin(cells, box_cells),
            aterm_support: support,
            slab_thickness,
            slab_reach,
            slabs: slabs(box_cells),
            terms,
            w_kernel,
            basis,
            positions: Vec::new(),
            curvatures: Vec::new(),
            term_factors: Vec::new(),
            slab_screens: Vec::new(),
        };
        Some(layout.with_tables(field))
    }

    fn with_tables(mut self, field: &Field) -> Self {
        for (axis, basis) in self.basis.iter().enumerate() {
            self.positions.extend(basis.nodes.iter().map(|&x| x as f32));
            let turns = |&x: &f64| (field.separable(axis, x) * self.slab_thickness) as f32;
            self.curvatures.extend(basis.nodes.iter().map(turns));
        }
        let [xs, ys] = [&self.basis[0].nodes, &self.basis[1].nodes];
        let cross: Vec<f64> = (xs.iter())
            .flat_map(|&x| ys.iter().map(move |&y| field.cross_term(0, x, y)))
            .map(|cross| cross * self.slab_thickness)
            .collect();
        let mut factors = vec![Complex32::ONE; cross.len()];
        for term in 1..=self.terms {
            self.term_factors.extend(&factors);
            for (factor, turns) in factors.iter_mut().zip(&cross) {
                *factor *= Complex32::new(0.0, (-TAU * turns / term as f64) as f32);
            }
        }
        for slab in 0..self.slabs {
            let offset = slab as f64 - (self.slabs / 2) as f64;
            let screen = cross.iter().map(|turns| phasor(offset * turns));
            self.slab_screens
                .extend(screen.map(|z| Complex32::new(z.re as f32, z.im as f32)));
        }
        self
    }

    /// `[point, node]`: what the pipeline makes of values at the nodes, at these positions on an axis.
    pub(crate) fn interpolation(
        &self,
        accuracy: &Accuracy,
        axis: usize,
        points: &[f64],
    ) -> Array2<Complex32> {
        let first_cell = -(self.margin as f64) - self.box_cells as f64 / 2.0;
        let mut series = Array2::from_shape_fn((points.len(), self.cells), |(point, cell)| {
            phasor((first_cell + cell as f64) * points[point])
        });
        for (mut row, &point) in series.outer_iter_mut().zip(points) {
            row /= Complex64::from(accuracy.taper(point));
        }
        let middle_slab = &self.basis[axis].to_cells[self.slabs / 2 * self.nodes * self.cells..];
        let to_cells = Array2::from_shape_fn((self.cells, self.nodes), |(cell, node)| {
            let Complex32 { re, im } = middle_slab[node * self.cells + cell];
            Complex64::new(re.into(), im.into())
        });
        (series.dot(&to_cells)).mapv(|z| Complex32::new(z.re as f32, z.im as f32))
    }

    /// The values in one subgrid plane at its nodes.
    pub fn node_count(&self) -> usize {
        self.nodes * self.nodes
    }
}

/// The first cells, from `least_cells` up, and the widest box for which `solve(axis, cells, box)`
/// keeps the accuracy.
fn search(
    epsilon: f64,
    least_cells: usize,
    boxes: RangeInclusive<usize>,
    solve: impl Fn(usize, usize, usize) -> Basis + Sync,
) -> Option<(usize, usize, [Basis; 2])> {
    // Wide fields need more cells than estimated, and so does an accuracy near the rounding.
    for cells in [0, 8, 24].map(|extra| least_cells + extra) {
        let mut box_cells = *boxes.end();
        while boxes.contains(&box_cells) {
            let (u, v) = rayon::join(|| solve(0, cells, box_cells), || solve(1, cells, box_cells));
            let excess = u.error.max(v.error) / (FIT_SHARE * epsilon);
            if excess <= 1.0
                && (u.corner_rounding * v.corner_rounding).sqrt()
                    <= ROUNDING_PEAK * epsilon.min(ADJOINT_EPSILON)
            {
                return Some((cells, box_cells, [u, v]));
            } else if excess <= 1.0 {
                break;
            }
            // The error falls about fourfold with each cell, and more slowly in large subgrids.
            let step = (excess.log(4.0).round() as usize)
                .max((cells / 32).pow(2) / 2)
                .max(1);
            box_cells = box_cells.saturating_sub(step);
        }
    }
    None
}

/// The thickest slab that the fewest terms allow, and that number. It must be at least `thinnest`
/// wavelengths: the first for one term, and the second for more.
fn cross_term_series(
    field: &Field,
    (epsilon, allowed_peak): (f64, f64),
    thinnest: [f64; 2],
) -> (f64, usize) {
    const SIDE: i32 = 10;
    let position = |axis: usize, i: i32| field.half_extent[axis] * f64::from(i) / f64::from(SIDE);
    let radians: Vec<f64> = (-SIDE..=SIDE)
        .flat_map(|i| (-SIDE..=SIDE).map(move |j| (position(0, i), position(1, j))))
        .map(|(x, y)| TAU * field.cross_term(0, x, y).abs())
        .collect();
    let peak = radians.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let (mut terms, mut factorial) = (1, 1.0);
    loop {
        // The first term left out is (radians · Δw)^terms / terms!.
        let power = |radians: &f64| (radians / peak).powi(2 * terms);
        let rms = (radians.iter().map(power).sum::<f64>() / radians.len() as f64).sqrt();
        let allowed = epsilon * factorial * allowed_peak.min(CROSS_TERM_SHARE / rms);
        let thickness = 2.0 * allowed.powf(1.0 / f64::from(terms)) / peak;
        if thickness >= thinnest[usize::from(terms > 1)] {
            return (thickness, terms as usize);
        }
        terms += 1;
        factorial *= f64::from(terms);
    }
}
