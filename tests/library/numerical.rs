//! Inputs that have broken other gridders.

use ndarray::{Array2, Array3, Axis, s};
use num_complex::Complex32;
use rand::seq::SliceRandom;
use wtile::{Backend, Coordinates, Error, ImageGeometry, Visibilities};
use wtile_core::layout::Layout;

use crate::case::{Case, data_difference, field, image_difference, rng};

on_every_backend!(
    one_row_of_any_length,
    no_rows,
    samples_on_borders,
    a_crowded_cell,
    any_scale_of_data,
    a_source_lands_on_its_pixel,
    a_bright_source_outside_the_field,
    only_the_padding_crosses_the_horizon,
    any_order_of_rows_and_channels,
    invalid_numbers_are_skipped,
    a_w_beyond_every_tile,
    the_sky_down_to_the_horizon,
    sums_beyond_single_precision,
);

fn one_row_of_any_length(backend: Backend) {
    for channels in [1, 257, 4097] {
        let case = Case::random(backend, field(64, 10.0), 1, channels, 1.0);
        case.check_image(&case.random_data());
        let model = case.random_model();
        let predicted = case.predict_with(&mut case.plan(), &model);
        case.check("predict", case.predict_error(&predicted, &model, None), 1.0);
    }
}

fn no_rows(backend: Backend) {
    for (rows, channels) in [(0, 4), (4, 0)] {
        let case = Case::random(backend, field(32, 5.0), rows, channels, 1.0);
        assert_eq!(case.image(&case.random_data()), case.empty_image());
        assert!(
            case.predict_with(&mut case.plan(), &case.random_model())
                .is_empty()
        );
    }
}

fn samples_on_borders(backend: Backend) {
    for (epsilon, degrees) in [
        (1e-2, 40.0),
        (1e-3, 3.0),
        (1e-4, 7.0),
        (1e-4, 60.0),
        (1e-5, 20.0),
    ] {
        let geometry = field(128, degrees);
        let empty = Case::random(backend, geometry, 0, 1, 0.0).with_epsilon(epsilon);
        let costs = match backend {
            #[cfg(feature = "cuda")]
            Backend::Cuda | Backend::Hybrid => wtile_cuda::SUBGRID_COSTS,
            _ => wtile_cpu::SUBGRID_COSTS,
        };
        let layout =
            Layout::new(geometry, epsilon, empty.plan().mixing().clone(), costs, 0).unwrap();
        let (subgrid, tiles) = (&layout.subgrid, &layout.tiles);
        let (side, leaf) = (
            subgrid.box_cells as f64,
            (subgrid.box_cells * tiles.leaf_boxes) as f64,
        );
        let grid = layout.field.grid[0] as f64;
        let cells = [0.0, 1e-20, side, leaf, 4.0 * leaf, grid / 2.0, grid];
        let branch = tiles.leaf_thickness * tiles.leaf_layers as f64;
        let ws = [
            0.0,
            1e-20,
            subgrid.slab_thickness / 2.0,
            tiles.leaf_thickness / 2.0,
            branch / 2.0,
        ];
        let wavelengths = |index: usize| {
            cells[index / 2] * [1.0, -1.0][index % 2] / layout.field.curvature.span[1]
        };
        let mut uvw = Vec::new();
        for (u, v) in ndarray::indices((2 * cells.len(), 2 * cells.len())) {
            let w = ws[(u + v) % ws.len()] * if (u + 2 * v) % 3 == 0 { -1.0 } else { 1.0 };
            uvw.push([wavelengths(u), wavelengths(v), w]);
        }
        Case::at(backend, geometry, &uvw)
            .with_epsilon(epsilon)
            .check_promise(None);
        // Every sample in the worst corner of its box, where no good one averages the error down.
        uvw.iter_mut()
            .zip(ws[2..].iter().cycle())
            .for_each(|(row, w)| row[2] = *w);
        uvw.retain(|row| {
            row[..2]
                .iter()
                .all(|value| value.abs() != wavelengths(10) && value.abs() != wavelengths(12))
        });
        Case::at(backend, geometry, &uvw)
            .with_epsilon(epsilon)
            .check_promise(None);
    }
}

