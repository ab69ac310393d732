//! From correlations to planes: the feeds, their order, and the weights.

use ndarray::{Array3, Axis, s};
use num_complex::Complex32;
use rand::RngExt;
use wtile::Correlation::{self as K, LL, LR, RL, RR, XX, XY, YX, YY};
use wtile::Polarization::{self as P, I, Q, U, V};
use wtile::aterm::JonesKind;
use wtile::{Backend, Error, Plan, Visibilities};

use crate::case::{Case, data_difference, field, image_difference, rng};
use crate::direct::Gains;
use crate::gains::{observation, smooth, source};

on_every_backend!(
    any_correlations_and_planes,
    ready_made_stokes_data,
    planes_that_cannot_be_made
);

pub const LAYOUTS: [(&[K], &[P]); 13] = [
    (&[XX, XY, YX, YY], &[I, Q, U, V]),
    (&[XX, YY, XY, YX], &[V, I]),
    (&[YX, YY, XX, XY], &[U]),
    (&[RR, RL, LR, LL], &[I, Q, U, V]),
    (&[LL, LR, RR, RL], &[U, V, Q]),
    (&[XX, YY], &[I]),
    (&[YY, XX], &[Q, I]),
    (&[LL, RR], &[I, V]),
    (&[LR, RL], &[Q, U]),
    (&[XX, XY, YX, YY], &[P::YY]),
    (&[RR, LL], &[P::RR]),
    (&[XX], &[P::XX]),
    (&[LL], &[P::LL]),
];

/// Data with uneven weights, and some values flagged, NaN or of weight zero.
pub struct Samples {
    pub data: Array3<Complex32>,
    pub weights: Array3<f32>,
    pub flags: Array3<bool>,
}

impl Samples {
    pub fn random(case: &Case) -> Self {
        let (mut data, mut rng) = (case.random_data(), rng(8));
        let mut weights = Array3::from_shape_simple_fn(data.dim(), || rng.random_range(0.2..3.0));
        let flags = Array3::from_shape_simple_fn(data.dim(), || rng.random_bool(0.08));
        for (value, weight) in data.iter_mut().zip(&mut weights) {
            match rng.random_range(0..40) {
                0 => value.re = f32::NAN,
                1 => *weight = 0.0,
                _ => {}
            }
        }
        Self {
            data,
            weights,
            flags,
        }
    }

    pub fn view(&self) -> Visibilities<'_> {
        Visibilities::new(self.data.view())
            .with_weights(self.weights.view())
            .with_flags(self.flags.view())
    }

    /// The weight of a sample in a plane: the least among the correlations behind it.
    pub fn weight(&self, case: &Case, mixed: bool, [row, channel, plane]: [usize; 3]) -> f64 {
        let plane = case.settings.polarizations[plane];
        let behind: &[K] = match plane {
            I => &[XX, YY, RR, LL],
            Q => &[XX, YY, RL, LR],
            U => &[XY, YX, RL, LR],
            V => &[XY, YX, RR, LL],
            P::XX | P::RR => &[XX, RR],
            P::YY | P::LL => &[YY, LL],
        };
        let correlations = case.settings.correlations.iter().enumerate();
        let weights = correlations
            .filter(|(_, correlation)| mixed || behind.contains(correlation))
            .map(|(correlation, _)| [row, channel, correlation])
            .map(|at| self.weights[at] * f32::from(!self.flags[at] && self.data[at].is_finite()));
        f64::from(weights.fold(f32::MAX, f32::min)) * if plane.is_stokes() { 4.0 } else { 1.0 }
    }
}

