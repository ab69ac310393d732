//! Places the knots of one grade, and fits each channel to those nearest to it.

use std::f64::consts::TAU;
use std::ops::Range;

use nalgebra::{Cholesky, DMatrix, DVector, Dyn};

use crate::Complex64;
use crate::layout::spread;

/// The knots that a channel is made from. They fit a panel with room for four more.
const TAPS: usize = 12;
/// The share of epsilon by which a channel's phasor may be wrong at the worst pixel. The rms over
/// the image is ten times smaller.
const PEAK_SHARE: f64 = 0.5;
/// The error, as a share of that peak, that the fit assumes at each knot. It keeps the weights small.
const KNOT_NOISE: f64 = 0.03;

/// One channel as a mix of adjacent knots.
pub(super) struct Taps {
    pub first: usize,
    pub weights: Vec<f32>,
}

impl Taps {
    pub fn knots(&self) -> Range<usize> {
        self.first..self.first + self.weights.len()
    }

    pub fn weight(&self, knot: usize) -> f32 {
        let index = knot.wrapping_sub(self.first);
        self.weights.get(index).copied().unwrap_or(0.0)
    }
}

pub(super) struct Knots {
    /// From -½ to ½ across the band.
    pub positions: Vec<f64>,
    /// The most turns of phase across the band that they can follow.
    pub max_turns: f64,
    tolerance: f64,
}

impl Knots {
    pub fn new(count: usize, epsilon: f64) -> Self {
        // Channels near the ends have knots on one side only, so about this many crowd there.
        let crowded = 4.5 + 40.0 / count as f64;
        let spaced = spread(count, 1.0, count as f64 / (count as f64 + crowded));
        let mut knots = Self {
            positions: spaced.iter().map(|x| 0.5 * x / spaced[count - 1]).collect(),
            max_turns: 0.0,
            tolerance: PEAK_SHARE * epsilon,
        };
        let mut too_many = count as f64 / 2.0;
        for _ in 0..10 {
            let turns = (knots.max_turns + too_many) / 2.0;
            match knots.can_follow(turns) {
                true => knots.max_turns = turns,
                false => too_many = turns,
            }
        }
        knots
    }

    /// The taps of each channel.
    pub fn interpolate(&self, channels: &[f64]) -> Vec<Taps> {
        let mut taps = Vec::with_capacity(channels.len());
        for group in channels.chunk_by(|&a, &b| self.nearest(a) == self.nearest(b)) {
            let nearest = self.nearest(group[0]);
            let fit = self.fit(nearest.clone(), self.max_turns);
            taps.extend(group.iter().map(|&channel| Taps {
                first: nearest.start,
                weights: fit.weights(channel).iter().map(|&w| w as f32).collect(),
            }));
        }
        taps
    }

    /// The error is largest for the fastest phasor, midway between knots: those near an end, whose
    /// taps are lopsided, or those in the middle, which are farthest apart.
    fn can_follow(&self, turns: f64) -> bool {
        let middle = self.positions.len() / 2 - 1;
        (0..middle.min(TAPS)).chain([middle]).all(|gap| {
            let channel = self.positions[gap].midpoint(self.positions[gap + 1]);
            self.fit(self.nearest(channel), turns).error(channel) <= self.tolerance
        })
    }

    fn nearest(&self, channel: f64) -> Range<usize> {
        let (count, taps) = (self.positions.len(), self.positions.len().min(TAPS));
        let above = self.positions.partition_point(|&knot| knot < channel);
        let first = above.saturating_sub(taps / 2).min(count - taps);
        first..first + taps
    }

    fn fit(&self, knots: Range<usize>, turns: f64) -> Fit<'_> {
        let knots = &self.positions[knots];
        let ridge = (KNOT_NOISE * self.tolerance).powi(2);
        // The factorisation reads the lower triangle alone.
        let gram = DMatrix::from_fn(knots.len(), knots.len(), |i, j| match i > j {
            true => overlap(turns, knots[i] - knots[j]),
            false => 1.0 + ridge,
        });
        Fit {
            knots,
            turns,
            gram: gram.cholesky().expect("the ridge keeps it positive"),
        }
    }
}

/// The least-squares fit to some knots, over all phasors of up to `turns`.
struct Fit<'a> {
    knots: &'a [f64],
    turns: f64,
    gram: Cholesky<f64, Dyn>,
}

impl Fit<'_> {
    fn weights(&self, channel: f64) -> DVector<f64> {
        let each = self.knots.iter();
        let overlaps = each.map(|knot| overlap(self.turns, knot - channel));
        let mut weights = DVector::from_iterator(self.knots.len(), overlaps);
        self.gram.solve_mut(&mut weights);
        weights
    }

    fn error(&self, channel: f64) -> f64 {
        let weights = self.weights(channel);
        let terms = self.knots.iter().zip(&weights);
        let mixed = terms
            .map(|(knot, weight)| Complex64::cis(TAU * self.turns * (knot - channel)) * weight);
        (mixed.sum::<Complex64>() - 1.0).norm()
    }
}

/// The mean, over all phasors of up to `turns`, of the cosine of their phase across `distance`.
fn overlap(turns: f64, distance: f64) -> f64 {
    let phase = TAU * turns * distance;
    if phase == 0.0 {
        1.0
    } else {
        phase.sin() / phase
    }
}
