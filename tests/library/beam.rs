//! The average beam, and the fluxes that it restores.

use std::f64::consts::LN_2;
use std::sync::Arc;

use ndarray::{Array3, Array4, s};
use num_complex::{Complex32, Complex64 as C};
use wtile::aterm::{
    ATermPoint, ATermSettings, AverageBeam, Blanking, GaussianBeam, JonesKind, Product, TecScreen,
    from_fn,
};
use wtile::{Backend, Correlation, Polarization, Visibilities};

use crate::case::{Case, METRE_HZ, field};
use crate::direct::product;
use crate::gains::{
    ANTENNAS, FREQUENCIES, TIMES, Truth, narrow, observation, scalar, smooth, source, waves,
};
use crate::polarization::{LAYOUTS, Samples};

on_every_backend!(
    a_smeared_source_comes_back,
    the_beam_is_the_response_to_a_source,
    dead_gains_and_empty_planes,
);

const FLUXES: [f32; 4] = [10.0, 2.0, -1.5, 0.7];
const NAN_BLANKS: Blanking = Blanking {
    limit: 0.05,
    value: f32::NAN,
};

fn beam_of(case: &Case, visibilities: &Visibilities) -> AverageBeam {
    let mut beam = AverageBeam::new(case.geometry, &case.settings).unwrap();
    beam.add(&case.coordinates(), visibilities).unwrap();
    beam
}

/// The data are summed directly from the formulas, and imaged through the ready-made terms.
fn a_smeared_source_comes_back(backend: Backend) {
    let geometry = field(128, 6.0);
    let (fwhm, pointing) = (2.8f64.to_radians(), [2e-3, -1e-3]);
    let waves = waves(geometry, 1.0, 3);
    let tec = move |at| {
        0.03 * waves(ATermPoint {
            frequency: 0.0,
            ..at
        })
    };
    let leakage = smooth(geometry, JonesKind::Full);

    let grid = field(40, 6.6);
    let planes = Array4::from_shape_fn((TIMES.len(), ANTENNAS, 40, 40), |(time, antenna, y, x)| {
        let (time, l, m) = (TIMES[time], grid.l(x), grid.m(y));
        tec(ATermPoint {
            antenna,
            time,
            frequency: 0.0,
            l,
            m,
        }) as f32
    });
    let terms = Product::default()
        .then(TecScreen::new(grid, TIMES.to_vec(), planes).unwrap())
        .then(
            GaussianBeam::new(fwhm, METRE_HZ)
                .unwrap()
                .with_pointing(pointing[0], pointing[1]),
        )
        .then(source(&leakage, JonesKind::Full));
    let power = move |l: f64, m: f64, frequency: f64| {
        let widths = (l - pointing[0]).hypot(m - pointing[1]) / (fwhm * METRE_HZ / frequency);
        (-4.0 * LN_2 * widths * widths).exp()
    };
    let truth: Truth = Arc::new(move |at| {
        let phase = -8.447_972_45e9 * tec(at) / at.frequency;
        product(
            leakage(at),
            scalar(C::from_polar(power(at.l, at.m, at.frequency).sqrt(), phase)),
        )
    });

    for feeds in [Correlation::LINEAR, Correlation::CIRCULAR] {
        let plain = observation(backend, geometry, 300).with_planes(&feeds, &Polarization::IQUV);
        let case = plain.clone().with_terms(terms.clone());
        let mut plan = case.plan();
        let mut faintest = 1.0f64;
        for [x, y] in [[64, 64], [40, 80], [100, 96], [62, 9]] {
            let mut sky = case.empty_image();
            sky.slice_mut(s![.., y, x])
                .assign(&ndarray::aview1(&FLUXES));
            let data = case
                .direct(Some(&case.gains(&truth)))
                .predict(&sky)
                .mapv(narrow);
            let seen = FREQUENCIES.map(|hz| power(geometry.l(x), geometry.m(y), hz));
            faintest = faintest.min(seen[0]);
            let smeared = plain.image(&data)[[0, y, x]] / FLUXES[0];
            assert!(
                f64::from(smeared) < 0.8 * (seen[0] + seen[1]) / 2.0,
                "{smeared} is hardly smeared"
            );

            let samples = Samples {
                data,
                ..Samples::random(&case)
            };
            let (mut image, _) = case.image_with(&mut plan, &samples.view());
            let beam = beam_of(&case, &samples.view());
            beam.correct(image.view_mut(), NAN_BLANKS).unwrap();
            for (plane, flux) in FLUXES.into_iter().enumerate() {
                let error = (image[[plane, y, x]] - flux).abs() / FLUXES[0];
                println!(
                    "plane {plane} at a power of {:.2}: wrong by {error:.1e} of I",
                    seen[0]
                );
                assert!(error < 5e-3);
            }
            assert!(image.slice(s![.., 0, 0]).iter().all(|value| value.is_nan()));
        }
        assert!(faintest <= 0.2, "{faintest}");
    }
}

