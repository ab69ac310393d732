//! Errors against a direct transform in double precision, on a few pixels and a sparse model.

use std::collections::HashMap;
use std::f64::consts::TAU;

use ndarray::{Array3, Axis};
use num_complex::Complex64;
use rayon::prelude::*;
use wtile::{Complex32, LIGHT_SPEED, Settings};

use crate::observation::Observation;

/// Pixels that are checked, and that hold the model's sources.
const PIXELS: usize = 8;
/// Predicted rows that are checked.
const ROWS: usize = 2000;

/// For each pixel and plane: the correlations of a unit source.
type Responses = [[[Complex64; 4]; 4]; PIXELS];

pub struct Check<'a> {
    observation: &'a Observation,
    settings: &'a Settings,
    pixels: [[usize; 2]; PIXELS],
}

fn widen(value: Complex32) -> Complex64 {
    Complex64::new(value.re.into(), value.im.into())
}

fn relative_error(pairs: impl Iterator<Item = (Complex64, Complex64)>) -> f64 {
    let squares = pairs.map(|(actual, exact)| ((actual - exact).norm_sqr(), exact.norm_sqr()));
    let (error, norm) = squares.fold((0.0, 0.0), |sum, pair| (sum.0 + pair.0, sum.1 + pair.1));
    (error / norm).sqrt()
}

impl<'a> Check<'a> {
    pub fn new(observation: &'a Observation, settings: &'a Settings) -> Self {
        let size = observation.geometry.width;
        // One in each eighth of each axis, from one edge to the other.
        let place = |step: usize| (2 * step + 1) * size / (2 * PIXELS);
        let pixels = std::array::from_fn(|i| [place(i), place((3 * i + 1) % PIXELS)]);
        Self {
            observation,
            settings,
            pixels,
        }
    }

    fn flux(pixel: usize, plane: usize) -> f32 {
        1.0 + 0.3 * pixel as f32 - 0.7 * plane as f32
    }

    /// Makes `image` the sparse model.
    pub fn write_model(&self, image: &mut Array3<f32>) {
        image.par_mapv_inplace(|_| 0.0);
        for (pixel, plane) in ndarray::indices((PIXELS, image.dim().0)) {
            let [x, y] = self.pixels[pixel];
            image[[plane, y, x]] = Self::flux(pixel, plane);
        }
    }

    /// Each pixel's fringe in the first channel of a row, and its factor from channel to channel.
    fn fringes(&self, row: usize) -> [[Complex64; PIXELS]; 2] {
        let (observation, hz) = (self.observation, &self.observation.frequencies);
        let seconds = self.pixels.map(|[x, y]| {
            let (l, m) = (observation.geometry.l(x), observation.geometry.m(y));
            let direction = [
                l,
                m,
                -(l * l + m * m) / (1.0 + (1.0 - l * l - m * m).sqrt()),
            ];
            (0..3)
                .map(|axis| observation.uvw[[row, axis]] * direction[axis])
                .sum::<f64>()
                / LIGHT_SPEED
        });
        [hz[0], hz[1 % hz.len()] - hz[0]]
            .map(|hz| seconds.map(|seconds| Complex64::cis(TAU * (seconds * hz).fract())))
    }

    /// `known` keeps the A-terms of the antennas and times met so far.
    fn responses(
        &self,
        row: usize,
        known: &mut HashMap<(i32, u64), [[Complex64; 4]; PIXELS]>,
    ) -> Responses {
        let observation = self.observation;
        let Some(ripples) = observation.ripples else {
            return [[[Complex64::ONE; 4]; 4]; PIXELS];
        };
        let (time, geometry) = (observation.times[row], &observation.geometry);
        let [p, q] = [0, 1]
            .map(|end| observation.antennas[end][row])
            .map(|antenna| {
                let matrices = || {
                    self.pixels.map(|[x, y]| {
                        ripples.matrix(antenna as usize, time, geometry.l(x), geometry.m(y))
                    })
                };
                *known
                    .entry((antenna, time.to_bits()))
                    .or_insert_with(matrices)
            });
        let mut responses = [[[Complex64::ZERO; 4]; 4]; PIXELS];
        for (pixel, (p, q)) in p.iter().zip(&q).enumerate() {
            for (plane, polarization) in self.settings.polarizations.iter().enumerate() {
                let brightness = polarization
                    .brightness(false)
                    .expect("a Stokes parameter")
                    .map(widen);
                let seen = |e: usize| {
                    (0..4)
                        .map(|b| p[(e & 2) + b / 2] * brightness[b] * q[(e & 1) * 2 + b % 2].conj())
                        .sum()
                };
                let entries = if self.settings.correlations.len() == 2 {
                    [0, 3, 1, 2]
                } else {
                    [0, 1, 2, 3]
                };
                responses[pixel][plane] = entries.map(seen);
            }
        }
        responses
    }

