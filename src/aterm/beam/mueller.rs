//! The Mueller matrices of one slot, summed over its baselines.
//!
//! Plane a of the dirty image sees plane b of the sky through `tr(B_a · H_p · B_b · H_q)`, where B
//! is a plane's brightness matrix and H = Aᴴ·A. Each H is a few real *features* times Pauli
//! matrices, so the weighted sum over q is one real matrix product.

use ndarray::{Array2, Array3, ArrayView1, Axis, Zip};
use rayon::prelude::*;
use wtile_core::Complex64;

use crate::aterm::{ATermSettings, JonesKind};
use crate::{Complex32, Correlation, Mixing, Polarization, Result};

/// A baseline's antennas, and its weight in each plane.
pub(super) type WeightedBaseline<'a> = ([usize; 2], ArrayView1<'a, f64>);

/// How the features of two antennas give the matrix.
#[derive(Clone)]
pub(super) struct Recipe {
    kind: JonesKind,
    planes: usize,
    /// The feeds whose rows of A go into each H. Data that lack a correlation need them apart.
    feed_sets: Vec<Vec<usize>>,
    /// The row and column of each entry of the matrix that can be non-zero.
    pub entries: Vec<[usize; 2]>,
    /// For each entry: a feature of p, a feature of q, and their product's factor.
    products: Vec<Vec<(usize, usize, f64)>>,
}

/// Weighted sums, not yet divided by the weights.
#[derive(Clone)]
pub(super) struct Sums {
    /// For each entry, at points or as a series.
    pub entries: Array3<f64>,
    /// For each plane.
    pub weights: [f64; 4],
}

impl Sums {
    pub fn zeros(recipe: &Recipe, order: usize) -> Self {
        Self {
            entries: Array3::zeros((recipe.entries.len(), order, order)),
            weights: [0.0; 4],
        }
    }

    /// Adds sums of the same or a lower order.
    pub fn add(&mut self, other: &Self) {
        let shape = other.entries.shape();
        let mut shared = self
            .entries
            .slice_each_axis_mut(|each| (..shape[each.axis.0]).into());
        shared += &other.entries;
        for (sum, weight) in self.weights.iter_mut().zip(other.weights) {
            *sum += weight;
        }
    }
}

impl Recipe {
    pub fn new(mixing: &Mixing, correlations: &[Correlation], kind: JonesKind) -> Self {
        let feeds = match mixing.circular_feeds {
            true => Correlation::CIRCULAR,
            false => Correlation::LINEAR,
        };
        let (feed_sets, set_pairs) = match kind == JonesKind::Full && correlations.len() < 4 {
            true => {
                let present = (0..4).filter(|&element| correlations.contains(&feeds[element]));
                let pairs = present.map(|element| [element / 2, element % 2]);
                (vec![vec![0], vec![1]], pairs.collect())
            }
            false => (vec![vec![0, 1]], vec![[0, 0]]),
        };
        let matrix = |plane: Polarization, circular: bool| {
            let elements = plane.brightness(circular).expect("the mixing has it");
            Array2::from_shape_fn((2, 2), |(row, column)| elements[2 * row + column])
        };
        let brightness = |plane: usize| matrix(mixing.polarizations[plane], mixing.circular_feeds);
        let pauli = Polarization::IQUV.map(|plane| matrix(plane, false));
        let (planes, features) = (mixing.planes(), kind.elements());
        let (mut entries, mut products) = (Vec::new(), Vec::new());
        for (a, b) in ndarray::indices((planes, planes)) {
            // With scalar terms the planes are independent, even two of one Stokes parameter.
            if kind == JonesKind::Scalar && a != b {
                continue;
            }
            let (left, right) = (brightness(a), brightness(b));
            let unit = left.dot(&left).diag().sum().re;
            let mut terms = Vec::new();
            for (f, g) in ndarray::indices((features, features)) {
                let trace = left.dot(&pauli[f]).dot(&right).dot(&pauli[g]).diag().sum();
                let factor = f64::from(trace.re / unit);
                let each = set_pairs.iter().filter(|_| factor != 0.0);
                terms.extend(each.map(|[p, q]| (p * features + f, q * features + g, factor)));
            }
            if !terms.is_empty() {
                entries.push([a, b]);
                products.push(terms);
            }
        }
        Self {
            kind,
            planes,
            feed_sets,
            entries,
            products,
        }
    }