/// The dirty image of one plane of a source is one column of the matrix.
fn the_beam_is_the_response_to_a_source(backend: Backend) {
    use JonesKind::{Diagonal, Full, Scalar};
    let geometry = wtile::ImageGeometry {
        width: 300,
        ..field(21, 1.0)
    }
    .with_shift(0.1, -0.05);
    for (index, (correlations, planes)) in LAYOUTS.into_iter().enumerate() {
        for kind in [Scalar, Diagonal, Full] {
            let mut case = observation(backend, geometry, 24)
                .with_planes(correlations, planes)
                .with_terms(source(&smooth(geometry, kind), kind));
            case.uvw.column_mut(2).fill(0.0);
            case.uvw[[5, 1]] = f64::NAN;
            case.settings.normalize = index % 2 == 0;
            let (mut plan, mut samples) = (case.plan(), Samples::random(&case));
            let [x, y] = [299 - 23 * index, 20 - index];
            let mut sky = case.empty_image();
            sky.slice_mut(s![.., y, x])
                .assign(&ndarray::aview1(&FLUXES[..planes.len()]));
            samples.data = samples.data * 0.0 + case.predict_with(&mut plan, &sky);

            let (mut image, report) = case.image_with(&mut plan, &samples.view());
            let beam = beam_of(&case, &samples.view());
            let (matrix, mut power) = (beam.mueller(x, y).unwrap(), case.empty_image());
            beam.power(power.view_mut()).unwrap();
            let seen = matrix.dot(&sky.slice(s![.., y, x]).mapv(f64::from));
            let dirty = image.clone();
            beam.correct(image.view_mut(), NAN_BLANKS).unwrap();
            for (plane, counts) in report.samples.iter().enumerate() {
                let what = format!("plane {plane} of {correlations:?} through {kind:?}");
                let scale = if case.settings.normalize {
                    1.0
                } else {
                    counts.weight_sum
                };
                let error = f64::from(dirty[[plane, y, x]]) / scale - seen[plane];
                case.check(&what, (error / seen[0]).abs(), 10.0);
                let error = (image[[plane, y, x]] - FLUXES[plane]) / FLUXES[0];
                case.check(&what, error.abs().into(), 10.0);
                let squared = f64::from(power[[plane, y, x]]).powi(2);
                assert!(
                    (squared / matrix[[plane, plane]] - 1.0).abs() < 1e-6,
                    "{what}"
                );
            }
        }
    }
}

fn dead_gains_and_empty_planes(backend: Backend) {
    let geometry = field(48, 130.0);
    let null = geometry.l(20);
    let case = observation(backend, geometry, 40)
        .with_planes(&Correlation::LINEAR, &Polarization::IQUV)
        .with_terms(from_fn(move |at| match at.antenna {
            1 => [f32::NAN.into(); 2],
            _ => [1.0, (at.l - null) as f32].map(Complex32::from),
        }));
    let mut sky = case.empty_image();
    sky[[0, 30, 40]] = 2.0;
    let (mut plan, mut flags) = (case.plan(), Array3::from_elem(case.data_shape(), false));
    flags.slice_mut(s![.., .., 1]).fill(true);
    let data = case.predict_with(&mut plan, &sky);
    let visibilities = Visibilities::new(data.view()).with_flags(flags.view());
    let (dirty, _) = case.image_with(&mut plan, &visibilities);

    let (beam, mut image) = (beam_of(&case, &visibilities), dirty.clone());
    beam.correct(image.view_mut(), Blanking::default()).unwrap();
    assert!((image[[0, 30, 40]] - 2.0).abs() < 2e-3 && image[[1, 30, 40]].abs() < 2e-3);
    for (blank, why) in [
        (image.slice(s![.., .., 20..21]), "one feed is dead there"),
        (image.slice(s![2.., .., ..]), "the cross-hands are flagged"),
        (image.slice(s![.., ..4, ..4]), "it is below the horizon"),
    ] {
        assert!(blank.iter().all(|&value| value == 0.0), "{why}");
    }

    let dead = case.clone().with_terms(from_fn(|_| [Complex32::ZERO]));
    let (mut image, _) = dead.image_with(&mut dead.plan(), &visibilities);
    beam_of(&dead, &visibilities)
        .correct(image.view_mut(), NAN_BLANKS)
        .unwrap();
    assert!(image.iter().all(|value| value.is_nan()));
}

