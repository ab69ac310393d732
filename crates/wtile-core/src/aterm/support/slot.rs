//! Decides whether a support serves every pair of antennas in one slot.
//!
//! A pair's spectrum lies within the sum of the two antennas' own. So an antenna is *calm* if its
//! term alone fits in half of the support, with half of the error, and any two calm antennas are
//! served. That is one test for each antenna. A few that are not calm have all their pairs tested.
//!
//! A phase that all antennas share cancels in every pair, however rough it is. So where too few
//! terms are calm, they are tried again relative to the phase of one of them.

use std::hash::BuildHasher;
use std::sync::Arc;

use ndarray::{Array3, Axis, Zip};
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::probe::{OF_A_PAIR, OF_AN_ANTENNA, Probe, Sampled, View};
use crate::{Complex32, Result};

/// The pairs that may be tested for each antenna, and at least.
const PAIRS_PER_ANTENNA: usize = 2;
const LEAST_PAIRS: usize = 28;
/// Terms are kept up to this many values in all, and else evaluated whenever they are needed.
const HELD_VALUES: usize = 8 << 20;
/// A brightness in each plane, unlike enough that no product of terms cancels.
const BRIGHTNESS: [f32; 4] = [1.0, 0.6, -0.45, 0.3];

/// How many pairs may be tested where the bound does not clear them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effort {
    /// In proportion to the antennas. Beyond that, the slot fails.
    Bounded,
    AllPairs,
}

pub(super) fn terms_held(probe: &Probe) -> usize {
    HELD_VALUES / probe.term_values()
}

pub(super) struct Slot<'a> {
    probe: &'a Probe<'a>,
    at: [usize; 2],
    /// One antenna for each distinct term, with that term if there is room for all.
    terms: Vec<(usize, Option<Arc<Sampled>>)>,
    most_pairs: usize,
    effort: Effort,
    /// Fails if the caller has cancelled.
    check_in: &'a (dyn Fn() -> Result<()> + Sync),
}

impl<'a> Slot<'a> {
    pub fn new(
        probe: &'a Probe,
        antennas: &[usize],
        at: [usize; 2],
        effort: Effort,
        check_in: &'a (dyn Fn() -> Result<()> + Sync),
    ) -> Result<Self> {
        let keeps = antennas.len() <= terms_held(probe);
        let fingerprinted = |&antenna: &usize| {
            Ok(probe.term(antenna, at)?.map(|term| {
                let parts = [&term.at_nodes, &term.on_lattice].map(|values| {
                    bytemuck::cast_slice::<_, u8>(values.as_slice().unwrap_or_default())
                });
                (
                    FxBuildHasher.hash_one(parts),
                    antenna,
                    keeps.then(|| Arc::new(term)),
                )
            }))
        };
        let all: Vec<_> = antennas
            .par_iter()
            .map(fingerprinted)
            .collect::<Result<_>>()?;
        let mut seen = FxHashSet::default();
        let distinct = all.into_iter().flatten().filter(|its| seen.insert(its.0));
        Ok(Self {
            probe,
            at,
            terms: distinct.map(|(_, antenna, term)| (antenna, term)).collect(),
            most_pairs: LEAST_PAIRS.max(PAIRS_PER_ANTENNA * antennas.len()),
            effort,
            check_in,
        })
    }

    /// The further support that it needs, or else the least that needs more nodes.
    ///
    /// A cell more of support is a cell less of box under the same matrices, which are slow to solve.
    /// So narrower boxes are probed with these ones.
    pub fn cells_lacking(&self) -> Result<usize> {
        let box_cells = self.probe.layout.subgrid.box_cells;
        if self.holds(box_cells)? {
            return Ok(0);
        }
        let (mut failing, mut enough) = (0, box_cells);
        while enough - failing > 1 {
            let middle = failing.midpoint(enough);
            match self.holds(box_cells - middle)? {
                true => enough = middle,
                false => failing = middle,
            }
        }
        Ok(enough)
    }

    fn term(&self, index: usize) -> Result<Option<Arc<Sampled>>> {
        match &self.terms[index] {
            (_, Some(term)) => Ok(Some(term.clone())),
            &(antenna, None) => Ok(self.probe.term(antenna, self.at)?.map(Arc::new)),
        }
    }

