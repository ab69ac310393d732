//! Between an item's lanes and its subgrid's planes: multiplies by the two antennas' A-terms.

use fearless_simd::{Simd, prelude::*};
use wtile_core::Complex32;
use wtile_core::backend::Direction;

use crate::item::Work;
use crate::vector::{complex_product, load_complex, store_complex};

/// Adds `from` to `to` through the item's A-terms: lanes to planes for an image, and planes to lanes
/// for a prediction. Both are `[lane or plane, x, y]`.
#[inline(always)]
pub fn apply<S: Simd>(
    simd: S,
    direction: Direction,
    work: &Work,
    from: &[Complex32],
    to: &mut [Complex32],
) {
    let (layout, count) = (work.layout, work.layout.subgrid.node_count());
    if layout.mixing.jones.is_none() {
        to.iter_mut().zip(from).for_each(|(to, from)| *to += from);
        return;
    }
    // The adjoint conjugates the product, and so does mirroring the rows.
    let conjugated = (direction == Direction::Image) != (work.item.mirrored != 0);
    let sign = if conjugated { -1.0 } else { 1.0 };
    let element = |antenna: usize, element: u32| {
        let term = work.item.aterms[antenna] as usize * layout.aterm_values();
        &work.chunk.aterms[term + element as usize * count..][..count]
    };
    for term in &layout.mixing.terms {
        let (source, target) = match direction {
            Direction::Image => (term.lane, term.plane),
            Direction::Predict => (term.plane, term.lane),
        };
        let from = &from[source as usize * count..][..count];
        let to = &mut to[target as usize * count..][..count];
        let (p, q) = (element(0, term.p_element), element(1, term.q_element));
        let coefficient = [
            S::f32s::splat(simd, term.coefficient.re),
            S::f32s::splat(simd, term.coefficient.im),
        ];
        for at in (0..count).step_by(S::f32s::LEN) {
            let [q_re, q_im] = load_complex(simd, q, at);
            let pair = complex_product::<S>(load_complex(simd, p, at), [q_re, -q_im]);
            let [re, im] = complex_product::<S>(pair, coefficient);
            let [re, im] = complex_product::<S>([re, im * sign], load_complex(simd, from, at));
            let [old_re, old_im] = load_complex(simd, to, at);
            store_complex::<S>([old_re + re, old_im + im], to, at);
        }
    }
}