/// The second part needs a longer series than the first.
#[test]
fn beams_add_up_over_chunks_and_processes() {
    let geometry = field(64, 5.0);
    let mut case = observation(Backend::Cpu, geometry, 60).with_terms(from_fn(|at| {
        let width = if at.time == TIMES[0] { 0.2 } else { 0.015 };
        [Complex32::from(
            (-((at.l - 0.01).hypot(at.m) / width).powi(2)).exp() as f32,
        )]
    }));
    case.times.slice_mut(s![..30]).fill(TIMES[0]);
    let samples = Samples::random(&case);
    let add = |beam: &mut AverageBeam, rows: std::ops::Range<usize>| {
        let part = s![rows.clone(), .., ..];
        let visibilities = Visibilities::new(samples.data.slice(part))
            .with_weights(samples.weights.slice(part))
            .with_flags(samples.flags.slice(part));
        beam.add(&case.rows(rows), &visibilities).unwrap();
    };
    let [mut chunked, mut first, mut second] =
        [(); 3].map(|_| AverageBeam::new(geometry, &case.settings).unwrap());
    for rows in [0..30, 30..30, 30..60] {
        add(&mut chunked, rows);
    }
    add(&mut first, 0..30);
    add(&mut second, 30..60);
    assert!(first.order() < second.order());
    let order = second.order();
    for (sums, others) in first
        .sums_mut(order)
        .into_iter()
        .zip(second.sums_mut(order))
    {
        sums.iter_mut()
            .zip(others)
            .for_each(|(sum, other)| *sum += *other);
    }
    let whole = beam_of(&case, &samples.view());
    for [x, y] in [[0, 0], [25, 32], [31, 40], [63, 9]] {
        let expected = whole.mueller(x, y).unwrap()[[0, 0]];
        for beam in [&chunked, &first] {
            assert!((beam.mueller(x, y).unwrap()[[0, 0]] - expected).abs() < 1e-6);
        }
    }
}

#[test]
fn bad_input_to_the_beam_is_refused() {
    let plain = observation(Backend::Cpu, field(32, 5.0), 10);
    assert!(AverageBeam::new(plain.geometry, &plain.settings).is_err());
    let mut case = plain.with_terms(GaussianBeam::new(0.1, METRE_HZ).unwrap());
    let data = case.random_data();
    let mut beam = beam_of(&case, &Visibilities::new(data.view()));
    let before = beam.mueller(3, 4).unwrap();
    case.antennas[0][9] = 99;
    assert!(
        beam.add(&case.coordinates(), &Visibilities::new(data.view()))
            .is_err()
    );
    assert!(
        beam.add(&case.rows(0..5), &Visibilities::new(data.view()))
            .is_err()
    );
    assert_eq!(beam.mueller(3, 4).unwrap(), before);
    assert!(beam.mueller(32, 0).is_err());
    assert!(beam.power(Array3::zeros((1, 32, 31)).view_mut()).is_err());
    let blanking = Blanking {
        limit: f64::NAN,
        value: 0.0,
    };
    assert!(
        beam.correct(case.empty_image().view_mut(), blanking)
            .is_err()
    );
}

#[test]
fn a_patch_between_the_points_of_a_short_series_is_held() {
    let geometry = field(256, 1.0);
    for (epsilon, depth, share) in [(1e-3, 0.3, 0.015), (1e-4, 0.02, 0.0145), (1e-2, 0.5, 0.018)] {
        let width = share * 1f64.to_radians();
        let gain = move |radius: f64| 1.0 - depth * (-(radius / width).powi(2) / 2.0).exp();
        let terms = from_fn(move |at| [Complex32::from(gain(at.l.hypot(at.m)) as f32)]);
        let mut case = Case::random(Backend::Cpu, geometry, 20, 1, 0.1).with_epsilon(epsilon);
        case.settings.aterms = Some(ATermSettings::new(
            terms,
            ANTENNAS,
            vec![0.0],
            vec![METRE_HZ],
        ));
        let beam = beam_of(&case, &Visibilities::new(case.random_data().view()));
        for x in [128, 131, 140] {
            let error = beam.mueller(x, 128).unwrap()[[0, 0]] - gain(geometry.l(x)).powi(4);
            assert!(error.abs() <= epsilon, "{error} at {x}, for {epsilon}");
        }
    }
}