fn a_crowded_cell(backend: Backend) {
    let (rows, channels) = (30_000, 1000);
    for epsilon in [1e-4, 1e-5] {
        let one = Case::at(backend, field(64, 5.0), &[[101.3, -57.9, 33.0]]).with_epsilon(epsilon);
        let (unit, frequency) = (
            Array3::from_elem((1, 1, 1), Complex32::ONE),
            ndarray::aview1(&one.frequencies),
        );
        let coordinates = |rows| {
            Coordinates::new(
                one.uvw.broadcast((rows, 3)).unwrap(),
                frequency.broadcast(channels).unwrap(),
            )
        };
        let data = |rows| Visibilities::new(unit.broadcast((rows, channels, 1)).unwrap());
        for calls in [1, 3000] {
            let (mut plan, mut image) = (one.plan(), one.empty_image());
            let mut imager = plan.imager(&Default::default()).unwrap();
            (0..calls).for_each(|_| {
                imager
                    .add(&coordinates(rows / calls), &data(rows / calls))
                    .unwrap()
            });
            assert_eq!(
                imager.finish(image.view_mut()).unwrap().samples[0].used,
                30_000_000
            );
            one.check(
                "crowded",
                one.image_error(&image, &unit, &|_, _, _| 1.0, None),
                1.0,
            );
        }
    }
}

fn any_scale_of_data(backend: Backend) {
    let case = Case::random(backend, field(64, 30.0), 200, 8, 0.3).with_epsilon(1e-5);
    let mut plan = case.plan();
    for scale in [1e-20, 1e20] {
        case.check_image(&case.random_data().mapv(|value| value * scale));
        let model = case.random_model() * scale;
        case.check(
            "predict",
            case.predict_error(&case.predict_with(&mut plan, &model), &model, None),
            1.0,
        );
    }
    let mut data = case.random_data();
    data[[17, 3, 0]] *= 1e6;
    case.check_image(&data);
}

fn a_source_lands_on_its_pixel(backend: Backend) {
    for (width, height) in [(97, 61), (45, 128), (2, 3)] {
        let geometry = ImageGeometry {
            width,
            height,
            pixel_size: [1.1e-3, 0.7e-3],
            shift: [0.12, -0.07],
        };
        let case = Case::random(backend, geometry, 300, 4, 20.0);
        let (x, y, mut model) = (width / 5, height - 1 - height / 7, case.empty_image());
        model[[0, y, x]] = 2.5;
        let data = case
            .direct(None)
            .predict(&model)
            .mapv(|z| Complex32::new(z.re as f32, z.im as f32));
        let image = case.image(&data);
        let (peak, &flux) = image
            .indexed_iter()
            .max_by(|a, b| a.1.total_cmp(b.1))
            .unwrap();
        assert_eq!(peak, (0, y, x));
        assert!((flux - 2.5).abs() < 2.5e-4, "{flux}");
        case.check_promise(None);
    }
}

fn a_bright_source_outside_the_field(backend: Backend) {
    let case = Case::random(backend, field(64, 10.0), 300, 4, 0.5);
    let wider = Case {
        geometry: field(128, 20.0),
        ..case.clone()
    };
    // Just outside, and where the padded grid's alias falls on the image's far edge.
    for x in [30, 0] {
        let mut model = wider.empty_image();
        (model[[0, 70, x]], model[[0, 50, 32]]) = (100.0, 1.0);
        case.check_image(
            &wider
                .direct(None)
                .predict(&model)
                .mapv(|z| Complex32::new(z.re as f32, z.im as f32)),
        );
    }
}

fn only_the_padding_crosses_the_horizon(backend: Backend) {
    for epsilon in [1e-4, 1e-5] {
        Case::random(backend, field(80, 62.0), 100, 4, 0.5)
            .with_epsilon(epsilon)
            .check_promise(None);
    }
}