fn any_correlations_and_planes(backend: Backend) {
    use JonesKind::{Diagonal, Full, Scalar};
    for (correlations, planes) in LAYOUTS {
        for kind in [None, Some(Scalar), Some(Diagonal), Some(Full)] {
            let mut case =
                observation(backend, field(32, 8.0), 24).with_planes(correlations, planes);
            let truth = kind.map(|kind| smooth(case.geometry, kind));
            if let (Some(truth), Some(kind)) = (&truth, kind) {
                case = case.with_terms(source(truth, kind));
            }
            let gains = truth.as_ref().map(|truth| case.gains(truth));
            let gains = gains.as_ref().map(|gains| gains as Gains);
            let what = format!("{planes:?} of {correlations:?} through {kind:?}");

            let (mut plan, samples) = (case.plan(), Samples::random(&case));
            let weight = |row, channel, plane| {
                samples.weight(&case, kind == Some(Full), [row, channel, plane])
            };
            let (image, report) = case.image_with(&mut plan, &samples.view());
            let error = case.image_error(&image, &samples.data, &weight, gains);
            case.check(&format!("image {what}"), error, 1.0);
            for (plane, counts) in report.samples.iter().enumerate() {
                let each = ndarray::indices((24, 4)).into_iter();
                let weights = each.map(|(row, channel)| weight(row, channel, plane));
                let used: Vec<f64> = weights.filter(|&weight| weight > 0.0).collect();
                assert_eq!(
                    (counts.used, counts.used + counts.skipped()),
                    (used.len() as u64, 96)
                );
                let sum: f64 = used.iter().sum();
                assert!((counts.weight_sum / sum - 1.0).abs() < 1e-6, "{what}");
            }

            let model = case.random_model();
            let error = case.predict_error(&case.predict_with(&mut plan, &model), &model, gains);
            case.check(&format!("predict {what}"), error, 1.0);
        }
    }
}

/// Each plane is the image of its own entry, with its own weights.
fn ready_made_stokes_data(backend: Backend) {
    let layouts: [(&[K], &[P], &[usize]); 3] = [
        (&K::STOKES, &P::IQUV, &[0, 1, 2, 3]),
        (&[K::StokesV, K::StokesQ, K::StokesI], &[I, V], &[2, 0]),
        (&[K::StokesI, K::StokesI], &[I, I], &[0, 1]),
    ];
    for (correlations, planes, entries) in layouts {
        let plain = observation(backend, field(32, 8.0), 24);
        let terms = source(
            &smooth(plain.geometry, JonesKind::Scalar),
            JonesKind::Scalar,
        );
        for single in [plain.clone(), plain.with_terms(terms)] {
            let case = single.clone().with_planes(correlations, planes);
            let (samples, model) = (Samples::random(&case), case.random_model());
            let (mut plan, mut single_plan) = (case.plan(), single.plan());
            let (image, report) = case.image_with(&mut plan, &samples.view());
            let predicted = case.predict_with(&mut plan, &model);
            for (plane, &entry) in entries.iter().enumerate() {
                let part = s![.., .., entry..=entry];
                let alone = Visibilities::new(samples.data.slice(part))
                    .with_weights(samples.weights.slice(part))
                    .with_flags(samples.flags.slice(part));
                let (expected, alone) = single.image_with(&mut single_plan, &alone);
                let difference = image_difference(&image.select(Axis(0), &[plane]), &expected);
                case.check("image", difference, 1.0);
                assert_eq!(report.samples[plane].used, alone.samples[0].used);
                let expected =
                    single.predict_with(&mut single_plan, &model.select(Axis(0), &[plane]));
                let difference = data_difference(&predicted.slice(part).to_owned(), &expected);
                case.check("predict", difference, 1.0);
            }
        }
    }
}

fn planes_that_cannot_be_made(backend: Backend) {
    let case = observation(backend, field(32, 8.0), 1);
    let refusal = |case: Case| Plan::new(case.geometry, &case.settings).err().unwrap();
    let lacking: [(&[K], P); 5] = [
        (&[XX, YY], U),
        (&[RR, LL], Q),
        (&[XX], I),
        (&K::CIRCULAR, P::XX),
        (&[K::StokesI], V),
    ];
    for (correlations, plane) in lacking {
        let error = refusal(case.clone().with_planes(correlations, &[plane]));
        assert_eq!(
            error.to_string(),
            format!("cannot make {plane} from the correlations {correlations:?}")
        );
    }
    let senseless: [(&[K], &[P]); 5] = [
        (&[], &[I]),
        (&[XX, LL], &[I]),
        (&[XX, XX], &[P::XX]),
        (&[XX, YY], &[]),
        (&[XX, YY], &[I, P::XX]),
    ];
    for (correlations, planes) in senseless {
        let error = refusal(case.clone().with_planes(correlations, planes));
        assert!(matches!(error, Error::Invalid { .. }), "{error}");
    }
    let diagonal = source(
        &smooth(case.geometry, JonesKind::Diagonal),
        JonesKind::Diagonal,
    );
    let error = refusal(case.with_terms(diagonal));
    assert!(error.to_string().contains("Diagonal A-terms"), "{error}");
}