    /// The sums over one slot's baselines, as `[entry, l, m]` at these points. Baselines with a
    /// term that is not finite are left out, as they are from the image.
    pub fn sum_slot(
        &self,
        aterms: &ATermSettings,
        slot: [usize; 2],
        [l, m]: &[Vec<f64>; 2],
        baselines: &[WeightedBaseline],
    ) -> Result<Sums> {
        let mut antennas: Vec<usize> = baselines.iter().flat_map(|line| line.0).collect();
        antennas.sort_unstable();
        antennas.dedup();
        let (points, features) = (
            l.len() * m.len(),
            self.feed_sets.len() * self.kind.elements(),
        );
        let mut table = Array2::zeros((antennas.len(), features * points));
        let rows = table.outer_iter_mut().into_par_iter().zip(&antennas);
        let finite = rows.map(|(row, &antenna)| {
            let mut term = vec![Complex32::ZERO; self.kind.elements() * points];
            let finite = aterms.evaluate(antenna, slot, [l, m], &mut term)?;
            if finite {
                self.features(&term, row.into_slice().expect("rows are contiguous"));
            }
            Ok(finite)
        });
        let finite: Vec<bool> = finite.collect::<Result<_>>()?;

        let mut weights = Array3::<f64>::zeros((self.planes, antennas.len(), antennas.len()));
        for (pair, in_planes) in baselines {
            let [p, q] = pair.map(|antenna| antennas.partition_point(|&other| other < antenna));
            for (plane, &weight) in in_planes.iter().enumerate() {
                weights[[plane, p, q]] += weight * f64::from(finite[p] && finite[q]);
            }
        }

        let mut sums = Sums::zeros(self, l.len());
        let feature = |index: usize| (index * points..(index + 1) * points).into();
        let mut partners = Array2::zeros((0, 0));
        let mut entries = (sums.entries.view_mut())
            .into_shape_with_order((self.entries.len(), points))
            .expect("the sums are contiguous");
        for (plane, of_plane) in weights.outer_iter().enumerate() {
            sums.weights[plane] = of_plane.sum();
            if plane == 0 || of_plane != weights.index_axis(Axis(0), plane - 1) {
                partners = of_plane.dot(&table);
            }
            for (own, partners) in table.outer_iter().zip(partners.outer_iter()) {
                for entry in (0..self.entries.len()).filter(|&e| self.entries[e][0] == plane) {
                    for &(f, g, factor) in &self.products[entry] {
                        Zip::from(entries.row_mut(entry))
                            .and(own.slice_axis(Axis(0), feature(f)))
                            .and(partners.slice_axis(Axis(0), feature(g)))
                            .for_each(|sum, own, partners| *sum += factor * own * partners);
                    }
                }
            }
        }
        Ok(sums)
    }

    /// From a term, `[element, point]`, to its features, `[feed set, Pauli matrix, point]`.
    fn features(&self, term: &[Complex32], features: &mut [f64]) {
        let points = term.len() / self.kind.elements();
        for (feeds, features) in self.feed_sets.iter().zip(features.chunks_mut(term.len())) {
            for (&feed, point) in feeds.iter().flat_map(|f| (0..points).map(move |p| (f, p))) {
                let [x, y] = [0, 1].map(|column| match self.kind.element(feed, column) {
                    Some(element) => {
                        let value = term[element * points + point];
                        Complex64::new(value.re.into(), value.im.into())
                    }
                    None => Complex64::ZERO,
                });
                let (xx, yy, xy) = (x.norm_sqr(), y.norm_sqr(), x.conj() * y);
                let parts = [(xx + yy) / 2.0, (xx - yy) / 2.0, xy.re, xy.im];
                for (feature, part) in features[point..].iter_mut().step_by(points).zip(parts) {
                    *feature += part;
                }
            }
        }
    }
}
