//! Measures the support that A-terms need.
//!
//! A probe takes a sample at the edge of its box, seen through the terms of two antennas, along
//! cuts through the image. It passes the values at the nodes through the subgrid's own matrix
//! and compares the result with the terms between the nodes. Every term of every slot is probed.

use std::f64::consts::TAU;

use rayon::prelude::*;

use super::ATermSettings;
use crate::layout::Layout;
use crate::{Complex32, Error, Result};

/// The cuts along each axis, besides one for every four nodes. A patch that is too small to reach
/// any of them is too small for the subgrid's nodes as well.
const LEAST_CUTS: usize = 8;
/// The share of epsilon that the rms error along one axis may take. The fit alone takes 0.35.
const RMS_SHARE: f32 = 0.5;
/// A lone source may be wrong by ten times epsilon; one axis gets this many of them, which leaves
/// the rest for rounding and the cross-term.
const PEAK_SHARE: f32 = 2.5;
/// About the terms that are held at once: enough for every thread.
const PROBED_TERMS: usize = 256;
/// A brightness in each plane, unlike enough that no product of terms cancels.
const BRIGHTNESS: [f32; 4] = [1.0, 0.6, -0.45, 0.3];

/// The layout for these A-terms. `layout_with` makes one for a given support.
pub fn layout_for(
    aterms: &ATermSettings,
    layout_with: impl Fn(usize) -> Result<Layout>,
) -> Result<Layout> {
    aterms.check()?;
    let mut layout = layout_with(aterms.support.unwrap_or(0))?;
    // The slot that failed last is tried first, so that all are swept only a few times.
    let mut suspect = 0;
    loop {
        let support = layout.subgrid.aterm_support;
        let probe = Probe::new(&layout, aterms);
        let mut excess = probe.excess(suspect)?;
        if excess <= 1.0 {
            let slots = aterms.times.len() * aterms.frequencies.len();
            let others: Vec<usize> = (0..slots).filter(|&slot| slot != suspect).collect();
            // A slot holds all its antennas' terms, so only a few slots are probed at once.
            for together in others.chunks(PROBED_TERMS.div_ceil(aterms.antennas)) {
                let each = together
                    .par_iter()
                    .map(|&slot| Ok((probe.excess(slot)?, slot)));
                let worst =
                    each.try_reduce(|| (0.0, 0), |a, b| Ok(if b.0 > a.0 { b } else { a }))?;
                if worst.0 > excess {
                    (excess, suspect) = worst;
                }
            }
        }
        if excess <= 1.0 {
            return match aterms.support {
                Some(stated) if stated < support => Err(Error::SupportTooSmall {
                    stated,
                    needed: support,
                }),
                _ => Ok(layout),
            };
        }
        let next = support + probe.cells_to_give_up(suspect, excess)?;
        layout = layout_with(next).map_err(|_| Error::ATermsTooRough { limit: next - 1 })?;
    }
}

struct Probe<'a> {
    layout: &'a Layout,
    aterms: &'a ATermSettings,
    axes: [AxisProbe; 2],
}

struct AxisProbe {
    /// Direction cosines: the nodes, then the check points.
    along: Vec<f64>,
    across: Vec<f64>,
    /// For a sample at each side of the box: `[node, (re, im), check point]`, from a product of
    /// terms at the nodes to the pipeline's estimate of it.
    estimates: [Vec<f32>; 2],
}

/// One antenna's term on the cuts of both axes: `[element, cut, position]`.
type Cuts = [Vec<Complex32>; 2];

impl AxisProbe {
    fn new(layout: &Layout, axis: usize, box_cells: usize) -> Self {
        let (field, basis) = (&layout.field, &layout.subgrid.basis[axis]);
        let positions = basis.nodes.iter().chain(&basis.check_points);
        let estimates = [-0.5, 0.5].map(|side| {
            let offset = side * box_cells as f64;
            let mut matrix = Vec::new();
            for (node, &from) in basis.nodes.iter().enumerate() {
                let entries = basis.check_points.iter().enumerate().map(|(point, &to)| {
                    basis.interpolation[point * basis.nodes.len() + node]
                        * Complex32::cis((TAU * (offset * (to - from)).fract()) as f32)
                });
                matrix.extend(entries.clone().map(|z| z.re).chain(entries.map(|z| z.im)));
            }
            matrix
        });
        let cuts = LEAST_CUTS + basis.nodes.len() / 4;
        let cut = |index: usize| {
            let share = 2.0 * index as f64 / (cuts - 1) as f64 - 1.0;
            field.direction_cosine(1 - axis, share * field.half_extent[1 - axis])
        };
        Self {
            along: positions
                .map(|&x| field.direction_cosine(axis, x))
                .collect(),
            across: (0..cuts).map(cut).collect(),
            estimates,
        }
    }
}

impl<'a> Probe<'a> {
    fn new(layout: &'a Layout, aterms: &'a ATermSettings) -> Self {
        Self::with_box(layout, aterms, layout.subgrid.box_cells)
    }

    fn with_box(layout: &'a Layout, aterms: &'a ATermSettings, box_cells: usize) -> Self {
        Self {
            layout,
            aterms,
            axes: [0, 1].map(|axis| AxisProbe::new(layout, axis, box_cells)),
        }
    }

    /// The further support that a slot needs, or else the least that needs more nodes.
    ///
    /// A cell more of support is a cell less of box under the same matrices, which are slow to solve.
    /// So narrower boxes are probed with these ones.
    fn cells_to_give_up(&self, slot: usize, mut excess: f32) -> Result<usize> {
        let (subgrid, mut cells) = (&self.layout.subgrid, 0);
        while excess > 1.0 {
            // No term's error falls faster than tenfold for two cells, so this does not overshoot.
            cells += (2.0 * excess.log10()).clamp(1.0, 8.0) as usize;
            if cells >= subgrid.box_cells {
                return Ok(subgrid.box_cells);
            }
            excess =
                Self::with_box(self.layout, self.aterms, subgrid.box_cells - cells).excess(slot)?;
        }
        Ok(cells)
    }

