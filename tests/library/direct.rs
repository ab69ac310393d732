//! The measurement equation, summed directly in double precision. It shares no code with the gridder.

use std::f64::consts::TAU;

use ndarray::{Array2, Array3};
use num_complex::{Complex32, Complex64 as C};
use rayon::prelude::*;
use wtile::{Correlation, ImageGeometry, Polarization};

/// A 2 × 2 matrix, row by row.
pub type Matrix = [C; 4];
/// The two antennas' Jones matrices for a row and a channel, in the direction (l, m).
pub type Gains<'a> = &'a (dyn Fn(usize, usize, f64, f64) -> [Matrix; 2] + Sync);

pub struct Direct<'a> {
    pub geometry: ImageGeometry,
    pub uvw: &'a Array2<f64>,
    pub frequencies: &'a [f64],
    pub correlations: &'a [Correlation],
    pub polarizations: &'a [Polarization],
    pub gains: Option<Gains<'a>>,
}

pub fn widen(value: Complex32) -> C {
    C::new(value.re.into(), value.im.into())
}

pub fn product(a: Matrix, b: Matrix) -> Matrix {
    [0, 1, 2, 3].map(|e| a[e & 2] * b[e & 1] + a[e | 1] * b[e | 2])
}

fn adjoint(a: Matrix) -> Matrix {
    [a[0].conj(), a[2].conj(), a[1].conj(), a[3].conj()]
}

impl Direct<'_> {
    /// The direction cosines (l, m, n − 1) of a pixel above the horizon.
    fn direction(&self, [x, y]: [usize; 2]) -> Option<[f64; 3]> {
        let g = &self.geometry;
        let l = ((g.width / 2) as f64 - x as f64) * g.pixel_size[0] + g.shift[0];
        let m = (y as f64 - (g.height / 2) as f64) * g.pixel_size[1] + g.shift[1];
        let r2 = l * l + m * m;
        (r2 < 1.0).then(|| [l, m, -r2 / (1.0 + (1.0 - r2).sqrt())])
    }

    /// The correlations that one unit of each plane in a direction gives in one sample.
    fn response(&self, row: usize, channel: usize, direction: [f64; 3]) -> [Matrix; 4] {
        use Correlation as K;
        use Polarization as P;
        let path: f64 = (0..3)
            .map(|axis| self.uvw[[row, axis]] * direction[axis])
            .sum();
        let fringe = C::cis(TAU * (path * self.frequencies[channel] / 299_792_458.0).fract());
        let circular = matches!(self.correlations[0], K::RR | K::RL | K::LR | K::LL);
        let gains = self
            .gains
            .map(|gains| gains(row, channel, direction[0], direction[1]));
        let mut response = [[C::ZERO; 4]; 4];
        for (response, &plane) in response.iter_mut().zip(self.polarizations) {
            let is = |wanted: P| C::from(f64::from(plane == wanted));
            let (i, q, u, v) = (is(P::I), is(P::Q), is(P::U), is(P::V));
            let mut seen = match circular {
                true => [
                    i + v + is(P::RR),
                    q + C::I * u,
                    q - C::I * u,
                    i - v + is(P::LL),
                ],
                false => [
                    i + q + is(P::XX),
                    u + C::I * v,
                    u - C::I * v,
                    i - q + is(P::YY),
                ],
            };
            if let Some([p, q]) = gains {
                seen = product(product(p, seen), adjoint(q));
            }
            for (value, correlation) in response.iter_mut().zip(self.correlations) {
                *value = fringe
                    * match correlation {
                        K::XX | K::RR | K::StokesI => seen[0],
                        K::XY | K::RL => seen[1],
                        K::YX | K::LR => seen[2],
                        K::YY | K::LL => seen[3],
                        other => panic!("no reference for {other:?}"),
                    };
            }
        }
        response
    }

    /// The visibilities of the non-zero pixels of `model`.
    pub fn predict(&self, model: &Array3<f32>) -> Array3<C> {
        let lit = model.indexed_iter().filter(|(_, flux)| **flux != 0.0);
        let sources: Vec<_> = lit
            .filter_map(|((plane, y, x), &flux)| {
                Some((plane, self.direction([x, y])?, f64::from(flux)))
            })
            .collect();
        let mut data = Array3::zeros((
            self.uvw.nrows(),
            self.frequencies.len(),
            self.correlations.len(),
        ));
        ndarray::Zip::indexed(data.rows_mut()).par_for_each(|(row, channel), mut values| {
            for &(plane, direction, flux) in &sources {
                let response = self.response(row, channel, direction)[plane];
                values
                    .iter_mut()
                    .zip(response)
                    .for_each(|(value, unit)| *value += unit * flux);
            }
        });
        data
    }

    /// The dirty image at these pixels, as `[pixel, plane]`. `weight` takes a row, channel and plane.
    pub fn image(
        &self,
        data: &Array3<Complex32>,
        weight: &(dyn Fn(usize, usize, usize) -> f64 + Sync),
        pixels: &[[usize; 2]],
    ) -> Vec<f64> {
        let stokes = matches!(
            self.polarizations[0],
            Polarization::I | Polarization::Q | Polarization::U | Polarization::V
        );
        let hands = if stokes && self.correlations != [Correlation::StokesI] {
            2.0
        } else {
            1.0
        };
        let planes = self.polarizations.len();
        let at_pixel = |&pixel: &[usize; 2]| {
            let Some(direction) = self.direction(pixel) else {
                return vec![0.0; planes];
            };
            let (mut sums, mut weights) = ([0.0; 4], [0.0; 4]);
            for (row, channel) in ndarray::indices((data.dim().0, data.dim().1)) {
                let response = self.response(row, channel, direction);
                for plane in (0..planes).filter(|&plane| weight(row, channel, plane) > 0.0) {
                    let pairs = response[plane].iter().take(data.dim().2).enumerate();
                    let seen = pairs.filter(|(_, unit)| **unit != C::ZERO);
                    let sum: f64 = seen
                        .map(|(c, unit)| (unit.conj() * widen(data[[row, channel, c]])).re)
                        .sum();
                    sums[plane] += weight(row, channel, plane) * sum / hands;
                    weights[plane] += weight(row, channel, plane);
                }
            }
            (0..planes)
                .map(|plane| sums[plane] / weights[plane])
                .collect()
        };
        pixels.par_iter().flat_map_iter(at_pixel).collect()
    }
}