fn any_order_of_rows_and_channels(backend: Backend) {
    let mut sorted = Case::random(backend, field(64, 15.0), 120, 40, 0.5);
    sorted.frequencies = (0..40)
        .map(|channel| 2e8 + 6e4 * f64::from(channel * channel))
        .collect();
    let (data, model) = (sorted.random_data(), sorted.random_model());
    sorted.check_image(&data);
    let (image, predicted) = (
        sorted.image(&data),
        sorted.predict_with(&mut sorted.plan(), &model),
    );

    let (mut rows, mut shuffled): (Vec<usize>, Vec<usize>) =
        ((0..120).collect(), (0..40).collect());
    rows.shuffle(&mut rng(4));
    shuffled.shuffle(&mut rng(5));
    for channels in [(0..40).rev().collect(), shuffled] {
        let reorder = |data: &Array3<Complex32>| {
            let mut data = data.select(Axis(0), &rows).select(Axis(1), &channels);
            data.slice_mut(s![..;3, .., ..])
                .mapv_inplace(|value| value.conj());
            data
        };
        let mut case = sorted.clone();
        case.frequencies = channels
            .iter()
            .map(|&channel| sorted.frequencies[channel])
            .collect();
        // Column-major, with the antennas of every third row swapped.
        case.uvw = Array2::from_shape_fn((3, 120), |(axis, row)| sorted.uvw[[rows[row], axis]])
            .reversed_axes();
        case.uvw
            .slice_mut(s![..;3, ..])
            .mapv_inplace(|metres| -metres);

        let mut strided =
            Array3::from_elem((2, 80, 120), Complex32::from(f32::NAN)).reversed_axes();
        let part = s![..;-1, ..;2, 1..];
        strided.slice_mut(part).assign(&reorder(&data));
        let mut plan = case.plan();
        let (again, _) = case.image_with(&mut plan, &Visibilities::new(strided.slice(part)));
        case.check("image", image_difference(&again, &image), 1.0);
        plan.predict(&case.coordinates(), model.view(), strided.slice_mut(part))
            .unwrap();
        case.check(
            "predict",
            data_difference(&strided.slice(part).to_owned(), &reorder(&predicted)),
            1.0,
        );
        assert_eq!(
            strided.iter().filter(|value| value.is_nan()).count(),
            3 * 120 * 40
        );
    }
}

fn invalid_numbers_are_skipped(backend: Backend) {
    let clean = Case::random(backend, field(48, 10.0), 50, 10, 0.5);
    let (mut case, mut data) = (clean.clone(), clean.random_data());
    let mut weights = Array3::from_shape_fn(case.data_shape(), |(row, channel, _)| {
        1.0 + (row * channel % 7) as f32
    });
    let mut flags = Array3::from_elem(case.data_shape(), false);
    let mut kept = weights.mapv(f64::from);
    for (row, bad) in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY]
        .into_iter()
        .enumerate()
    {
        (
            data[[row, 0, 0]].re,
            data[[row, 1, 0]].im,
            weights[[row, 2, 0]],
        ) = (bad, bad, bad);
        (data[[row, 3, 0]].re, weights[[row, 3, 0]]) = (bad, 0.0);
        (data[[row, 4, 0]].re, flags[[row, 4, 0]]) = (bad, true);
        (weights[[row, 5, 0]], flags[[row, 5, 0]]) = (bad, true);
        (weights[[row, 6, 0]], weights[[row, 7, 0]]) = (0.0, -1.0);
        kept.slice_mut(s![row, ..8, 0]).fill(0.0);
        case.uvw[[10 + row, row]] = bad.into();
        kept.slice_mut(s![10 + row, .., 0]).fill(0.0);
    }
    let mut plan = case.plan();
    let visibilities = Visibilities::new(data.view())
        .with_weights(weights.view())
        .with_flags(flags.view());
    let (image, report) = case.image_with(&mut plan, &visibilities);
    case.check(
        "image",
        clean.image_error(
            &image,
            &data,
            &|row, channel, _| kept[[row, channel, 0]],
            None,
        ),
        1.0,
    );
    let counts = report.samples[0];
    assert_eq!(
        (
            counts.used,
            counts.flagged,
            counts.invalid_data,
            counts.invalid_uvw
        ),
        (446, 9, 15, 30)
    );
    assert_eq!(counts.weight_sum, kept.sum());

    let (image, report) = case.image_with(&mut plan, &Visibilities::new(data.view()));
    assert!(image.iter().all(|pixel| pixel.is_finite()));
    assert_eq!(
        (report.samples[0].used, report.samples[0].invalid_data),
        (458, 12)
    );

    let model = case.random_model();
    let mut expected = clean.predict_with(&mut plan, &model);
    expected.slice_mut(s![10..13, .., ..]).fill(Complex32::ZERO);
    case.check(
        "predict",
        data_difference(&case.predict_with(&mut plan, &model), &expected),
        1.0,
    );
}

