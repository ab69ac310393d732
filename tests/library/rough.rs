//! Rough A-terms give a result within the promise, or a refusal, and nothing else.

use std::f64::consts::{PI, TAU};
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use ndarray::{Array1, Array4, Array6};
use num_complex::{Complex32, Complex64 as C};
use rand::RngExt;
use rand::rngs::StdRng;
use rayon::prelude::*;
use wtile::aterm::{
    ATermPoint, ATermQuery, ATermSettings, ATerms, JonesKind, Screen, ScreenAxes, TecScreen,
    from_fn,
};
use wtile::{Backend, Correlation, Error, ImageGeometry, Plan, Polarization, Visibilities};

use crate::case::{Case, METRE_HZ, field, rng};
use crate::direct::widen;
use crate::gains::{Truth, narrow, scalar, source};

on_every_backend!(a_few_dozen_rough_terms, gradients_that_differ_by_antenna);

/// A gain for an antenna at a place, which runs from −½ to ½ across the image.
type Gain = Arc<dyn Fn(usize, [f64; 2]) -> C + Send + Sync>;

fn log_uniform(rng: &mut StdRng, low: f64, high: f64) -> f64 {
    rng.random_range(low.ln()..high.ln()).exp()
}

/// Up to so many turns across the image, for each antenna.
fn gradients(rng: &mut StdRng, antennas: usize, turns: f64) -> Gain {
    let rates = Vec::from_iter(
        (0..antennas).map(|_| [(); 2].map(|()| turns * rng.random_range(-1.0..1.0))),
    );
    Arc::new(move |antenna, [x, y]| C::cis(TAU * (rates[antenna][0] * x + rates[antenna][1] * y)))
}

/// Phase ripples of this amplitude and up to so many cycles, for each antenna.
fn ripples(rng: &mut StdRng, antennas: usize, radians: f64, cycles: f64) -> Gain {
    let (waves, offsets) = (
        gradients(rng, antennas, cycles),
        gradients(rng, antennas, 1.0),
    );
    Arc::new(move |antenna, at| {
        C::cis(radians * (waves(antenna, at) * offsets(antenna, [0.5; 2])).re)
    })
}

fn times(first: Gain, second: Gain) -> Gain {
    Arc::new(move |antenna, at| first(antenna, at) * second(antenna, at))
}

struct Draw {
    family: &'static str,
    case: Case,
    truth: Truth,
    /// Where a lone source is put, besides the corners and some random pixels.
    suspect: [f64; 2],
}

