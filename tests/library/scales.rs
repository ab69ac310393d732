//! The scale of the weights never matters.

use ndarray::{Array3, Axis, s};
use rand::RngExt;
use wtile::weighting::{Density, Scheme, Weighting};
use wtile::{Backend, Correlation, Error, Polarization, Visibilities, Workload};

use crate::case::{Case, field, image_difference, rng};

on_every_backend!(
    any_scale_of_weights_and_values,
    an_image_beyond_single_precision_is_refused
);

/// From the least subnormal number to near the largest one, for [`weights`].
const OCTAVES: [i32; 5] = [-149, -125, -70, 70, 124];

/// Small whole numbers times a power of two, which are exact at every scale.
fn weights(case: &Case, octave: i32) -> Array3<f32> {
    let mut rng = rng(5);
    let weight = || (f64::from(rng.random_range(1..16)) * 2f64.powi(octave)) as f32;
    Array3::from_shape_simple_fn(case.data_shape(), weight)
}

fn any_scale_of_weights_and_values(backend: Backend) {
    for channels in [1, 20] {
        let case = Case::random(backend, field(32, 5.0), 100, channels, 0.3)
            .with_planes(&Correlation::LINEAR, &[Polarization::I, Polarization::U]);
        let (mut plan, data, plain) = (case.plan(), case.random_data(), weights(&case, 0));
        let (expected, report) = case.image_with(
            &mut plan,
            &Visibilities::new(data.view()).with_weights(plain.view()),
        );
        for (octave, size) in OCTAVES.into_iter().flat_map(|octave| {
            [-100, 0, 100]
                .map(|octave| 2f32.powi(octave))
                .map(|size| (octave, size))
        }) {
            let (data, mut weights) = (&data * size, weights(&case, octave));
            // The cross hands keep a scale of their own.
            weights
                .slice_mut(s![.., .., 1..3])
                .assign(&plain.slice(s![.., .., 1..3]));
            let visibilities = Visibilities::new(data.view()).with_weights(weights.view());
            let (mut image, scaled) = case.image_with(&mut plan, &visibilities);
            case.check("image", image_difference(&(&image / size), &expected), 0.2);
            assert_eq!(
                scaled.samples[0].weight_sum,
                report.samples[0].weight_sum * 2f64.powi(octave)
            );
            if size == 1.0 {
                let workload = Workload::of(&case.coordinates(), None).unwrap();
                let mut resident = case.plan().into_resident(&workload).unwrap();
                resident.add(&case.coordinates(), &visibilities).unwrap();
                resident.image(image.view_mut()).unwrap();
                case.check("resident", image_difference(&image, &expected), 1.0);
                resident.psf(image.view_mut()).unwrap();
                case.check("PSF", f64::from(image[[0, 16, 16]] - 1.0).abs(), 10.0);
            }
        }
    }
}

fn an_image_beyond_single_precision_is_refused(backend: Backend) {
    let mut case = Case::random(backend, field(32, 5.0), 100, 4, 0.3);
    case.settings.normalize = false;
    let data = case.random_data();
    let image = |octave| {
        let weights = weights(&case, octave);
        let visibilities = Visibilities::new(data.view()).with_weights(weights.view());
        let outcome = wtile::image(
            case.geometry,
            &case.settings,
            &case.coordinates(),
            &visibilities,
        );
        outcome.map(|(image, _)| image / 2f32.powi(octave))
    };
    for octave in [-100, 100] {
        case.check(
            "image",
            image_difference(&image(octave).unwrap(), &image(0).unwrap()),
            0.2,
        );
    }
    assert!(matches!(image(-149), Err(Error::Underflow)));
    assert!(matches!(image(124), Err(Error::Overflow)));
}

#[test]
fn imaging_weights_of_any_scale() {
    let case = Case::tracks(Backend::Cpu, field(32, 5.0), 300, 4, 0.3);
    let (mut plan, data) = (case.plan(), case.random_data());
    for scheme in [
        Scheme::Natural,
        Scheme::Uniform,
        Scheme::Briggs(-2.0),
        Scheme::Briggs(1.0),
    ] {
        for taper_gaussian in [0.0, 0.02] {
            let mut image = |octave| {
                let weighting = Weighting {
                    scheme,
                    taper_gaussian,
                    ..Weighting::default()
                };
                let (mut weights, uvw) = (weights(&case, octave), case.uvw.view());
                let mut density =
                    Density::new(weighting, [32; 2], case.geometry.pixel_size).unwrap();
                density
                    .add(uvw, &case.frequencies, weights.index_axis(Axis(2), 0))
                    .unwrap();
                let cells = density.finish();
                cells
                    .apply(uvw, &case.frequencies, weights.view_mut())
                    .unwrap();
                let visibilities = Visibilities::new(data.view()).with_weights(weights.view());
                let (image, report) = case.image_with(&mut plan, &visibilities);
                let unit = if scheme == Scheme::Uniform {
                    1.0
                } else {
                    2f64.powi(octave)
                };
                (image, report.samples[0].weight_sum / cells.scale() / unit)
            };
            let (expected, total) = image(0);
            for (found, sum) in OCTAVES.map(image) {
                case.check("image", image_difference(&found, &expected), 0.2);
                assert!((sum / total - 1.0).abs() < 1e-6, "{scheme:?}");
            }
        }
    }
}