fn a_w_beyond_every_tile(backend: Backend) {
    let clean = Case::random(backend, field(64, 2.0), 30, 4, 0.5);
    let (mut case, mut data) = (clean.clone(), clean.random_data());
    case.uvw[[23, 2]] = 1e12;
    let (mut plan, mut image) = (case.plan(), case.empty_image());
    let imaged = plan.image(
        &case.coordinates(),
        &Visibilities::new(data.view()),
        image.view_mut(),
    );
    let predicted = plan.predict(&case.coordinates(), image.view(), data.view_mut());
    for error in [imaged.unwrap_err(), predicted.unwrap_err()] {
        assert!(matches!(
            error,
            Error::OutOfReach {
                row: 23,
                axis: 'w',
                ..
            }
        ));
        assert!(
            error
                .to_string()
                .starts_with("row 23 has |w| = 1.0000e12 wavelengths, beyond this plan's limit of")
        );
    }
    // Flagged, the row does no harm.
    let flags = Array3::from_shape_fn(case.data_shape(), |(row, ..)| row == 23);
    let (image, _) = case.image_with(
        &mut plan,
        &Visibilities::new(data.view()).with_flags(flags.view()),
    );
    case.check(
        "image",
        clean.image_error(&image, &data, &|row, _, _| f64::from(row != 23), None),
        1.0,
    );
}

fn the_sky_down_to_the_horizon(backend: Backend) {
    let case = Case::random(backend, field(256, 128.0), 40, 4, 0.2);
    let (mut plan, data) = (case.plan(), case.random_data());
    let (image, _) = case.image_with(&mut plan, &Visibilities::new(data.view()));
    let pixels: Vec<_> = ndarray::indices((256, 256))
        .into_iter()
        .map(|(y, x)| [x, y])
        .collect();
    let exact = case.direct(None).image(&data, &|_, _, _| 1.0, &pixels);
    let rms = (exact.iter().map(|value| value * value).sum::<f64>() / exact.len() as f64).sqrt();
    let mut model = case.random_model();
    for (&[x, y], exact) in pixels.iter().zip(exact) {
        let r2 =
            ((128.0 - x as f64).powi(2) + (y as f64 - 128.0).powi(2)) * 0.5f64.to_radians().powi(2);
        assert!((f64::from(image[[0, y, x]]) - exact).abs() < 1e-3 * rms);
        assert_eq!(image[[0, y, x]] == 0.0, r2 >= 1.0);
        if r2 >= 1.0 {
            model[[0, y, x]] = f32::NAN;
        } else if r2 > 0.995 {
            model[[0, y, x]] = 1.0;
        }
    }
    case.check(
        "predict",
        case.predict_error(&case.predict_with(&mut plan, &model), &model, None),
        1.0,
    );
    case.check_promise(None);
}

fn sums_beyond_single_precision(backend: Backend) {
    let case = Case::at(backend, field(32, 2.0), &[[10.0, 20.0, 3.0]; 64]);
    let data = Array3::from_elem(case.data_shape(), Complex32::new(3e38, 0.0));
    let outcome = wtile::image(
        case.geometry,
        &case.settings,
        &case.coordinates(),
        &Visibilities::new(data.view()),
    );
    assert!(matches!(outcome, Err(Error::Overflow)));
    let mut model = case.empty_image();
    model[[0, 5, 9]] = f32::NAN;
    let error = wtile::predict(
        case.geometry,
        &case.settings,
        &case.coordinates(),
        model.view(),
    )
    .unwrap_err();
    assert!(
        error.to_string().contains("NaN or infinite in row 5"),
        "{error}"
    );

    let mut stokes = case.clone();
    stokes.settings.correlations = wtile::Correlation::LINEAR.to_vec();
    stokes.settings.polarizations = wtile::Polarization::IQUV.to_vec();
    for plane in 0..4 {
        let mut model = stokes.empty_image();
        model.slice_mut(s![plane, .., ..]).fill(1e37);
        let outcome = wtile::predict(
            stokes.geometry,
            &stokes.settings,
            &stokes.coordinates(),
            model.view(),
        );
        assert!(matches!(outcome, Err(Error::Overflow)));
    }
}
