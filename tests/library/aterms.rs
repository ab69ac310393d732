//! Imaging and predicting through A-terms.

use std::f64::consts::LN_2;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ndarray::{Array1, Array2};
use num_complex::{Complex32, Complex64 as C};
use wtile::aterm::{ATermPoint, ATermSettings, GaussianBeam, JonesKind, from_fn};
use wtile::{Backend, Coordinates, Correlation, Error, Plan, Polarization, Visibilities, Workload};

use crate::case::{Case, METRE_HZ, field};
use crate::gains::{
    ANTENNAS, FREQUENCIES, TIMES, Truth, narrow, observation, scalar, smooth, source, waves,
};

on_every_backend!(
    full_jones_terms,
    the_rarest_errors_of_a_lone_source,
    terms_on_a_large_image,
    terms_on_the_whole_sky,
    the_measured_support_is_enough,
    a_stated_support,
    one_rough_term_among_smooth_ones,
    gains_in_any_units,
    terms_that_are_not_finite,
    terms_that_are_missing,
    many_antennas_and_slots,
);

fn through(case: Case, kind: JonesKind) -> (Case, Truth) {
    let truth = smooth(case.geometry, kind);
    let case = case.with_planes(&Correlation::LINEAR, &Polarization::IQUV);
    (case.with_terms(source(&truth, kind)), truth)
}

fn full_jones_terms(backend: Backend) {
    for epsilon in [1e-2, 1e-3, 1e-4, 1e-5] {
        let oblong = wtile::ImageGeometry {
            height: 75,
            pixel_size: [1e-3, 7e-4],
            ..field(48, 1.0)
        };
        for geometry in [field(64, 20.0), oblong.with_shift(-0.1, 0.14)] {
            let case = observation(backend, geometry, 60).with_epsilon(epsilon);
            let (case, truth) = through(case, JonesKind::Full);
            case.check_promise_through(&truth);
        }
    }
}

/// Rounding decides them, so they show at the finest accuracy and among many rows. They grow with
/// the gain, so these terms are unitary.
fn the_rarest_errors_of_a_lone_source(backend: Backend) {
    for geometry in [field(256, 2.0), field(512, 20.0)] {
        let [angle, first, second] = [5, 6, 7].map(|seed| waves(geometry, 1.2, seed));
        let truth: Truth = Arc::new(move |at| {
            let (sine, cosine) = (0.3 * angle(at)).sin_cos();
            let [x, y] = [first(at), second(at)].map(|phase| C::cis(0.3 * phase));
            [x * cosine, -x * sine, y * sine, y * cosine]
        });
        let case = observation(backend, geometry, 10_000)
            .with_epsilon(1e-5)
            .with_planes(&Correlation::LINEAR, &Polarization::IQUV)
            .with_terms(source(&truth, JonesKind::Full));
        case.check_lone_sources(&mut case.plan(), Some(&case.gains(&truth)));
    }
}

/// The subgrids land in several tiles.
fn terms_on_a_large_image(backend: Backend) {
    let case = observation(backend, field(900, 7.0).with_shift(0.02, -0.01), 40);
    let (case, truth) = through(case, JonesKind::Full);
    case.check_promise_through(&truth);
}

fn terms_on_the_whole_sky(backend: Backend) {
    for (epsilon, kind) in [(1e-3, JonesKind::Diagonal), (1e-5, JonesKind::Full)] {
        let case = observation(backend, field(48, 128.0), 50).with_epsilon(epsilon);
        let (case, truth) = through(case, kind);
        case.check_promise_through(&truth);
    }
}

/// A phase screen with this rms, and up to this many cycles across the image.
fn screen(case: &Case, radians: f64, cycles: f64) -> Truth {
    let waves = waves(case.geometry, cycles, 5);
    Arc::new(move |at| scalar(C::cis(radians * waves(at))))
}

/// It prints the manual's table of supports.
fn the_measured_support_is_enough(backend: Backend) {
    for epsilon in [1e-3, 1e-4, 1e-5] {
        let case = observation(backend, field(128, 5.0), 40).with_epsilon(epsilon);
        let beam = |share: f64| -> Truth {
            let fwhm = share * 5f64.to_radians();
            let power = move |at: ATermPoint| -4.0 * LN_2 * (at.l.hypot(at.m) / fwhm).powi(2);
            Arc::new(move |at| scalar((power(at) / 2.0).exp().into()))
        };
        for (name, truth) in [
            ("a beam as wide as the image", beam(1.0)),
            ("a beam of half the image", beam(0.5)),
            ("a beam of a quarter of the image", beam(0.25)),
            ("a smooth screen of 0.3 rad", screen(&case, 0.3, 1.0)),
            ("a smooth screen of 1 rad", screen(&case, 1.0, 1.0)),
            ("a rough screen of 1 rad", screen(&case, 1.0, 3.0)),
        ] {
            let case = case.clone().with_terms(source(&truth, JonesKind::Scalar));
            let support = case.plan().aterm_support();
            println!("support of {name} at {epsilon:e}: {support} cells");
            case.check_promise_through(&truth);
        }
    }
}

