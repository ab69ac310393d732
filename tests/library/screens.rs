//! The ready-made terms: their values, and the support that they need.

use std::f64::consts::PI;
use std::sync::Arc;

use ndarray::{Array3, Array4, Array6, Axis};
use num_complex::{Complex32, Complex64 as C};
use rand::RngExt;
use wtile::aterm::{
    ATermPoint, ATermQuery, ATerms, AiryBeam, GaussianBeam, JonesKind, Product, Screen, ScreenAxes,
    TecScreen,
};
use wtile::{Backend, Correlation, ImageGeometry, Plan, Polarization};

use crate::case::{METRE_HZ, field, rng};
use crate::direct::{product, widen};
use crate::gains::{
    ANTENNAS, FREQUENCIES, TIMES, Truth, narrow, observation, scalar, smooth, source, waves,
};

on_every_backend!(a_screen_costs_what_its_content_does);

/// `[element, m, l]`, for antenna 1 in the first slot.
fn values(terms: &dyn ATerms, frequency: f64, l: &[f64], m: &[f64]) -> Array3<Complex32> {
    let query = ATermQuery {
        antenna: 1,
        time: TIMES[0],
        frequency,
        l,
        m,
    };
    let mut values = Array3::zeros((terms.kind().elements(), m.len(), l.len()));
    terms.evaluate(&query, values.view_mut()).unwrap();
    values
}

fn axes(geometry: ImageGeometry) -> ScreenAxes {
    ScreenAxes {
        geometry,
        antennas: ANTENNAS,
        times: TIMES.to_vec(),
        frequencies: FREQUENCIES.to_vec(),
    }
}

fn sampled(truth: &Truth, kind: JonesKind, grid: ImageGeometry) -> Screen {
    let terms = source(truth, kind);
    let l: Vec<f64> = (0..grid.width).map(|x| grid.l(x)).collect();
    let m: Vec<f64> = (0..grid.height).map(|y| grid.m(y)).collect();
    let mut array = Array6::zeros((3, 2, ANTENNAS, kind.elements(), grid.height, grid.width));
    for (slot, band, antenna) in ndarray::indices((3, 2, ANTENNAS)) {
        let (time, frequency) = (TIMES[slot], FREQUENCIES[band]);
        let query = ATermQuery {
            antenna,
            time,
            frequency,
            l: &l,
            m: &m,
        };
        let plane = array.slice_mut(ndarray::s![slot, band, antenna, .., .., ..]);
        terms.evaluate(&query, plane).unwrap();
    }
    Screen::new(axes(grid), array).unwrap()
}

/// The screens end at the image's edges, or one of their pixels short of it.
fn a_screen_costs_what_its_content_does(backend: Backend) {
    let geometry = field(96, 5.0).with_shift(0.03, -0.02);
    let waves = waves(geometry, 1.0, 5);
    let phases: Truth = Arc::new(move |at| scalar(C::cis(0.5 * waves(at))));
    for (truth, kind) in [
        (smooth(geometry, JonesKind::Full), JonesKind::Full),
        (phases, JonesKind::Scalar),
    ] {
        for (width, height, steps) in [(33, 49, [32.0, 48.0]), (64, 64, [64.0; 2])] {
            let grid = ImageGeometry {
                width,
                height,
                pixel_size: steps.map(|steps| 5f64.to_radians() / steps),
                ..geometry
            };
            let screen = sampled(&truth, kind, grid);
            for epsilon in [1e-4, 1e-5] {
                let mut case = observation(backend, geometry, 30)
                    .with_epsilon(epsilon)
                    .with_planes(&Correlation::LINEAR, &[Polarization::I, Polarization::U])
                    .with_terms(source(&truth, kind));
                let exact = case.plan().aterm_support();
                case.settings.aterms = Some(screen.clone().into_settings(ANTENNAS));
                let support = case.plan().aterm_support();
                println!("{width} pixels at {epsilon:e}: {support} cells for {exact}");
                assert!(support <= exact + 2);
                case.check_promise_through(&truth);
            }
        }
    }
}

/// An interpolant of high degree would magnify the noise a thousandfold in the corners.
#[test]
fn a_noisy_screen_stays_near_its_pixels() {
    let (grid, mut rng) = (field(24, 5.0), rng(9));
    let noisy = Array6::from_shape_simple_fn((3, 2, ANTENNAS, 1, 24, 24), || {
        Complex32::from(1.0 + rng.random_range(-1e-3..1e-3))
    });
    let screen = Screen::new(axes(grid), noisy.clone()).unwrap();
    let across: Vec<f64> = (-48..=48)
        .map(|i| f64::from(i) / 4.0 * grid.pixel_size[0])
        .collect();
    let between = values(&screen, FREQUENCIES[0], &across, &across);
    assert!(between.iter().all(|value| (value - 1.0).norm() < 1e-2));
    let on_a_pixel = values(&screen, FREQUENCIES[1], &[grid.l(3)], &[grid.m(20)]);
    assert!((on_a_pixel[[0, 0, 0]] - noisy[[0, 1, 1, 0, 20, 3]]).norm() < 1e-7);
}

