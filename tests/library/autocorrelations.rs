//! Autocorrelations are predicted, and by default not imaged.

use ndarray::{Array3, s};
use num_complex::Complex32;
use wtile::aterm::{ATermSettings, AverageBeam, GaussianBeam};
use wtile::{Backend, Coordinates, Visibilities, Workload};

use crate::case::{Case, METRE_HZ, data_difference, field, image_difference};

on_every_backend!(they_are_skipped_and_counted, resident_ones_are_predicted);

/// The first rows of [`observation`] are these.
const AUTOS: usize = 7;

/// Its autocorrelations are bright. The row after them has a uvw of zero too, but two antennas.
fn observation(backend: Backend, channels: usize) -> (Case, Array3<Complex32>) {
    let mut case = Case::random(backend, field(48, 5.0), 60, channels, 0.5);
    case.settings.keep_autocorrelations = wtile::Settings::default().keep_autocorrelations;
    case.antennas[1].slice_mut(s![..AUTOS]).fill(0);
    case.uvw.slice_mut(s![1..=AUTOS, ..]).fill(0.0);
    let mut data = case.random_data();
    data.slice_mut(s![..AUTOS, .., ..]).fill(1e3.into());
    (case, data)
}

fn they_are_skipped_and_counted(backend: Backend) {
    for channels in [1, 40] {
        let (mut case, data) = observation(backend, channels);
        let by_antennas = case.coordinates();
        let by_uvw = Coordinates::new(by_antennas.uvw, by_antennas.frequencies);
        let no_times = by_uvw.with_antennas(case.antennas[0].view(), case.antennas[1].view());
        for (coordinates, skipped) in [
            (by_antennas, 0..AUTOS),
            (no_times, 0..AUTOS),
            (by_uvw, 1..AUTOS + 1),
        ] {
            let visibilities = Visibilities::new(data.view());
            let (image, report) =
                wtile::image(case.geometry, &case.settings, &coordinates, &visibilities).unwrap();
            let weight = |row, _, _| f64::from(!skipped.contains(&row));
            case.check("image", case.image_error(&image, &data, &weight, None), 1.0);
            let (counts, samples) = (report.samples[0], (AUTOS * channels) as u64);
            assert_eq!(
                (counts.autocorrelations, counts.skipped()),
                (samples, samples)
            );
            assert_eq!(counts.used + samples, data.len() as u64);
        }
        let model = case.random_model();
        let predicted = case.predict_with(&mut case.plan(), &model);
        case.check("predict", case.predict_error(&predicted, &model, None), 1.0);
        case.settings.keep_autocorrelations = true;
        case.check_promise(None);
    }
}

fn resident_ones_are_predicted(backend: Backend) {
    for channels in [1, 40] {
        let (case, data) = observation(backend, channels);
        let mut resident = case.plan().into_resident(&Workload::default()).unwrap();
        resident
            .add(&case.coordinates(), &Visibilities::new(data.view()))
            .unwrap();
        let (model, mut image) = (case.random_model(), case.empty_image());
        let expected = case.predict_with(&mut case.plan(), &model);
        let mut predicted = Array3::zeros(data.dim());
        resident
            .predict(model.view(), &mut [predicted.view_mut()])
            .unwrap();
        case.check("predict", data_difference(&predicted, &expected), 1.0);
        let report = resident.residual(model.view(), image.view_mut()).unwrap();
        assert_eq!(
            report.samples[0].autocorrelations,
            (AUTOS * channels) as u64
        );
        case.check(
            "residual",
            image_difference(&image, &case.image(&(&data - &expected))),
            1.0,
        );
    }
}

#[test]
fn antennas_alone_do_not_serve_aterms() {
    let (mut case, data) = observation(Backend::Cpu, 2);
    let term = GaussianBeam::new(0.1, METRE_HZ).unwrap();
    case.settings.aterms = Some(ATermSettings::new(term, 2, vec![0.0], vec![METRE_HZ]));
    let rows = case
        .coordinates()
        .with_antennas(case.antennas[0].view(), case.antennas[1].view());
    let outcome = case.plan().image(
        &rows,
        &Visibilities::new(data.view()),
        case.empty_image().view_mut(),
    );
    assert!(outcome.unwrap_err().to_string().contains("baselines"));
}

#[test]
fn the_average_beam_leaves_them_out_too() {
    let (mut case, data) = observation(Backend::Cpu, 2);
    let term = GaussianBeam::new(0.1, METRE_HZ).unwrap();
    case.settings.aterms = Some(ATermSettings::new(term, 2, vec![0.0], vec![METRE_HZ]));
    // Their sums are beyond single precision.
    let weights = Array3::from_elem(data.dim(), f32::MAX);
    for (keeps, rows) in [(false, 60 - AUTOS), (true, 60)] {
        case.settings.keep_autocorrelations = keeps;
        let mut beam = AverageBeam::new(case.geometry, &case.settings).unwrap();
        let visibilities = Visibilities::new(data.view()).with_weights(weights.view());
        beam.add(&case.coordinates(), &visibilities).unwrap();
        assert_eq!(
            beam.sums_mut(0)[1][0],
            (2 * rows) as f64 * f64::from(f32::MAX)
        );
    }
}