fn draw(backend: Backend, seed: u64) -> Draw {
    let rng = &mut rng(seed);
    let pixels = [48, 64, 101, 128][rng.random_range(0..4)];
    let geometry = field(pixels, log_uniform(rng, 0.5, 40.0));
    let family = [
        "gradients",
        "patch",
        "screen",
        "wild",
        "dead",
        "shared",
        "beams",
    ][seed as usize % 7];
    let antennas = if family == "wild" {
        100
    } else {
        rng.random_range(3..30)
    };
    let (odd, suspect) = (
        rng.random_range(0..antennas),
        [(); 2].map(|()| rng.random_range(-0.45..0.45)),
    );
    let (radians, cycles) = (log_uniform(rng, 1e-4, 1.0), log_uniform(rng, 0.3, 8.0));
    let mild = ripples(rng, antennas, 0.2, 1.0);
    let gain: Gain = match family {
        "gradients" => gradients(rng, antennas, cycles),
        "patch" => {
            let (width, everywhere) = (log_uniform(rng, 0.004, 0.2), rng.random_bool(0.3));
            let patch = move |antenna: usize, [x, y]: [f64; 2]| {
                let bump = (-((x - suspect[0]).hypot(y - suspect[1]) / width).powi(2)).exp();
                let share = if everywhere {
                    (antenna % 5) as f64 / 4.0
                } else {
                    f64::from(antenna == odd)
                };
                C::cis(radians * share * bump)
            };
            times(mild, Arc::new(patch))
        }
        "wild" => {
            let wild = times(gradients(rng, 1, cycles), ripples(rng, 1, radians, cycles));
            Arc::new(move |antenna, at| {
                if antenna == odd {
                    wild(0, at)
                } else {
                    mild(antenna, at)
                }
            })
        }
        "dead" => {
            let live = ripples(rng, antennas, radians, cycles);
            let scales = Vec::from_iter((0..antennas).map(|antenna| match antenna % 3 {
                0 => 0.0,
                _ => log_uniform(rng, 1e-3, 1e3),
            }));
            Arc::new(move |antenna, at| live(antenna, at) * scales[antenna])
        }
        "shared" => {
            let shared = ripples(rng, 1, 2.0, cycles);
            times(
                ripples(rng, antennas, radians, 1.0),
                Arc::new(move |_, at| shared(0, at)),
            )
        }
        "beams" => {
            let (width, pointings) = (log_uniform(rng, 0.15, 1.0), gradients(rng, antennas, 1.0));
            let beam = move |antenna, [x, y]: [f64; 2]| {
                let pointing = 0.2 * width * pointings(antenna, [0.5; 2]);
                C::from((-((x - pointing.re).hypot(y - pointing.im) / width).powi(2)).exp())
            };
            times(mild, Arc::new(beam))
        }
        _ => mild,
    };

    let kind = [JonesKind::Scalar, JonesKind::Diagonal, JonesKind::Full][rng.random_range(0..3)];
    let width = pixels as f64 * geometry.pixel_size[0];
    let mut truth: Truth = Arc::new(move |at| {
        let [x, y] = [at.l / width, at.m / width];
        let (first, second) = (gain(at.antenna, [x, y]), gain(at.antenna, [x, y]).conj());
        match kind {
            JonesKind::Scalar => scalar(first),
            JonesKind::Diagonal => [first, C::ZERO, C::ZERO, second],
            JonesKind::Full => [first, 0.3 * x * second, 0.2 * first, second],
        }
    });
    let mut terms = source(&truth, kind);
    if family == "screen" {
        terms = rippled_screen(rng, geometry, antennas, radians / 10.0);
        truth = values_of(terms.clone());
    }

    let mut case = Case::random(
        backend,
        geometry,
        (antennas * antennas / 2).clamp(200, 600),
        1,
        0.3,
    )
    .with_epsilon([1e-2, 1e-3, 1e-4, 1e-4, 1e-5][rng.random_range(0..5)])
    .with_planes(&Correlation::LINEAR, &[Polarization::I]);
    // Every pair where they are few, and else every partner of the odd antenna.
    let pairs = (0..antennas).flat_map(|p| (0..p).map(move |q| [p, q]));
    let mut pairs = Vec::from_iter(pairs);
    pairs.sort_by_cached_key(|pair| (!pair.contains(&odd), rng.random::<u32>()));
    case.antennas = [0, 1].map(|side| {
        Array1::from_shape_fn(case.uvw.nrows(), |row| {
            pairs[row % pairs.len()][side] as i32
        })
    });
    case.settings.aterms = Some(ATermSettings::new(
        terms,
        antennas,
        vec![0.0],
        vec![METRE_HZ],
    ));
    Draw {
        family,
        case,
        truth,
        suspect,
    }
}

/// A screen whose antennas have ripples of two to six of its pixels.
fn rippled_screen(
    rng: &mut StdRng,
    image: ImageGeometry,
    antennas: usize,
    radians: f64,
) -> Arc<dyn ATerms> {
    let pixels = rng.random_range(8..40);
    let size = image.width as f64 * image.pixel_size[0] / (pixels - 3) as f64;
    let rates =
        Vec::from_iter((0..antennas).map(|_| [(); 2].map(|()| rng.random_range(PI / 3.0..PI))));
    let values = Array6::from_shape_fn(
        (1, 1, antennas, 1, pixels, pixels),
        |(_, _, antenna, _, y, x)| {
            narrow(C::cis(
                radians
                    * (rates[antenna][0] * x as f64).cos()
                    * (rates[antenna][1] * y as f64).cos(),
            ))
        },
    );
    let axes = ScreenAxes {
        geometry: ImageGeometry::new(pixels, pixels, size),
        antennas,
        times: vec![0.0],
        frequencies: vec![METRE_HZ],
    };
    Arc::new(Screen::new(axes, values).unwrap())
}

/// Scalar terms as a truth. A screen's interpolant is what the promise is about.
fn values_of(terms: Arc<dyn ATerms>) -> Truth {
    let known = Mutex::new(std::collections::HashMap::new());
    Arc::new(
        move |ATermPoint {
                  antenna,
                  time,
                  frequency,
                  l,
                  m,
              }| {
            let evaluate = || {
                let mut value = ndarray::Array3::zeros((1, 1, 1));
                let query = ATermQuery {
                    antenna,
                    time,
                    frequency,
                    l: &[l],
                    m: &[m],
                };
                terms.evaluate(&query, value.view_mut()).unwrap();
                scalar(widen(value[[0, 0, 0]]))
            };
            *(known
                .lock()
                .unwrap()
                .entry((antenna, l.to_bits(), m.to_bits())))
            .or_insert_with(evaluate)
        },
    )
}