#[test]
fn small_screens_are_polynomials() {
    for pixels in 1..6 {
        let grid = field(pixels, 5.0);
        let power = pixels.min(4) as i32 - 1;
        let exact = |l: f64, m: f64| (1.0 + 9.0 * l).powi(power) * (1.0 - 5.0 * m).powi(power);
        let array = Array6::from_shape_fn((1, 1, 1, 1, pixels, pixels), |(.., y, x)| {
            narrow(exact(grid.l(x), grid.m(y)).into())
        });
        let axes = ScreenAxes {
            geometry: grid,
            antennas: 1,
            times: vec![0.0],
            frequencies: vec![1.0],
        };
        let value = values(
            &Screen::new(axes, array).unwrap(),
            METRE_HZ,
            &[0.013],
            &[-0.02],
        );
        assert!(
            (widen(value[[0, 0, 0]]) - exact(0.013, -0.02)).norm() < 1e-6,
            "{pixels}"
        );
    }
}

#[test]
fn a_tec_screens_phase_may_wrap_between_pixels() {
    let grid = field(8, 5.0);
    let tec = |l: f64, m: f64| 20.0 * l - 7.0 * m;
    let planes = Array4::from_shape_fn((1, 1, 8, 8), |(.., y, x)| tec(grid.l(x), grid.m(y)) as f32);
    let screen = TecScreen::new(grid, vec![0.0], planes).unwrap();
    for frequency in [5e7, 1.5e8] {
        let value = values(&screen, frequency, &[0.0123], &[-0.0071])[[0, 0, 0]];
        let exact = C::cis(-8.447_972_45e9 * tec(0.0123, -0.0071) / frequency);
        assert!((widen(value) - exact).norm() < 1e-5);
    }
}

#[test]
fn analytic_beams_have_their_widths() {
    let gaussian = GaussianBeam::new(0.04, 1e8)
        .unwrap()
        .with_pointing(0.01, -0.02);
    let cut = values(&gaussian, 2e8, &[0.01, 0.016], &[-0.02, -0.012]);
    assert!((cut[[0, 0, 0]] - 1.0).norm() < 1e-7 && (cut[[0, 1, 1]].norm_sqr() - 0.5).abs() < 1e-6);

    // The Airy pattern's half power and first null are at these arguments.
    let [half, null] = [1.616_339_948, 3.831_705_970].map(|x| 0.01 + x / (PI * 50.0));
    let airy = AiryBeam::new(25.0).unwrap().with_pointing(0.01, -0.02);
    let cut = values(&airy, 2.0 * METRE_HZ, &[0.01, half, null], &[-0.02]);
    for (value, power) in cut.iter().zip([1.0, 0.5, 0.0]) {
        assert!((value.norm_sqr() - power).abs() < 1e-6);
    }
    assert!(GaussianBeam::new(0.0, 1e8).is_err() && AiryBeam::new(f64::NAN).is_err());
}

#[test]
fn later_terms_multiply_on_the_left() {
    use JonesKind::{Diagonal, Full, Scalar};
    for kinds in [
        &[][..],
        &[Scalar, Diagonal],
        &[Diagonal, Full, Scalar],
        &[Full, Full, Diagonal],
    ] {
        let at = ATermPoint {
            antenna: 1,
            time: TIMES[0],
            frequency: METRE_HZ,
            l: 0.02,
            m: -0.01,
        };
        let (mut terms, mut exact) = (Product::default(), scalar(C::ONE));
        for (index, &kind) in kinds.iter().enumerate() {
            let truth = smooth(field(32, 3.0 + index as f64), kind);
            (terms, exact) = (terms.then(source(&truth, kind)), product(truth(at), exact));
        }
        assert_eq!(terms.kind(), kinds.iter().copied().max().unwrap_or(Scalar));
        let values = values(&terms, METRE_HZ, &[0.0, 0.01, at.l], &[at.m, 0.0]);
        for (entry, exact) in exact.into_iter().enumerate() {
            let element = terms.kind().element(entry / 2, entry % 2);
            let value = element.map_or(C::ZERO, |element| widen(values[[element, 0, 2]]));
            assert!((value - exact).norm() < 1e-6, "{kinds:?}");
        }
    }
}

#[test]
fn a_screen_that_does_not_fit_names_the_cause() {
    let grid = field(8, 5.0);
    let ones = Array6::from_elem((3, 2, ANTENNAS, 4, 8, 8), Complex32::ONE);
    let refusal = |array| Screen::new(axes(grid), array).err().unwrap().to_string();
    assert!(refusal(ones.select(Axis(0), &[0, 1])).contains("[2, 2, 5, 4, 8, 8]"));
    assert!(refusal(ones.select(Axis(3), &[0, 1, 2])).contains("1, 2 or 4"));
    assert!(TecScreen::new(grid, vec![0.0], Array4::zeros((1, 1, 8, 7))).is_err());

    let screen = Screen::new(axes(grid), ones).unwrap();
    let case = observation(Backend::Cpu, field(32, 5.0), 1)
        .with_planes(&Correlation::LINEAR, &[Polarization::I])
        .with_terms(screen);
    let failing = Screen::lazy(axes(grid), JonesKind::Full, |_, _| {
        Err("the disk is gone".into())
    });
    let mut cases = [(); 4].map(|_| case.clone());
    cases[0].aterms().antennas += 1;
    cases[1].aterms().times.push(TIMES[2] + 50.0);
    cases[2].geometry = field(32, 6.0);
    cases[3].aterms().source = Arc::new(failing.unwrap());
    let causes = [
        "only 5 antennas",
        "covers only 5000000000 to",
        "image reaches",
        "disk is gone",
    ];
    for (case, cause) in cases.iter().zip(causes) {
        let error = Plan::new(case.geometry, &case.settings).err().unwrap();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
