//! The least order of series that the terms' powers need. A shorter one might have no point on a
//! narrow patch, and so seem to converge.

use std::collections::BTreeSet;
use std::f64::consts::GOLDEN_RATIO;

use ndarray::{Array3, Axis};
use rayon::prelude::*;

use super::{AverageBeam, ORDERS, Slots, TAIL_SHARE, chebyshev};
use crate::{Complex32, Error, Result};

/// The terms are seen at the points of this order. No feature that a plan accepts fits between them.
const ORDER: usize = 64;
const POINTS: usize = ORDER * ORDER;

pub(super) fn least_order(beam: &AverageBeam, slots: &Slots) -> Result<usize> {
    if beam.order() >= ORDER {
        return Ok(ORDER);
    }
    let [l, m] = chebyshev::points(&beam.geometry, ORDER);
    let mut terms = BTreeSet::new();
    let has_weight = |&&(_, row): &&(usize, usize)| {
        (slots.weights.index_axis(Axis(0), row).iter()).any(|&weight| weight > 0.0)
    };
    for &(time, row) in slots.rows.iter().filter(has_weight) {
        let antennas = [slots.baselines.antenna1, slots.baselines.antenna2];
        terms.extend(antennas.map(|side| (time, side[row])));
    }
    let zeros = || Array3::zeros((1, ORDER, ORDER));
    let add = |mut total: Array3<f64>, (time, antenna): (usize, i32)| {
        let mut values = vec![Complex32::ZERO; beam.aterms.source.kind().elements() * POINTS];
        // Unlike shares and phases keep the features of two antennas or elements from cancelling.
        let share = 1.0 + (f64::from(antenna) * GOLDEN_RATIO).fract();
        for &band in &slots.bands {
            if !(beam.aterms).evaluate(antenna as usize, [time, band], [&l, &m], &mut values)? {
                continue;
            }
            let (mixed, others) = values.split_at_mut(POINTS);
            for (other, radians) in others.chunks(POINTS).zip(1u8..) {
                let turn = Complex32::cis(radians.into());
                (mixed.iter_mut().zip(other)).for_each(|(sum, value)| *sum += value * turn);
            }
            for (power, value) in total.iter_mut().zip(mixed) {
                *power += share * (f64::from(value.re).powi(2) + f64::from(value.im).powi(2));
            }
        }
        Ok::<_, Error>(total)
    };
    let totals = terms.into_par_iter().try_fold(zeros, add);
    let total = totals.try_reduce(zeros, |a, b| Ok(a + b))?;
    let limit = TAIL_SHARE * beam.epsilon * total.fold(0.0, |peak, value| value.max(peak));
    let series = chebyshev::fit(total.view());
    let large = (series.indexed_iter()).filter(|(_, value)| value.abs() > limit);
    let needed = large.map(|((_, y, x), _)| x.max(y) + 1).max().unwrap_or(0);
    Ok(ORDERS[ORDERS.partition_point(|&order| order < needed)])
}
