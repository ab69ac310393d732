//! Rows of any length, in arrays of any order. Short rows are bundled, and long ones are not.

use ndarray::{Array3, ShapeBuilder};
use num_complex::Complex32;
use wtile::Correlation::{self, XX, XY, YX, YY};
use wtile::Polarization::{self, I, Q, U, V};
use wtile::{Backend, Visibilities};

use crate::case::{Case, data_difference, field, image_difference};
use crate::polarization::Samples;

on_every_backend!(rows_of_any_length_in_any_order);

const LAYOUTS: [(&[Correlation], &[Polarization]); 4] = [
    (&[XX], &[Polarization::XX]),
    (&[XX, YY], &[I]),
    (&[XX, XY, YY], &[Q, I]),
    (&[XX, XY, YX, YY], &[I, Q, U, V]),
];

fn column_major<T: Clone + Default>(values: &Array3<T>) -> Array3<T> {
    let mut copy = Array3::default(values.dim().f());
    copy.assign(values);
    copy
}

/// These cut the rows into bundles of many lengths.
fn is_lost(row: usize) -> bool {
    [0, 2, 5, 6, 40, 45, 399].contains(&row)
}

fn rows_of_any_length_in_any_order(backend: Backend) {
    for (correlations, planes) in LAYOUTS {
        for channels in [1, 3, 7, 8, 21] {
            let mut whole = Case::tracks(backend, field(32, 8.0), 400, channels, 0.5)
                .with_planes(correlations, planes);
            whole.frequencies.reverse();
            check(&whole);
            whole.frequencies.reverse();
            check(&whole);
        }
    }
}

fn check(whole: &Case) {
    let mut case = whole.clone();
    for row in (0..case.uvw.nrows()).filter(|&row| is_lost(row)) {
        case.uvw[[row, 1]] = f64::NAN;
    }
    let (mut plan, samples, model) = (case.plan(), Samples::random(&case), case.random_model());
    let weight = |row, channel, plane| {
        samples.weight(&case, false, [row, channel, plane]) * f64::from(!is_lost(row))
    };
    let (image, report) = case.image_with(&mut plan, &samples.view());
    let error = whole.image_error(&image, &samples.data, &weight, None);
    case.check("image", error, 1.0);
    let (rows, channels, _) = case.data_shape();
    for (plane, counts) in report.samples.iter().enumerate() {
        let each = || ndarray::indices((rows, channels)).into_iter();
        let used = each().filter(|&(row, channel)| weight(row, channel, plane) > 0.0);
        assert_eq!(counts.used, used.count() as u64);
        assert_eq!(counts.invalid_uvw, 7 * channels as u64);
        assert_eq!(counts.used + counts.skipped(), (rows * channels) as u64);
    }

    let (mut data, weights) = (column_major(&samples.data), column_major(&samples.weights));
    let flags = column_major(&samples.flags);
    let strided = Visibilities::new(data.view())
        .with_weights(weights.view())
        .with_flags(flags.view());
    let (same_image, same_report) = case.image_with(&mut plan, &strided);
    case.check("strided image", image_difference(&same_image, &image), 0.3);
    assert_eq!(same_report.samples, report.samples);

    let mut expected = whole.predict_with(&mut plan, &model);
    case.check("predict", whole.predict_error(&expected, &model, None), 1.0);
    for ((row, ..), value) in expected.indexed_iter_mut() {
        if is_lost(row) {
            *value = Complex32::ZERO;
        }
    }
    plan.predict(&case.coordinates(), model.view(), data.view_mut())
        .unwrap();
    for predicted in [data, case.predict_with(&mut plan, &model)] {
        case.check("predict", data_difference(&predicted, &expected), 0.3);
    }
}
