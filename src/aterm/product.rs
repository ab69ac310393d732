//! Several effects, one after another.

use std::sync::Arc;

use ndarray::{Array3, ArrayViewMut3, Axis, Zip};

use super::{ATermQuery, ATerms, JonesKind};
use crate::{BoxError, Complex32};

/// The product of several terms, in the order in which the signal meets them: a later one
/// multiplies on the left. Its kind is the widest of theirs. With no terms it is 1.
///
/// ```
/// use wtile::Complex32;
/// use wtile::aterm::{ATerms, AiryBeam, JonesKind, Product, from_fn};
///
/// let gains = from_fn(|_| [Complex32::new(0.9, 0.0), Complex32::new(1.1, 0.0)]);
/// let product = Product::default().then(AiryBeam::new(25.0)?).then(gains);
/// assert_eq!(product.kind(), JonesKind::Diagonal);
/// # Ok::<(), wtile::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Product(Vec<Arc<dyn ATerms>>);

impl Product {
    /// This product, multiplied on the left by `term`.
    pub fn then(mut self, term: impl ATerms + 'static) -> Self {
        self.0.push(Arc::new(term));
        self
    }
}

impl FromIterator<Arc<dyn ATerms>> for Product {
    fn from_iter<I: IntoIterator<Item = Arc<dyn ATerms>>>(terms: I) -> Self {
        Self(terms.into_iter().collect())
    }
}

impl ATerms for Product {
    fn kind(&self) -> JonesKind {
        let kinds = self.0.iter().map(|term| term.kind());
        kinds.max().unwrap_or(JonesKind::Scalar)
    }

    fn pixel_size(&self) -> Option<[f64; 2]> {
        let sizes = self.0.iter().filter_map(|term| term.pixel_size());
        sizes.reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1])])
    }

    fn check_time(&self, time: f64) -> Result<(), BoxError> {
        self.0.iter().try_for_each(|term| term.check_time(time))
    }

    fn evaluate(
        &self,
        query: &ATermQuery,
        mut values: ArrayViewMut3<Complex32>,
    ) -> Result<(), BoxError> {
        let kind = self.kind();
        for (element, mut plane) in values.outer_iter_mut().enumerate() {
            let off_diagonal = kind == JonesKind::Full && matches!(element, 1 | 2);
            plane.fill(f32::from(!off_diagonal).into());
        }
        for term in &self.0 {
            // In the memory order in which the plan asks for `values`.
            let shape = (term.kind().elements(), query.l.len(), query.m.len());
            let mut factor = Array3::zeros(shape).permuted_axes([0, 2, 1]);
            term.evaluate(query, factor.view_mut())?;
            if term.kind() == JonesKind::Full {
                let matrices = Zip::from(values.lanes_mut(Axis(0))).and(factor.lanes(Axis(0)));
                matrices.for_each(|mut right, left| {
                    for column in 0..2 {
                        let (top, bottom) = (right[column], right[column + 2]);
                        right[column] = left[0] * top + left[1] * bottom;
                        right[column + 2] = left[2] * top + left[3] * bottom;
                    }
                });
                continue;
            }
            for (element, mut plane) in values.outer_iter_mut().enumerate() {
                let row = element * factor.dim().0 / kind.elements();
                plane *= &factor.index_axis(Axis(0), row);
            }
        }
        Ok(())
    }
}