fn a_stated_support(backend: Backend) {
    let case = observation(backend, field(128, 5.0), 40);
    let truth = screen(&case, 1.0, 1.0);
    let mut case = case.with_terms(source(&truth, JonesKind::Scalar));
    case.aterms().support = Some(4);
    let error = Plan::new(case.geometry, &case.settings).err().unwrap();
    let Error::SupportTooSmall { stated: 4, needed } = error else {
        panic!("{error}");
    };
    assert!(error.to_string().contains(&format!("{needed} cells")));
    for support in [needed, 32, 64] {
        case.aterms().support = Some(support);
        assert_eq!(case.plan().aterm_support(), support);
        case.check_promise_through(&truth);
    }

    case.aterms().support = Some(usize::MAX);
    let refusal = Plan::new(case.geometry, &case.settings).err().unwrap();
    assert!(matches!(refusal, Error::Invalid { .. }), "{refusal}");

    let kinked = from_fn(|at| {
        [Complex32::cis(
            200.0 * at.l.abs() as f32 * at.antenna as f32,
        )]
    });
    let case = case.with_terms(kinked);
    let refusal = Plan::new(case.geometry, &case.settings).err().unwrap();
    assert!(matches!(refusal, Error::ATermsTooRough { .. }), "{refusal}");
}

/// The roughness is in one antenna, one slot and one leakage term, and then in one small patch.
fn one_rough_term_among_smooth_ones(backend: Backend) {
    let mut case = observation(backend, field(64, 5.0), 30);
    case.antennas[0].fill(3);
    case.times.fill(TIMES[1]);
    let (waves, across) = (waves(case.geometry, 6.0, 6), 5f64.to_radians());
    let everywhere: Truth = Arc::new(move |at| {
        let odd = at.antenna == 3 && at.time == TIMES[1] && at.frequency == FREQUENCIES[1];
        [
            C::ONE,
            C::ZERO,
            (0.2 * f64::from(odd) * waves(at)).into(),
            C::ONE,
        ]
    });
    let in_a_patch: Truth = Arc::new(move |at| {
        let distance = (at.l / across - 0.2).hypot(at.m / across + 0.2);
        let bump = 0.3 * f64::from(at.antenna == 3) * (-(distance / 0.06).powi(2)).exp();
        scalar(C::cis(bump))
    });
    for truth in [everywhere, in_a_patch] {
        let case = case
            .clone()
            .with_planes(&Correlation::LINEAR, &[Polarization::I]);
        case.with_terms(source(&truth, JonesKind::Full))
            .check_promise_through(&truth);
    }
}

fn gains_in_any_units(backend: Backend) {
    let case = observation(backend, field(64, 5.0), 30);
    for scale in [1e-8, 1e8] {
        let unit = screen(&case, 1.0, 1.0);
        let truth: Truth = Arc::new(move |at| unit(at).map(|value| value * scale));
        let case = case.clone().with_terms(source(&truth, JonesKind::Scalar));
        let data = case.random_data();
        let error = case.image_error(
            &case.image(&data),
            &data,
            &|_, _, _| 1.0,
            Some(&case.gains(&truth)),
        );
        case.check("image", error, 1.0);
        let model = case.random_model();
        let predicted = case.predict_with(&mut case.plan(), &model);
        let error = case.predict_error(&predicted, &model, Some(&case.gains(&truth)));
        case.check("predict", error, 1.0);
    }
}

fn terms_that_are_not_finite(backend: Backend) {
    let (case, truth) = through(observation(backend, field(64, 5.0), 80), JonesKind::Full);
    let exact = truth.clone();
    let case = case.with_terms(from_fn(move |at| {
        let mut matrix = exact(at).map(narrow);
        if at.antenna == 2 && at.time == TIMES[1] && at.l > 0.0 {
            matrix[1].im = f32::NAN;
        }
        if at.antenna == 4 && at.frequency == FREQUENCIES[0] {
            matrix[3].re = f32::INFINITY;
        }
        matrix
    }));
    let lost = |row: usize, channel: usize| {
        let has = |antenna| case.antennas.iter().any(|side| side[row] == antenna);
        has(2) && (15.0..52.5).contains(&(case.times[row] - TIMES[0])) || has(4) && channel >= 2
    };
    let count = ndarray::indices((80, 4))
        .into_iter()
        .filter(|&(row, channel)| lost(row, channel));
    let count = count.count() as u64;
    assert!(count > 40);

    let (mut plan, data, gains) = (case.plan(), case.random_data(), case.gains(&truth));
    let (image, report) = case.image_with(&mut plan, &Visibilities::new(data.view()));
    for samples in report.samples {
        assert_eq!((samples.invalid_aterm, samples.used), (count, 320 - count));
    }
    let weight = |row, channel, _| f64::from(!lost(row, channel));
    case.check(
        "image",
        case.image_error(&image, &data, &weight, Some(&gains)),
        1.0,
    );

    let model = case.random_model();
    let kept = |row, channel, l, m| match lost(row, channel) {
        true => [scalar(C::ZERO); 2],
        false => gains(row, channel, l, m),
    };
    let predicted = case.predict_with(&mut plan, &model);
    case.check(
        "predict",
        case.predict_error(&predicted, &model, Some(&kept)),
        1.0,
    );
}