    pub fn image_error(
        &self,
        data: &Array3<Complex32>,
        flags: Option<&Array3<bool>>,
        image: &Array3<f32>,
    ) -> f64 {
        let (planes, correlations) = (image.dim().0, data.dim().2);
        let add_row = |(mut sums, mut used, mut known): ([[f64; 4]; PIXELS], usize, _),
                       row: usize| {
            let [mut fringes, steps] = self.fringes(row);
            let mut totals = [[Complex64::ZERO; PIXELS]; 4];
            let values = data
                .index_axis(Axis(0), row)
                .to_slice()
                .expect("standard order");
            for (channel, values) in values.chunks_exact(correlations).enumerate() {
                if flags.is_none_or(|flags| !flags[[row, channel, 0]]) {
                    used += 1;
                    for (totals, &value) in totals.iter_mut().zip(values) {
                        totals
                            .iter_mut()
                            .zip(&fringes)
                            .for_each(|(total, fringe)| *total += widen(value) * fringe.conj());
                    }
                }
                fringes
                    .iter_mut()
                    .zip(&steps)
                    .for_each(|(fringe, step)| *fringe *= step);
            }
            let responses = self.responses(row, &mut known);
            for (pixel, plane, c) in ndarray::indices((PIXELS, planes, correlations)) {
                sums[pixel][plane] += (responses[pixel][plane][c].conj() * totals[c][pixel]).re;
            }
            (sums, used, known)
        };
        let rows = (0..data.dim().0).into_par_iter().with_min_len(4096);
        let parts: Vec<_> = rows
            .fold(|| ([[0.0; 4]; PIXELS], 0, HashMap::new()), add_row)
            .map(|part| (part.0, part.1))
            .collect();
        let weight = parts.iter().map(|part| part.1).sum::<usize>() * correlations.min(2);
        relative_error(
            ndarray::indices((PIXELS, planes))
                .into_iter()
                .map(|(pixel, plane)| {
                    let ([x, y], exact) = (
                        self.pixels[pixel],
                        parts.iter().map(|part| part.0[pixel][plane]).sum::<f64>(),
                    );
                    (
                        f64::from(image[[plane, y, x]]).into(),
                        (exact / weight as f64).into(),
                    )
                }),
        )
    }

    pub fn predict_error(&self, data: &Array3<Complex32>) -> f64 {
        let ((rows, channels, correlations), mut known) = (data.dim(), HashMap::new());
        let mut pairs = Vec::new();
        for row in (0..rows).rev().step_by((rows / ROWS) | 1) {
            let ([mut fringes, steps], responses) =
                (self.fringes(row), self.responses(row, &mut known));
            for channel in 0..channels {
                for c in 0..correlations {
                    let sources =
                        ndarray::indices((PIXELS, self.settings.polarizations.len())).into_iter();
                    let terms = sources.map(|(pixel, plane)| {
                        responses[pixel][plane][c]
                            * fringes[pixel]
                            * f64::from(Self::flux(pixel, plane))
                    });
                    pairs.push((widen(data[[row, channel, c]]), terms.sum()));
                }
                fringes
                    .iter_mut()
                    .zip(&steps)
                    .for_each(|(fringe, step)| *fringe *= step);
            }
        }
        relative_error(pairs.into_iter())
    }
}
