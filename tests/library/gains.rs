//! Observations through A-terms whose exact values are known.

use std::f64::consts::TAU;
use std::sync::Arc;

use ndarray::Array1;
use num_complex::{Complex32, Complex64 as C};
use rand::RngExt;
use wtile::aterm::{ATermPoint, ATermSettings, ATerms, JonesKind, from_fn};
use wtile::{Backend, Correlation, ImageGeometry, Polarization};

use crate::case::{Case, METRE_HZ, rng};
use crate::direct::Matrix;

pub const ANTENNAS: usize = 5;
pub const TIMES: [f64; 3] = [5e9, 5e9 + 30.0, 5e9 + 75.0];
pub const FREQUENCIES: [f64; 2] = [0.85 * METRE_HZ, 0.97 * METRE_HZ];

/// An antenna's Jones matrix, in double precision.
pub type Truth = Arc<dyn Fn(ATermPoint) -> Matrix + Send + Sync>;

pub fn narrow(value: C) -> Complex32 {
    Complex32::new(value.re as f32, value.im as f32)
}

pub fn scalar(value: C) -> Matrix {
    [value, C::ZERO, C::ZERO, value]
}

/// Random waves of unit rms, with up to `cycles` across the image. They differ with `seed`, and with
/// the antenna, the time and the frequency.
pub fn waves(
    geometry: ImageGeometry,
    cycles: f64,
    seed: u64,
) -> impl Fn(ATermPoint) -> f64 + Send + Sync + Clone {
    const COUNT: usize = 4;
    let mut rng = rng(seed);
    let waves: [[f64; 5]; COUNT] = std::array::from_fn(|_| rng.random());
    move |at| {
        let x = (at.l - geometry.shift[0]) / (geometry.width as f64 * geometry.pixel_size[0]);
        let y = (at.m - geometry.shift[1]) / (geometry.height as f64 * geometry.pixel_size[1]);
        let each = waves.iter().enumerate().map(|(index, wave)| {
            let (sine, cosine) = (TAU * wave[0]).sin_cos();
            let place = cycles * (index + 1) as f64 / COUNT as f64 * (x * cosine + y * sine);
            let drift = wave[2] * (at.time - TIMES[0]) / 70.0 + wave[3] * at.frequency / 1e8;
            (TAU * (place + wave[1] + drift + wave[4] * at.antenna as f64)).cos()
        });
        each.sum::<f64>() * (2.0 / COUNT as f64).sqrt()
    }
}

/// Smooth terms with no symmetry, in which every element that the kind allows has its own value.
pub fn smooth(geometry: ImageGeometry, kind: JonesKind) -> Truth {
    let parts = [0, 1, 2, 3].map(|e| [0, 4].map(|part| waves(geometry, 1.2, 10 + e + part)));
    Arc::new(move |at| {
        [0, 1, 2, 3].map(|entry| match kind.element(entry / 2, entry % 2) {
            Some(element) => {
                let [re, im] = &parts[element];
                0.3 * C::new(re(at), im(at)) + f64::from(entry % 3 == 0)
            }
            None => C::ZERO,
        })
    })
}

/// The terms of a truth, as the library takes them.
pub fn source(truth: &Truth, kind: JonesKind) -> Arc<dyn ATerms> {
    let truth = truth.clone();
    match kind {
        JonesKind::Scalar => Arc::new(from_fn(move |at| [narrow(truth(at)[0])])),
        JonesKind::Diagonal => Arc::new(from_fn(move |at| {
            let [x, .., y] = truth(at);
            [x, y].map(narrow)
        })),
        JonesKind::Full => Arc::new(from_fn(move |at| truth(at).map(narrow))),
    }
}

/// Rows of random antennas and times, in no order, on both sides of u = 0 and v = 0.
pub fn observation(backend: Backend, geometry: ImageGeometry, rows: usize) -> Case {
    let (mut case, mut rng) = (Case::random(backend, geometry, rows, 4, 0.5), rng(4));
    case.antennas = [(); 2]
        .map(|_| Array1::from_shape_simple_fn(rows, || rng.random_range(0..ANTENNAS as i32)));
    case.times = Array1::from_shape_simple_fn(rows, || TIMES[0] + rng.random_range(-10.0..90.0));
    case
}

impl Case {
    pub fn with_planes(mut self, correlations: &[Correlation], planes: &[Polarization]) -> Self {
        self.settings.correlations = correlations.to_vec();
        self.settings.polarizations = planes.to_vec();
        self
    }

    pub fn with_terms(mut self, terms: impl ATerms + 'static) -> Self {
        let settings = ATermSettings::new(terms, ANTENNAS, TIMES.to_vec(), FREQUENCIES.to_vec());
        self.settings.aterms = Some(settings);
        self
    }

    pub fn aterms(&mut self) -> &mut ATermSettings {
        self.settings.aterms.as_mut().unwrap()
    }

    /// The exact gains of each sample, taken in the nearest slot.
    pub fn gains<'a>(
        &'a self,
        truth: &'a Truth,
    ) -> impl Fn(usize, usize, f64, f64) -> [Matrix; 2] + Sync + 'a {
        let slots = self.settings.aterms.as_ref().unwrap();
        let nearest = |centres: &[f64], value: f64| {
            let by_distance =
                |a: &&f64, b: &&f64| (*a - value).abs().total_cmp(&(*b - value).abs());
            *centres.iter().min_by(by_distance).unwrap()
        };
        move |row, channel, l, m| {
            [0, 1].map(|side| {
                truth(ATermPoint {
                    antenna: self.antennas[side][row] as usize,
                    time: nearest(&slots.times, self.times[row]),
                    frequency: nearest(&slots.frequencies, self.frequencies[channel]),
                    l,
                    m,
                })
            })
        }
    }

    #[track_caller]
    pub fn check_promise_through(&self, truth: &Truth) {
        self.check_promise(Some(&self.gains(truth)));
    }
}
