//! A made-up observation, which stands for the rows of a Measurement Set in the other examples.

use std::f64::consts::TAU;
use std::ops::Range;

use wtile::ndarray::{Array1, Array2, Array3};
use wtile::{Complex32, Coordinates, ImageGeometry, LIGHT_SPEED};

pub const ANTENNAS: usize = 24;
/// Six hours, in steps of this many seconds.
pub const STEP_SECONDS: f64 = 180.0;
pub const STEPS: usize = 120;
const DECLINATION: f64 = 0.9;

/// A point source: the pixel x and y, and the flux in Jy.
pub type Source = (usize, usize, f32);

pub fn geometry() -> ImageGeometry {
    ImageGeometry::new(256, 256, 3e-4)
}

pub struct Observation {
    pub uvw: Array2<f64>,
    pub frequencies: Array1<f64>,
    antennas: [Array1<i32>; 2],
    times: Array1<f64>,
}

impl Observation {
    /// Every baseline of a spiral array, at these time steps.
    pub fn new(steps: Range<usize>) -> Self {
        let position = |antenna: usize| {
            let (radius, angle) = (25.0 * (antenna as f64).powf(1.1), 2.4 * antenna as f64);
            [radius * angle.cos(), radius * angle.sin()]
        };
        let pairs = (0..ANTENNAS).flat_map(|p| (p + 1..ANTENNAS).map(move |q| [p, q]));
        let rows: Vec<_> = steps
            .flat_map(|step| pairs.clone().map(move |pair| (step, pair)))
            .collect();
        let uvw = rows.iter().map(|&(step, [p, q])| {
            let [x, y] = [0, 1].map(|axis| position(q)[axis] - position(p)[axis]);
            let (sine, cosine) = (TAU * step as f64 * STEP_SECONDS / 86_164.0).sin_cos();
            let (east, meridian) = (x * sine + y * cosine, x * cosine - y * sine);
            [
                east,
                -meridian * DECLINATION.sin(),
                meridian * DECLINATION.cos(),
            ]
        });
        Self {
            uvw: Array2::from(uvw.collect::<Vec<_>>()),
            frequencies: Array1::linspace(148e6, 152e6, 4),
            antennas: [0, 1].map(|side| rows.iter().map(|row| row.1[side] as i32).collect()),
            times: rows.iter().map(|row| row.0 as f64 * STEP_SECONDS).collect(),
        }
    }

    pub fn coordinates(&self) -> Coordinates<'_> {
        let [antenna1, antenna2] = &self.antennas;
        Coordinates::new(self.uvw.view(), self.frequencies.view()).with_baselines(
            antenna1.view(),
            antenna2.view(),
            self.times.view(),
        )
    }

    /// The Stokes I visibilities of these sources through `gain`, summed directly. The gain takes an
    /// antenna, a time, a frequency, l and m.
    pub fn observe(
        &self,
        sky: &[Source],
        gain: impl Fn(usize, f64, f64, f64, f64) -> Complex32,
    ) -> Array3<Complex32> {
        let shape = (self.uvw.nrows(), self.frequencies.len(), 1);
        Array3::from_shape_fn(shape, |(row, channel, _)| {
            let (uvw, hz) = (self.uvw.row(row), self.frequencies[channel]);
            let each = sky.iter().map(|&(x, y, flux)| {
                let (l, m) = (geometry().l(x), geometry().m(y));
                let path = uvw[0] * l + uvw[1] * m + uvw[2] * ((1.0 - l * l - m * m).sqrt() - 1.0);
                let [p, q] = (self.antennas.each_ref())
                    .map(|side| gain(side[row] as usize, self.times[row], hz, l, m));
                let phase = TAU * (path * hz / LIGHT_SPEED).fract();
                p * q.conj() * Complex32::from_polar(flux, phase as f32)
            });
            each.sum()
        })
    }
}

/// The gain of perfect antennas.
#[allow(dead_code, reason = "some examples have A-terms")]
pub fn unit_gain(_antenna: usize, _time: f64, _hz: f64, _l: f64, _m: f64) -> Complex32 {
    Complex32::ONE
}
