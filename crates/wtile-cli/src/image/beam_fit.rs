//! Fits a Gaussian of peak 1 to the middle of a PSF, by least squares.
//!
//! The model is exp(−(a·x² + b·x·y + c·y²)), with x and y in pixels from the middle. Fitting
//! (a, b, c) rather than axes and an angle keeps the problem regular when the beam is round.

use std::collections::HashSet;
use std::f64::consts::{LN_2, PI};

use nalgebra::{Matrix2, Matrix3, Vector3};
use ndarray::ArrayView2;
use wtile_io::fits::Beam;

/// The fit sees this many half-power widths each way, beyond which the model is zero.
const BOX_WIDTHS: f64 = 3.0;
/// A beam of more pixels across than this is fitted on a sparser grid.
const POINTS_ACROSS: f64 = 16.0;
/// A main lobe of more pixels than this is a fringe or a plateau, not a beam.
const MAX_LOBE_PIXELS: usize = 1 << 16;
const MAX_ITERATIONS: usize = 100;

/// `pixel` is the pixel size in x and y. `None` if the PSF has no lobe that closes within it.
pub fn fit_beam(psf: ArrayView2<f32>, pixel: [f64; 2]) -> Option<Beam> {
    let (height, width) = psf.dim();
    let at = |x: isize, y: isize| {
        let index = [
            (height / 2).checked_add_signed(y)?,
            (width / 2).checked_add_signed(x)?,
        ];
        psf.get(index).map(|&value| f64::from(value))
    };
    let mut form = main_lobe(at)?;
    // A wide pedestal moves the fit far from its start, and then the box must follow.
    for _ in 0..2 {
        let Beam { major, minor, .. } = beam(form, [1.0; 2])?;
        let stride = (minor / POINTS_ACROSS).ceil() as isize;
        let span = |len: usize| {
            let steps = ((BOX_WIDTHS * major).ceil() as isize).min(len as isize / 2) / stride;
            (-steps..=steps).map(move |step| step * stride)
        };
        let points: Vec<_> = (span(height).flat_map(|y| span(width).map(move |x| (x, y))))
            .filter_map(|(x, y)| Some((Vector3::new(x * x, x * y, y * y).cast(), at(x, y)?)))
            .collect();
        form = levenberg_marquardt(form, &points);
    }
    beam(form, pixel)
}

/// The Gaussian whose half-power ellipse has the moments of the pixels above one half.
fn main_lobe(at: impl Fn(isize, isize) -> Option<f64>) -> Option<Vector3<f64>> {
    let (mut lobe, mut open) = (HashSet::from([(0, 0)]), vec![(0, 0)]);
    let mut moments = Matrix2::zeros();
    while let Some((x, y)) = open.pop() {
        moments += Matrix2::new(x * x, x * y, x * y, y * y).cast::<f64>();
        for (dx, dy) in (-1..=1).flat_map(|dx| (-1..=1).map(move |dy| (dx, dy))) {
            if at(x + dx, y + dy)? > 0.5 && lobe.insert((x + dx, y + dy)) {
                open.push((x + dx, y + dy));
            }
        }
        if lobe.len() > MAX_LOBE_PIXELS {
            return None;
        }
    }
    // A pixel's own variance is 1/12, and an ellipse's is a quarter of its squared half-axis.
    let variance = moments / lobe.len() as f64 + Matrix2::identity() / 12.0;
    let form = variance.try_inverse()? * LN_2 / 4.0;
    Some(Vector3::new(form.m11, 2.0 * form.m12, form.m22))
}

/// Each point is (x², x·y, y²) and the PSF's value there.
fn levenberg_marquardt(mut form: Vector3<f64>, points: &[(Vector3<f64>, f64)]) -> Vector3<f64> {
    let cost = |form: Vector3<f64>| -> f64 {
        points
            .iter()
            .map(|(terms, value)| ((-form.dot(terms)).exp() - value).powi(2))
            .sum()
    };
    let (mut damping, mut best) = (1e-3, cost(form));
    for _ in 0..MAX_ITERATIONS {
        let (mut normal, mut gradient) = (Matrix3::zeros(), Vector3::zeros());
        for (terms, value) in points {
            let model = (-form.dot(terms)).exp();
            normal += terms * terms.transpose() * model * model;
            gradient += terms * model * (model - value);
        }
        let damped = normal + Matrix3::from_diagonal(&normal.diagonal()) * damping;
        let Some(step) = damped.try_inverse().map(|inverse| inverse * gradient) else {
            break;
        };
        if step.norm() < 1e-8 * form.norm() {
            break;
        }
        let trial = cost(form + step);
        if trial < best && beam(form + step, [1.0; 2]).is_some() {
            (form, best, damping) = (form + step, trial, damping / 4.0);
        } else {
            damping *= 8.0;
        }
    }
    form
}