/// Asserts the promise, with a lone source's errors relative to its antennas' largest gains.
fn check_promise(case: &Case, plan: &mut Plan, truth: &Truth, suspect: [f64; 2]) {
    let (gains, geometry) = (case.gains(truth), case.geometry);
    let (data, model) = (case.random_data(), case.random_model());
    let (image, _) = case.image_with(plan, &Visibilities::new(data.view()));
    case.check(
        "image",
        case.image_error(&image, &data, &|_, _, _| 1.0, Some(&gains)),
        1.0,
    );
    let predicted = case.predict_with(plan, &model);
    case.check(
        "predict",
        case.predict_error(&predicted, &model, Some(&gains)),
        1.0,
    );

    let largest = |antenna: usize| {
        let pixels = ndarray::indices((9, 9)).into_iter();
        let values = pixels.flat_map(|(x, y)| {
            let (l, m) = (
                geometry.l(x * (geometry.width - 1) / 8),
                geometry.m(y * (geometry.height - 1) / 8),
            );
            truth(ATermPoint {
                antenna,
                time: 0.0,
                frequency: METRE_HZ,
                l,
                m,
            })
        });
        values.map(C::norm).fold(f64::MIN_POSITIVE.sqrt(), f64::max)
    };
    let largest = Vec::from_iter((0..case.settings.aterms.as_ref().unwrap().antennas).map(largest));
    let pixel =
        |share: f64| ((geometry.width / 2) as f64 + share * geometry.width as f64).round() as usize;
    let [x, y] = [pixel(-suspect[0]), pixel(suspect[1])];
    for [x, y] in case
        .corners()
        .into_iter()
        .chain([[x, y], [x + 1, y - 1], [x, 0]])
    {
        let mut lone = case.empty_image();
        lone[[0, y, x]] = 1.0;
        let (exact, predicted) = (
            case.direct(Some(&gains)).predict(&lone),
            case.predict_with(plan, &lone),
        );
        let error = |((row, _, _), &actual): ((usize, usize, usize), &Complex32), exact: &C| {
            let [p, q] = case
                .antennas
                .each_ref()
                .map(|side| largest[side[row] as usize]);
            (widen(actual) - exact).norm() / (p * q)
        };
        let errors = predicted
            .indexed_iter()
            .zip(&exact)
            .map(|(actual, exact)| error(actual, exact));
        case.check(
            "a lone source",
            errors.max_by(f64::total_cmp).unwrap(),
            10.0,
        );
    }
}

/// Returns how many were refused.
fn check_draws(backend: Backend, seeds: std::ops::Range<u64>) -> usize {
    let is_refused = |&seed: &u64| {
        let Draw {
            family,
            case,
            truth,
            suspect,
        } = draw(backend, seed);
        let name = format!("draw {seed}, {family}, epsilon {:e}", case.settings.epsilon);
        match Plan::new(case.geometry, &case.settings) {
            Ok(mut plan) => {
                println!("{name}: support {}", plan.aterm_support());
                check_promise(&case, &mut plan, &truth, suspect);
                false
            }
            Err(error) => {
                println!("{name}: refused");
                assert!(matches!(error, Error::ATermsTooRough { .. }), "{error}");
                true
            }
        }
    };
    seeds.filter(is_refused).count()
}

fn a_few_dozen_rough_terms(backend: Backend) {
    assert!(check_draws(backend, 0..35) <= 7);
}

#[test]
#[ignore = "takes over an hour of processor time"]
fn two_thousand_rough_terms() {
    let each = (0..2000u32).into_par_iter().with_max_len(1).map(u64::from);
    let refused: usize = (each.map(|seed| check_draws(Backend::Cpu, seed..seed + 1))).sum();
    println!("{refused} were refused");
    assert!(refused <= 400);
}

/// The worst pair along one axis is not the worst along the other, nor part of it.
fn gradients_that_differ_by_antenna(backend: Backend) {
    const ANTENNAS: usize = 27;
    for seed in 0..3 {
        let mut case = Case::random(backend, field(128, 1.0), ANTENNAS * ANTENNAS, 1, 0.1);
        case.antennas = [ANTENNAS, 1].map(|stride| {
            Array1::from_shape_fn(ANTENNAS * ANTENNAS, |row| (row / stride % ANTENNAS) as i32)
        });
        let (gain, width) = (gradients(&mut rng(seed), ANTENNAS, 6.0), 1f64.to_radians());
        let truth: Truth =
            Arc::new(move |at| scalar(gain(at.antenna, [at.l / width, at.m / width])));
        let terms = source(&truth, JonesKind::Scalar);
        case.settings.aterms = Some(ATermSettings::new(
            terms,
            ANTENNAS,
            vec![0.0],
            vec![METRE_HZ],
        ));
        let mut plan = case.plan();
        // Two gradients differ by up to 12 turns, and the field is padded by a half.
        assert!(plan.aterm_support() <= 42, "{}", plan.aterm_support());
        check_promise(&case, &mut plan, &truth, [0.2, -0.2]);
    }
}

