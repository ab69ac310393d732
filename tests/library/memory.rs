//! Budgets, streaming, cancelling, and very large jobs.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use ndarray::{Array3, s};
use num_complex::Complex32;
use wtile::{
    Backend, Coordinates, Error, ImageGeometry, MemoryKind, Plan, Progress, Settings, Visibilities,
    Workload,
};

use crate::case::{Case, data_difference, field, image_difference};

on_every_backend!(
    long_rows_are_swept_so_that_chunks_share_little,
    any_budget_gives_the_same_result_or_a_refusal,
    chunks_give_the_same_result,
    each_w_plane_is_transformed_once,
    requests_come_back_in_order,
    a_run_can_be_cancelled,
    a_huge_image_is_refused
);

fn with_budget(case: &Case, kind: MemoryKind, bytes: u64) -> Plan {
    let mut settings = case.settings.clone();
    *(if kind == MemoryKind::Host {
        &mut settings.host_memory
    } else {
        &mut settings.device_memory
    }) = Some(bytes);
    Plan::new(case.geometry, &settings).unwrap()
}

/// The least budget that the case's rows can be gridded in.
pub fn least_bytes(case: &Case, kind: MemoryKind) -> u64 {
    match with_budget(case, kind, 0).dry_run(&Workload::of(&case.coordinates(), None).unwrap()) {
        Err(Error::OutOfMemory { needed, .. }) => needed.0,
        other => panic!("{other:?}"),
    }
}

/// Enough rows that the leaves outgrow the small pools of a sweep over the uv plane.
fn each_w_plane_is_transformed_once(backend: Backend) {
    let case = Case::random(backend, field(400, 70.0), 3000, 1, 0.06);
    let (mut plan, mut data) = (case.plan(), case.random_data());
    let imaged = case
        .image_with(&mut plan, &Visibilities::new(data.view()))
        .1;
    let predicted = plan
        .predict(
            &case.coordinates(),
            case.random_model().view(),
            data.view_mut(),
        )
        .unwrap();
    // About 47 planes of 600² cells, each with at most two transforms.
    for report in [imaged, predicted] {
        assert!(
            report.work.tile_pixels[1] <= 2 * 50 * 600 * 600,
            "{:?}",
            report.work
        );
    }
}

fn any_budget_gives_the_same_result_or_a_refusal(backend: Backend) {
    let case = Case::random(backend, field(700, 12.0), 600, 64, 0.4);
    let (data, model) = (case.random_data(), case.random_model());
    let (image, predicted) = (
        case.image(&data),
        case.predict_with(&mut case.plan(), &model),
    );
    let workload = Workload::of(&case.coordinates(), None).unwrap();
    let kinds = if backend == Backend::Cpu {
        &[MemoryKind::Host][..]
    } else {
        &[MemoryKind::Host, MemoryKind::Device]
    };
    for &kind in kinds {
        let refusal = with_budget(&case, kind, 1000)
            .imager(&workload)
            .err()
            .unwrap();
        let Error::OutOfMemory {
            kind: short,
            needed,
            available,
        } = refusal
        else {
            panic!("{refusal}")
        };
        assert_eq!((short, available.0), (kind, 1000));
        assert!(
            refusal
                .to_string()
                .contains(&format!("({} bytes) of {kind} memory", needed.0)),
            "{refusal}"
        );
        assert!(
            with_budget(&case, kind, needed.0 - 1)
                .dry_run(&workload)
                .is_err()
        );

        for budget in [needed.0, needed.0 * 5 / 4, needed.0 * 3] {
            let mut plan = with_budget(&case, kind, budget);
            let promised = plan.dry_run(&workload).unwrap().memory;
            let (squeezed, report) = case.image_with(&mut plan, &Visibilities::new(data.view()));
            assert_eq!(report.memory, promised);
            assert!(
                (if kind == MemoryKind::Host {
                    promised.host
                } else {
                    promised.device
                }) <= budget
            );
            case.check("image", image_difference(&squeezed, &image), 0.2);
            case.check(
                "predict",
                data_difference(&case.predict_with(&mut plan, &model), &predicted),
                0.2,
            );
        }
    }
}