    fn holds(&self, box_cells: usize) -> Result<bool> {
        let (count, half_box) = (self.terms.len(), box_cells as f64 / 2.0);
        let mut wild = Vec::from_iter(0..count);
        if count * (count + 1) / 2 > self.most_pairs {
            match (self.few_wild(half_box)?, self.effort) {
                (Some(few), _) => wild = few,
                (None, Effort::Bounded) => return Ok(false),
                (None, Effort::AllPairs) => {}
            }
        }
        if wild.is_empty() {
            return Ok(true);
        }
        let views = [1.0, -1.0].map(|sign| self.probe.view(sign, half_box));
        for (done, &first) in wild.iter().enumerate() {
            (self.check_in)()?;
            let term = self.term(first)?;
            let others = (0..count).into_par_iter();
            let holds = others
                .filter(|other| wild[..done].binary_search(other).is_err())
                .map(|other| {
                    Ok(match (&term, self.term(other)?) {
                        (Some(p), Some(q)) => self.pair_holds(p, &q, &views),
                        _ => true,
                    })
                });
            if let Some(outcome) = holds.find_any(|outcome| !matches!(outcome, Ok(true))) {
                return outcome;
            }
        }
        Ok(true)
    }

    /// The ascending indices of the terms that are not calm, unless their pairs are too many.
    fn few_wild(&self, half_box: f64) -> Result<Option<Vec<usize>>> {
        let Some([of_a_pair, of_an_antenna]) = self.probe.limits() else {
            return Ok(None);
        };
        // What a pair has beyond the box, halved, is what lies between this offset and the limit.
        let offset = of_an_antenna - (of_a_pair - half_box) / 2.0;
        if of_a_pair < half_box || offset < 0.0 {
            return Ok(None);
        }
        let views = [1.0, -1.0].map(|sign| self.probe.view(sign, offset));
        let (count, most) = (self.terms.len(), self.most_pairs / self.terms.len());
        // Two references, in case one of them is itself wild or dead.
        for reference in [None, Some(0), Some(count / 2)] {
            let reference = reference
                .map(|index| self.term(index))
                .transpose()?
                .flatten();
            let wild = (0..count).into_par_iter().filter_map(|index| {
                let is_calm = |term: Arc<Sampled>| match &reference {
                    Some(reference) => self.is_calm(&relative(&term, reference), &views),
                    None => self.is_calm(&term, &views),
                };
                let wild = |term: Option<_>| (!term.is_none_or(is_calm)).then_some(index);
                self.term(index).map(wild).transpose()
            });
            let mut wild = wild.take_any(most + 1).collect::<Result<Vec<_>>>()?;
            if wild.len() <= most {
                wild.sort_unstable();
                return Ok(Some(wild));
            }
        }
        Ok(None)
    }

    /// Each feed counts by its own gain, since an image may be of that feed alone.
    fn is_calm(&self, term: &Sampled, views: &[View; 2]) -> bool {
        let of_a_feed = term.at_nodes.len_of(Axis(0)).div_ceil(2);
        let [at_nodes, on_lattice] = [&term.at_nodes, &term.on_lattice]
            .map(|values| values.axis_chunks_iter(Axis(0), of_a_feed));
        at_nodes.zip(on_lattice).all(|(at_nodes, on_lattice)| {
            let elements = at_nodes.into_outer_iter().zip(on_lattice.into_outer_iter());
            (self.probe).holds(elements.map(Into::into), views, OF_AN_ANTENNA)
        })
    }

    fn pair_holds(&self, p: &Sampled, q: &Sampled, views: &[View; 2]) -> bool {
        let mixing = &self.probe.layout.mixing;
        let lanes = |p: &Array3<Complex32>, q: &Array3<Complex32>| {
            let mut lanes = Array3::zeros((mixing.lanes(), p.dim().1, p.dim().2));
            for term in &mixing.terms {
                let scale = term.coefficient * BRIGHTNESS[term.plane as usize];
                Zip::from(lanes.index_axis_mut(Axis(0), term.lane as usize))
                    .and(p.index_axis(Axis(0), term.p_element as usize))
                    .and(q.index_axis(Axis(0), term.q_element as usize))
                    .for_each(|value, p, q| *value += scale * p * q.conj());
            }
            lanes
        };
        let (at_nodes, on_lattice) = (
            lanes(&p.at_nodes, &q.at_nodes),
            lanes(&p.on_lattice, &q.on_lattice),
        );
        let lanes = at_nodes.outer_iter().zip(on_lattice.outer_iter());
        self.probe.holds(lanes.map(Into::into), views, OF_A_PAIR)
    }
}

/// `term` with the phase of the reference's first element taken out, where that has one.
fn relative(term: &Sampled, reference: &Sampled) -> Sampled {
    let turned = |values: &Array3<Complex32>, reference: &Array3<Complex32>| {
        let phasor = |z: Complex32| Some(z.conj() / z.norm_sqr().sqrt()).filter(|z| z.is_finite());
        let first = reference.index_axis(Axis(0), 0);
        values * &first.mapv(|z| phasor(z).unwrap_or(Complex32::ONE))
    };
    Sampled {
        at_nodes: turned(&term.at_nodes, &reference.at_nodes),
        on_lattice: turned(&term.on_lattice, &reference.on_lattice),
    }
}