/// `None` unless the form is positive definite.
fn beam(form: Vector3<f64>, pixel: [f64; 2]) -> Option<Beam> {
    // In radians east and north. East is towards smaller x.
    let east = form.x / (pixel[0] * pixel[0]);
    let cross = -form.y / (pixel[0] * pixel[1]);
    let north = form.z / (pixel[1] * pixel[1]);
    let (mean, spread) = ((east + north) / 2.0, (east - north).hypot(cross) / 2.0);
    let full_width = |curvature: f64| 2.0 * (LN_2 / curvature).sqrt();
    (mean > spread).then(|| Beam {
        major: full_width(mean - spread),
        minor: full_width(mean + spread),
        angle: ((-cross).atan2(east - north) / 2.0).rem_euclid(PI),
    })
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;

    /// A PSF whose value is `profile` of the radius, in units of the half-power radius.
    fn psf(beam: Beam, pixel: [f64; 2], profile: impl Fn(f64) -> f64) -> Array2<f32> {
        Array2::from_shape_fn((129, 160), |(y, x)| {
            let (east, north) = ((80.0 - x as f64) * pixel[0], (y as f64 - 64.0) * pixel[1]);
            let (sin, cos) = beam.angle.sin_cos();
            let (along, across) = (east * sin + north * cos, east * cos - north * sin);
            profile(2.0 * (along / beam.major).hypot(across / beam.minor)) as f32
        })
    }

    fn gaussian(radius: f64) -> f64 {
        (-LN_2 * radius * radius).exp()
    }

    #[test]
    fn gaussians_of_two_pixels_and_more_come_back() {
        for minor in [2.0, 2.5, 4.0, 9.0, 15.0, 35.0] {
            for (ratio, angle, pixel) in [
                (1.01, 0.3, [1.0, 1.0]),
                (1.5, 1.1, [1.0, 0.7]),
                (3.0, 2.6, [1.0, 1.0]),
            ] {
                let beam = Beam {
                    major: minor * ratio,
                    minor,
                    angle,
                };
                let fit = fit_beam(psf(beam, pixel, gaussian).view(), pixel).unwrap();
                let errors = [
                    fit.major / beam.major - 1.0,
                    fit.minor / minor - 1.0,
                    fit.angle - angle,
                ];
                assert!(
                    errors.iter().all(|error| error.abs() < 1e-4),
                    "{fit:?} is not {beam:?}"
                );
            }
        }
    }

    #[test]
    fn a_psf_with_sidelobes_gives_one_beam_at_any_sampling() {
        let ringing = |radius: f64| {
            (-0.1 * radius * radius).exp() * (1.8 * radius + 1e-9).sin() / (1.8 * radius + 1e-9)
        };
        let beam = Beam {
            major: 1.4,
            minor: 1.0,
            angle: 0.7,
        };
        let fit = |across: f64| {
            fit_beam(
                psf(beam, [1.0 / across; 2], ringing).view(),
                [1.0 / across; 2],
            )
            .unwrap()
        };
        let finest = fit(15.0);
        for fit in [2.0, 2.5, 3.0, 5.0, 10.0].map(fit) {
            let errors = [
                fit.major / finest.major - 1.0,
                fit.minor / finest.minor - 1.0,
                fit.angle - beam.angle,
            ];
            assert!(
                errors.iter().all(|error| error.abs() < 0.02),
                "{fit:?} is not {finest:?}"
            );
        }
    }

    #[test]
    fn a_fringe_has_no_beam() {
        let fringe = Array2::from_shape_fn((64, 64), |(_, x)| (0.4 * (x as f32 - 32.0)).cos());
        assert_eq!(fit_beam(fringe.view(), [1.0; 2]), None);
    }
}