fn chunks_give_the_same_result(backend: Backend) {
    let case = Case::random(backend, field(300, 25.0), 200, 12, 0.3);
    let (data, model, mut plan) = (case.random_data(), case.random_model(), case.plan());
    let (expected, whole) = case.image_with(&mut plan, &Visibilities::new(data.view()));
    let chunks = [0..1, 1..90, 90..90, 90..200];
    // The hints are too small on purpose: they must cost only speed.
    for workload in [
        Workload::default(),
        Workload {
            rows: Some(2),
            channels: Some(1),
            ..Workload::default()
        },
    ] {
        let (mut image, mut imager) = (case.empty_image(), plan.imager(&workload).unwrap());
        for (rows, channels) in chunks.iter().flat_map(|rows| [(rows, 0..5), (rows, 5..12)]) {
            let coordinates = Coordinates {
                frequencies: ndarray::aview1(&case.frequencies[channels.clone()]),
                ..case.rows(rows.clone())
            };
            let visibilities = Visibilities::new(data.slice(s![rows.clone(), channels, ..]));
            assert!(matches!(
                imager.add(&case.rows(0..7), &visibilities),
                Err(Error::Shape { .. })
            ));
            imager.add(&coordinates, &visibilities).unwrap();
        }
        let report = imager.finish(image.view_mut()).unwrap();
        assert_eq!(report.samples, whole.samples);
        assert_eq!(
            report.work.tile_pixels, whole.work.tile_pixels,
            "each tile is transformed once"
        );
        case.check("image", image_difference(&image, &expected), 0.2);

        let (mut predicted, mut predictor) = (
            data.clone(),
            plan.predictor(&workload, model.view()).unwrap(),
        );
        for rows in chunks.clone() {
            predictor
                .predict(
                    &case.rows(rows.clone()),
                    predicted.slice_mut(s![rows, .., ..]),
                )
                .unwrap();
        }
        assert_eq!(predictor.finish().unwrap().samples[0].used, 2400);
        case.check("predict", case.predict_error(&predicted, &model, None), 1.0);
    }
}

fn requests_come_back_in_order(backend: Backend) {
    let case = Case::random(backend, field(80, 15.0), 2400, 20, 0.3);
    let (model, mut plan) = (case.random_model(), case.plan());
    let expected = case.predict_with(&mut plan, &model);
    let calls = [
        0..100,
        100..100,
        100..101,
        101..1500,
        1500..1600,
        1600..2300,
    ];
    for ahead in [0, 1, 2, 6] {
        // Chunks this small make requests both share a chunk and span several.
        let (mut plan, mut data) = (case.plan(), case.random_data());
        let small = Workload {
            rows: Some(400),
            channels: Some(20),
            ..Workload::default()
        };
        let mut predictor = plan.predictor(&small, model.view()).unwrap();
        predictor
            .predict(&case.rows(2300..2400), data.slice_mut(s![2300.., .., ..]))
            .unwrap();
        let mut unasked = calls.iter();
        for (index, rows) in calls.iter().enumerate() {
            for rows in unasked
                .by_ref()
                .take(if index == 0 { ahead + 1 } else { 1 })
            {
                predictor.request(&case.rows(rows.clone())).unwrap();
            }
            assert!(
                predictor
                    .predict(&case.coordinates(), data.view_mut())
                    .is_err()
            );
            assert!(matches!(
                predictor.receive(data.view_mut()),
                Err(Error::Shape { .. })
            ));
            predictor
                .receive(data.slice_mut(s![rows.clone(), .., ..]))
                .unwrap();
        }
        assert!(matches!(
            predictor.receive(data.view_mut()),
            Err(Error::Invalid { .. })
        ));
        assert_eq!(predictor.finish().unwrap().samples[0].used, 48_000);
        case.check("predict", data_difference(&data, &expected), 0.2);
    }
}