fn with_terms(terms: impl ATerms + 'static, antennas: usize, times: Vec<f64>) -> Case {
    let mut case = Case::random(Backend::Cpu, field(64, 2.0), 20, 1, 0.1);
    case.settings.aterms = Some(ATermSettings::new(terms, antennas, times, vec![METRE_HZ]));
    case
}

#[test]
fn a_rough_phase_that_all_antennas_share_costs_no_support() {
    let support = |shared: f32| {
        let terms = from_fn(move |at| {
            let own = at.antenna as f32 * (at.l - 0.5 * at.m) as f32;
            [Complex32::cis(shared * (900.0 * at.l as f32).sin() + own)]
        });
        with_terms(terms, 60, vec![0.0]).plan().aterm_support()
    };
    assert!(support(3.0) <= support(0.0) + 1);
}

#[test]
fn a_term_that_is_not_finite_only_in_a_corner_is_still_measured() {
    let (edge, rate) = (field(64, 2.0).l(0), 1500.0);
    let terms = from_fn(move |at| match at.l >= 0.999 * edge {
        true => [f32::NAN.into()],
        false => [Complex32::cis(rate * at.antenna as f32 * at.m as f32)],
    });
    assert!(with_terms(terms, 2, vec![0.0]).plan().aterm_support() >= 20);
}

#[test]
fn only_the_terms_in_use_are_measured_and_others_are_then_refused() {
    let asked = Arc::new(Mutex::new(std::collections::BTreeSet::new()));
    let record = asked.clone();
    let terms = from_fn(move |at| {
        record.lock().unwrap().insert((at.antenna, at.time as u32));
        [Complex32::ONE]
    });
    let mut case = with_terms(
        terms,
        50,
        Vec::from_iter((0..500).map(|step| f64::from(step) * 10.0)),
    );
    case.times.fill(72.0);
    let data = case.random_data();
    let visibilities = Visibilities::new(data.view());
    wtile::image(
        case.geometry,
        &case.settings,
        &case.coordinates(),
        &visibilities,
    )
    .unwrap();
    assert_eq!(*asked.lock().unwrap(), [(0, 70), (1, 70)].into());

    let limited = case.aterms().clone().only_for([0, 1], [72.0], [METRE_HZ]);
    case.settings.aterms = Some(limited.unwrap());
    let mut plan = case.plan();
    case.times[3] = 90.0;
    let refusal = plan.image(
        &case.coordinates(),
        &visibilities,
        case.empty_image().view_mut(),
    );
    let message = refusal.unwrap_err().to_string();
    assert!(
        message.contains("90 s in row 3") && message.contains("only_for"),
        "{message}"
    );
}

#[test]
fn measuring_reports_its_progress_and_can_be_cancelled() {
    let mut case = with_terms(
        from_fn(|_| [Complex32::ONE]),
        300,
        Vec::from_iter((0..9).map(f64::from)),
    );
    let seen = Arc::new(Mutex::new(Vec::new()));
    let record = seen.clone();
    case.settings.progress = Some(Arc::new(move |progress| {
        record
            .lock()
            .unwrap()
            .push((progress.slots_done, progress.slots_given));
        match progress.slots_done < 4 {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        }
    }));
    assert!(matches!(
        Plan::new(case.geometry, &case.settings),
        Err(Error::Cancelled)
    ));
    assert_eq!(seen.lock().unwrap().last(), Some(&(4, 9)));
}

#[test]
fn a_row_in_a_gap_between_the_planes_of_a_screen_is_refused() {
    let times = vec![0.0, 10.0, 20.0, 100.0, 110.0];
    let screen = TecScreen::new(field(8, 3.0), times.clone(), Array4::zeros((5, 1, 8, 8))).unwrap();
    let mut case = with_terms(screen, 2, times);
    let (mut plan, data) = (case.plan(), case.random_data());
    for (time, is_covered) in [
        (-10.0, true),
        (30.0, true),
        (31.0, false),
        (89.0, false),
        (90.0, true),
    ] {
        case.times[5] = time;
        let image = &mut case.empty_image();
        let outcome = plan.image(
            &case.coordinates(),
            &Visibilities::new(data.view()),
            image.view_mut(),
        );
        let message = outcome.err().map(|error| error.to_string());
        assert_eq!(message.is_none(), is_covered, "{time}: {message:?}");
        assert!(message.is_none_or(|text| text.contains("row 5") && text.contains("11 s away")));
    }
}

/// It needs 131 cells, with which its corners would be 13 epsilons off.
#[test]
fn a_support_whose_rounding_would_break_the_promise_is_refused() {
    assert_eq!(check_draws(Backend::Cpu, 1346..1347), 1);
}