fn terms_that_are_missing(backend: Backend) {
    let beam = GaussianBeam::new(0.1, METRE_HZ).unwrap();
    let case = observation(backend, field(32, 5.0), 20).with_terms(beam);
    let (mut plan, data) = (case.plan(), case.random_data());
    let mut refusal = |coordinates: &Coordinates| {
        let visibilities = Visibilities::new(data.view());
        let outcome = plan.image(coordinates, &visibilities, case.empty_image().view_mut());
        outcome.unwrap_err().to_string()
    };
    for antenna in [ANTENNAS as i32, -1] {
        let mut faulty = case.clone();
        faulty.antennas[1][7] = antenna;
        let message = refusal(&faulty.coordinates());
        assert!(
            message.contains(&format!("antenna is {antenna} in row 7")),
            "{message}"
        );
    }
    for time in [TIMES[0] - 31.0, TIMES[2] + 46.0, f64::NAN] {
        let mut faulty = case.clone();
        faulty.times[11] = time;
        let message = refusal(&faulty.coordinates());
        assert!(
            message.contains(&format!("time is {time} s in row 11")),
            "{message}"
        );
    }
    let message = refusal(&Coordinates {
        baselines: None,
        ..case.coordinates()
    });
    assert!(message.contains("baselines"), "{message}");

    let mut unordered = case.clone();
    unordered.aterms().times.reverse();
    let error = Plan::new(case.geometry, &unordered.settings).err().unwrap();
    assert!(error.to_string().contains("ascending"), "{error}");
}

/// 512 antennas over 8 hours, whose terms would not fit the budget all at once.
fn many_antennas_and_slots(backend: Backend) {
    const ARRAY: usize = 512;
    const SLOTS: usize = 96;
    const BUDGET: u64 = 48 << 20;
    let rows = ARRAY / 2 * SLOTS;
    let mut case = Case::random(backend, field(32, 2.0), rows, 1, 0.1).with_epsilon(1e-3);
    // Each term is used by one row, and the rows are in no order of time.
    let place = |row: usize| row * 7919 % rows;
    case.antennas = [0, 1]
        .map(|side| Array1::from_shape_fn(rows, |row| (place(row) / SLOTS * 2 + side) as i32));
    case.times = Array1::from_shape_fn(rows, |row| 300.0 * (place(row) % SLOTS) as f64);
    let truth: Truth = Arc::new(|at| {
        let gain = C::new(1.0 + at.time / 3e4, at.antenna as f64 / 500.0);
        scalar(gain * (1.0 + 9.0 * at.l - 4.0 * at.m))
    });
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = Counted(source(&truth, JonesKind::Scalar), calls.clone());
    let times = (0..SLOTS).map(|slot| 300.0 * slot as f64).collect();
    case.settings.aterms = Some(ATermSettings::new(counted, ARRAY, times, vec![METRE_HZ]));
    case.settings.host_memory = Some(BUDGET);
    let least_term = size_of_val(Array2::<Complex32>::zeros((16, 16)).as_slice().unwrap());
    assert!((ARRAY * SLOTS * least_term) as u64 >= 2 * BUDGET);

    let (mut plan, data) = (case.plan(), case.random_data());
    assert!(plan.dry_run(&Workload::default()).unwrap().memory.host <= BUDGET);
    calls.store(0, Ordering::Relaxed);
    let (image, report) = case.image_with(&mut plan, &Visibilities::new(data.view()));
    assert!(report.memory.host <= BUDGET && report.work.chunks > 2);
    let calls = calls.load(Ordering::Relaxed);
    assert_eq!(calls, ARRAY * SLOTS, "each term is evaluated once");
    let error = case.image_error(&image, &data, &|_, _, _| 1.0, Some(&case.gains(&truth)));
    case.check("image", error, 1.0);
}

struct Counted(Arc<dyn wtile::aterm::ATerms>, Arc<AtomicUsize>);

impl wtile::aterm::ATerms for Counted {
    fn kind(&self) -> JonesKind {
        self.0.kind()
    }

    fn evaluate(
        &self,
        query: &wtile::aterm::ATermQuery,
        values: ndarray::ArrayViewMut3<Complex32>,
    ) -> Result<(), wtile::BoxError> {
        self.1.fetch_add(1, Ordering::Relaxed);
        self.0.evaluate(query, values)
    }
}