fn a_run_can_be_cancelled(backend: Backend) {
    let mut case = Case::random(backend, field(64, 5.0), 100, 10, 0.3);
    let (data, seen) = (case.random_data(), Arc::new(Mutex::new(Vec::new())));
    let (expected, record) = (case.image(&data), seen.clone());
    case.settings.progress = Some(Arc::new(move |progress: Progress| {
        let mut seen = record.lock().unwrap();
        seen.push((progress.samples_done, progress.samples_given));
        if seen.len() == 2 {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }));
    let (mut plan, visibilities) = (case.plan(), Visibilities::new(data.view()));
    let mut imager = plan.imager(&Workload::default()).unwrap();
    imager.add(&case.coordinates(), &visibilities).unwrap();
    assert!(matches!(
        imager.add(&case.coordinates(), &visibilities),
        Err(Error::Cancelled)
    ));
    assert!(matches!(
        imager.finish(case.empty_image().view_mut()),
        Err(Error::Interrupted)
    ));
    assert_eq!(*seen.lock().unwrap(), [(1000, 1000), (2000, 2000)]);
    case.check(
        "the next image",
        image_difference(&case.image_with(&mut plan, &visibilities).0, &expected),
        0.2,
    );
}

fn a_huge_image_is_refused(backend: Backend) {
    let mut case = Case::random(backend, field(250_000, 1.0), 3, 2, 0.1);
    case.settings.host_memory = Some(64 << 30);
    let outcome = wtile::image(
        case.geometry,
        &case.settings,
        &case.coordinates(),
        &Visibilities::new(case.random_data().view()),
    );
    assert!(matches!(outcome, Err(Error::OutOfMemory { needed, .. }) if needed.0 > 500 << 30));
    let error = Plan::new(field(2_000_000, 1.0), &case.settings)
        .err()
        .unwrap();
    assert_eq!(
        error.to_string(),
        "the image width is 2000000, but must be 1 to 262144"
    );
}

#[test]
fn memory_does_not_grow_with_the_rows() {
    let plan = Plan::new(
        field(4096, 5.0),
        &Settings {
            backend: Backend::Cpu,
            ..Settings::default()
        },
    )
    .unwrap();
    let memory = |rows| {
        plan.dry_run(&Workload {
            rows: Some(rows),
            channels: Some(64),
            ..Workload::default()
        })
        .unwrap()
        .memory
    };
    assert_eq!(memory(1 << 26), memory(1 << 36));
}

/// The grid has 2.4e9 cells, and the rows reach its last.
fn offsets_pass_32_bits_in_the_grid(backend: Backend) {
    let geometry = ImageGeometry::new(46_000, 46_000, 1e-6);
    let edge = 0.5e6 * (1.0 - 1e-5);
    let case = Case::at(
        backend,
        geometry,
        &[
            [-edge, -3.0, 900.0],
            [edge, edge, -4e4],
            [-edge, -edge, 2e4],
            [7.0, 5.0, 1.0],
        ],
    );
    let (mut plan, data, model) = (case.plan(), case.random_data(), case.random_model());
    let (image, _) = case.image_with(&mut plan, &Visibilities::new(data.view()));
    case.check(
        "image",
        case.image_error(&image, &data, &|_, _, _| 1.0, None),
        1.0,
    );
    case.check(
        "predict",
        case.predict_error(&case.predict_with(&mut plan, &model), &model, None),
        1.0,
    );
}

fn offsets_pass_32_bits_in_the_data(backend: Backend) {
    let (case, rows) = (
        Case::random(backend, field(64, 3.0), 1, 2048, 0.3),
        (1 << 20) + 5,
    );
    let (mut plan, model) = (case.plan(), case.random_model());
    let coordinates = Coordinates::new(
        case.uvw.broadcast((rows, 3)).unwrap(),
        ndarray::aview1(&case.frequencies),
    );
    let mut data = Array3::<Complex32>::zeros((rows, 2048, 1));
    plan.predict(&coordinates, model.view(), data.view_mut())
        .unwrap();
    let last = data.slice(s![-1.., .., ..]).to_owned();
    case.check("predict", case.predict_error(&last, &model, None), 1.0);

    // Only the last row is left, so that the image shows it was read from the right place.
    data.slice_mut(s![..-1, .., ..])
        .par_mapv_inplace(|_| Complex32::ZERO);
    let mut image = case.empty_image();
    let report = plan
        .image(
            &coordinates,
            &Visibilities::new(data.view()),
            image.view_mut(),
        )
        .unwrap();
    assert_eq!(report.samples[0].used, rows as u64 * 2048);
    case.check(
        "image",
        case.image_error(&(image * rows as f32), &last, &|_, _, _| 1.0, None),
        1.0,
    );
}

#[test]
#[ignore = "needs 64 GB of memory"]
fn huge_jobs_on_the_cpu() {
    offsets_pass_32_bits_in_the_grid(Backend::Cpu);
    offsets_pass_32_bits_in_the_data(Backend::Cpu);
}

#[test]
#[ignore = "needs a GPU of 32 GB, and 64 GB of memory"]
#[cfg(feature = "cuda")]
fn huge_jobs_on_the_gpu() {
    offsets_pass_32_bits_in_the_grid(Backend::Cuda);
    offsets_pass_32_bits_in_the_data(Backend::Cuda);
}

fn long_rows_are_swept_so_that_chunks_share_little(backend: Backend) {
    let case = Case::random(backend, field(1024, 10.0), 1500, 512, 0.05);
    let (data, mut image) = (case.random_data(), case.empty_image());
    let visibilities = Visibilities::new(data.view());
    let (expected, whole) = case.image_with(&mut case.plan(), &visibilities);
    // Buffers for a tenth of the rows make ten chunks.
    let workload = Workload {
        rows: Some(150),
        ..Workload::of(&case.coordinates(), None).unwrap()
    };
    let mut plan = case.plan();
    let mut imager = plan.imager(&workload).unwrap();
    imager.add(&case.coordinates(), &visibilities).unwrap();
    let swept = imager.finish(image.view_mut()).unwrap();
    case.check("image", image_difference(&image, &expected), 0.3);
    let (model, mut output) = (case.random_model(), data.clone());
    let mut predictor = plan.predictor(&workload, model.view()).unwrap();
    predictor
        .predict(&case.coordinates(), output.view_mut())
        .unwrap();
    let predicted = case.predict_with(&mut case.plan(), &model);
    case.check("predict", data_difference(&output, &predicted), 0.3);
    assert_eq!((whole.work.chunks, swept.work.chunks), (1, 10));
    assert_eq!(swept.work.tile_pixels, whole.work.tile_pixels);
    assert!(swept.work.subgrids < whole.work.subgrids * 3 / 2);
}

#[test]
fn a_sweep_does_not_cycle_w_planes_through_a_short_pool() {
    let mut case = Case::random(Backend::Cpu, field(400, 70.0), 3000, 16, 0.06);
    case.settings.host_memory = Some(200 << 20);
    let (data, mut plan) = (case.random_data(), case.plan());
    let [swept, unswept] = [true, false].map(|single_call| {
        let workload = Workload {
            rows: Some(300),
            single_call,
            ..Workload::of(&case.coordinates(), None).unwrap()
        };
        let mut imager = plan.imager(&workload).unwrap();
        let visibilities = Visibilities::new(data.view());
        imager.add(&case.coordinates(), &visibilities).unwrap();
        imager.finish(case.empty_image().view_mut()).unwrap().work
    });
    assert!(swept.chunks > 1);
    assert_eq!(swept.tile_pixels, unswept.tile_pixels);
}