    /// The worst error in a slot, over the error allowed.
    ///
    /// All pairs would be too many. The antenna that differs most from an arbitrary one is an
    /// extreme, so the worst pair is sought among those that it is part of.
    fn excess(&self, slot: usize) -> Result<f32> {
        let times = self.aterms.times.len();
        let antennas = (0..self.aterms.antennas).into_par_iter();
        let terms = antennas.map(|antenna| self.cuts(antenna, [slot % times, slot / times]));
        let terms: Vec<Cuts> = terms.filter_map(Result::transpose).collect::<Result<_>>()?;
        let worst_with = |partner: usize| {
            let pairs = terms.par_iter().enumerate();
            pairs
                .map(|(antenna, term)| (self.pair_excess(term, &terms[partner]), antenna))
                .reduce(|| (0.0, 0), |a, b| if b.0 > a.0 { b } else { a })
        };
        // A dead antenna's zero gain would hide every partner's roughness.
        let power = |index: &usize| terms[*index][0].iter().map(|z| z.norm_sqr()).sum::<f32>();
        let Some(strongest) = (0..terms.len()).max_by(|a, b| power(a).total_cmp(&power(b))) else {
            return Ok(0.0);
        };
        let (first, extreme) = worst_with(strongest);
        Ok(first.max(worst_with(extreme).0))
    }

    /// A term on the cuts, unless it is not finite.
    fn cuts(&self, antenna: usize, slot: [usize; 2]) -> Result<Option<Cuts>> {
        let elements = self.layout.mixing.jones_elements();
        let [x, y] = &self.axes;
        let mut along_x = vec![Complex32::ZERO; elements * x.along.len() * x.across.len()];
        let mut along_y = along_x.clone();
        let finite = self
            .aterms
            .evaluate(antenna, slot, [&x.along, &x.across], &mut along_x)?
            && self
                .aterms
                .evaluate(antenna, slot, [&y.across, &y.along], &mut along_y)?;
        let shape = [elements, x.along.len(), x.across.len()];
        let by_position = ndarray::ArrayView3::from_shape(shape, &along_x).expect("sized above");
        let along_x = by_position
            .permuted_axes([0, 2, 1])
            .iter()
            .copied()
            .collect();
        Ok(finite.then_some([along_x, along_y]))
    }

    fn pair_excess(&self, p: &Cuts, q: &Cuts) -> f32 {
        let level = crate::simd::Level::new();
        let excess = |axis: usize| fearless_simd::dispatch!(level, _ => self.axis_excess(&self.axes[axis], &p[axis], &q[axis]));
        excess(0).max(excess(1))
    }

    #[inline(always)]
    fn axis_excess(&self, probe: &AxisProbe, p: &[Complex32], q: &[Complex32]) -> f32 {
        let (mixing, nodes) = (&self.layout.mixing, self.layout.subgrid.nodes);
        let (points, length) = (
            probe.along.len() - nodes,
            probe.along.len() * probe.across.len(),
        );
        let mut lanes = vec![Complex32::ZERO; mixing.lanes() * length];
        for term in &mixing.terms {
            let scale = term.coefficient * BRIGHTNESS[term.plane as usize];
            let p = &p[term.p_element as usize * length..][..length];
            let q = &q[term.q_element as usize * length..][..length];
            let lane = &mut lanes[term.lane as usize * length..][..length];
            for ((value, p), q) in lane.iter_mut().zip(p).zip(q) {
                *value += scale * p * q.conj();
            }
        }
        // Gains come in any units; their squares must stay within f32.
        let largest = lanes.iter().map(|z| z.l1_norm()).fold(0.0, f32::max);
        if !largest.is_normal() {
            return 0.0;
        }
        lanes.iter_mut().for_each(|z| *z *= largest.recip());

        let lines = lanes
            .chunks_exact(probe.along.len())
            .map(|line| line.split_at(nodes));
        let powers = lines
            .clone()
            .flat_map(|(_, exact)| exact)
            .map(|z| z.norm_sqr());
        let (power, peak) = powers.fold((0.0, 0.0), |(sum, peak), x| (sum + x, x.max(peak)));
        let mut estimate = vec![0.0f32; 2 * points];
        let mut excess = 0.0f32;
        for matrix in &probe.estimates {
            let (mut squares, mut worst) = (0.0f32, 0.0f32);
            for (at_nodes, exact) in lines.clone() {
                estimate.fill(0.0);
                let (re, im) = estimate.split_at_mut(points);
                for (value, row) in at_nodes.iter().zip(matrix.chunks_exact(2 * points)) {
                    let (row_re, row_im) = row.split_at(points);
                    for (((re, im), a), b) in re.iter_mut().zip(&mut *im).zip(row_re).zip(row_im) {
                        *re += value.re * a - value.im * b;
                        *im += value.re * b + value.im * a;
                    }
                }
                for ((&re, &im), exact) in re.iter().zip(&*im).zip(exact) {
                    let error = (Complex32::new(re, im) - exact).norm_sqr();
                    squares += error;
                    worst = worst.max(error);
                }
            }
            let rms = (squares / power).sqrt() / RMS_SHARE;
            excess = excess.max(rms).max((worst / peak).sqrt() / PEAK_SHARE);
        }
        excess / self.layout.accuracy.epsilon as f32
    }
}
