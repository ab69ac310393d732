//! Rows whose channels are replaced by knots keep the promise, beside rows whose channels are not.

use ndarray::{Array3, s};
use num_complex::Complex32;
use wtile::{Backend, Correlation, InstructionSet, Polarization, Visibilities, Workload};

use crate::case::{Case, METRE_HZ, data_difference, field, image_difference};

on_every_backend!(
    the_promise_holds_at_every_grade,
    channels_may_lie_anywhere,
    a_band_may_have_no_width,
    short_tracks_shrink_and_long_ones_do_not,
    a_bad_channel_does_not_spread,
    calls_that_share_a_chunk_keep_their_own_knots
);

fn the_promise_holds_at_every_grade(backend: Backend) {
    for epsilon in [1e-2, 1e-3, 1e-4, 1e-5] {
        for (geometry, w_share) in [
            (field(400, 2.5), 2.0),
            (field(300, 46.0), 0.5),
            (field(96, 1.0).with_shift(0.01, -0.02), 0.8),
            (field(48, 130.0), 2.0),
        ] {
            Case::tracks(backend, geometry, 40, 101, w_share)
                .with_epsilon(epsilon)
                .check_promise(None);
        }
    }
}

fn channels_may_lie_anywhere(backend: Backend) {
    let even = Case::tracks(backend, field(200, 10.0), 30, 90, 0.5);
    let top = even.frequencies[0];
    let spacings: [fn(f64) -> f64; 3] = [
        |c| 1.0 - 0.6 * (c * 0.618).fract().powi(3),
        |c| 1.0 - 1e-4 * c - 0.2 * (c / 45.0).floor(),
        |_| 1.0,
    ];
    for (spacing, instruction_set) in spacings.into_iter().zip([
        InstructionSet::Avx2,
        InstructionSet::Portable,
        InstructionSet::Best,
    ]) {
        let mut case = even.clone();
        case.frequencies = (0..90).map(|c| top * spacing(c.into())).collect();
        case.settings.instruction_set = instruction_set;
        case.settings.correlations = Correlation::LINEAR.to_vec();
        case.settings.polarizations = Polarization::IQUV.to_vec();
        case.check_promise(None);
    }
}

fn a_band_may_have_no_width(backend: Backend) {
    let mut case = Case::random(backend, field(64, 3.0), 4, 700, 0.3);
    case.frequencies.fill(METRE_HZ);
    case.check_promise(None);
}

fn short_tracks_shrink_and_long_ones_do_not(backend: Backend) {
    // The band is a fifth wide, so the phase at the image's edge turns 0.1 and 50 times across it.
    for (cells, samples) in [(1.0, 4), (500.0, 100)] {
        let mut case = Case::random(backend, field(1024, 1.0), 1, 100, 0.0);
        case.uvw = ndarray::arr2(&[[cells / 1f64.to_radians(), 0.0, 0.0]]);
        let data = case.random_data();
        let (_, report) = case.image_with(&mut case.plan(), &Visibilities::new(data.view()));
        assert_eq!(
            (report.samples[0].used, report.work.samples),
            (100, samples)
        );
    }
}

fn a_bad_channel_does_not_spread(backend: Backend) {
    let case = Case::tracks(backend, field(200, 5.0), 50, 70, 0.5);
    let mut data = case.random_data();
    let is_bad = |row: usize, channel: usize| channel == row || row == 7 && channel > 20;
    for ((row, channel, _), value) in data.indexed_iter_mut() {
        if is_bad(row, channel) {
            *value = [f32::NAN, f32::INFINITY][row % 2].into();
        }
    }
    let flags = Array3::from_shape_fn(data.dim(), |(row, channel, _)| row == 9 || channel < 15);
    let clean = data.mapv(|value| {
        if value.is_finite() {
            value
        } else {
            Complex32::ZERO
        }
    });
    for flags in [None, Some(flags.view())] {
        let visibilities = Visibilities {
            flags,
            ..Visibilities::new(data.view())
        };
        let (image, _) = case.image_with(&mut case.plan(), &visibilities);
        let weight = |row: usize, channel: usize, _| {
            f64::from(!is_bad(row, channel) && flags.is_none_or(|flags| !flags[[row, channel, 0]]))
        };
        case.check(
            "image",
            case.image_error(&image, &clean, &weight, None),
            1.0,
        );
    }
}

fn calls_that_share_a_chunk_keep_their_own_knots(backend: Backend) {
    let case = Case::tracks(backend, field(200, 5.0), 5000, 40, 0.5);
    let (data, model, mut plan) = (case.random_data(), case.random_model(), case.plan());
    let (workload, calls) = (Workload::default(), [0..3, 3..4500, 4500..5000]);
    let (mut image, mut output) = (case.empty_image(), data.clone());

    let mut imager = plan.imager(&workload).unwrap();
    for rows in calls.clone() {
        let visibilities = Visibilities::new(data.slice(s![rows.clone(), .., ..]));
        imager.add(&case.rows(rows), &visibilities).unwrap();
    }
    imager.finish(image.view_mut()).unwrap();
    case.check("image", image_difference(&image, &case.image(&data)), 0.3);

    let mut predictor = plan.predictor(&workload, model.view()).unwrap();
    for rows in calls.clone() {
        predictor.request(&case.rows(rows)).unwrap();
    }
    for rows in calls {
        predictor
            .receive(output.slice_mut(s![rows, .., ..]))
            .unwrap();
    }
    let whole = case.predict_with(&mut case.plan(), &model);
    case.check("predict", data_difference(&output, &whole), 0.3);
}
