//! Choosing a backend, sharing a process, and giving memory back.

use wtile::{Backend, Error, Plan, Settings, Visibilities, Workload};

use crate::case::{Case, field, image_difference};

on_every_backend!(plans_on_four_threads_agree, one_call_needs_no_plan);

fn plans_on_four_threads_agree(backend: Backend) {
    let cases = [1, 2, 3, 4].map(|threads| {
        let mut case = Case::random(backend, field(100 + 20 * threads, 10.0), 300, 16, 0.3);
        case.settings.threads = (threads < 4).then_some(threads);
        case
    });
    let serial = cases.each_ref().map(|case| case.image(&case.random_data()));
    std::thread::scope(|scope| {
        for (case, serial) in cases.iter().zip(&serial) {
            scope.spawn(move || {
                (0..5).for_each(|_| {
                    case.check(
                        "image",
                        image_difference(&case.image(&case.random_data()), serial),
                        0.2,
                    )
                });
            });
        }
    });
}

fn one_call_needs_no_plan(backend: Backend) {
    let case = Case::random(backend, field(50, 8.0), 40, 6, 0.5);
    let (data, model) = (case.random_data(), case.random_model());
    let raw = Settings {
        normalize: false,
        ..case.settings.clone()
    };
    let (image, _) = wtile::image(
        case.geometry,
        &raw,
        &case.coordinates(),
        &Visibilities::new(data.view()),
    )
    .unwrap();
    case.check(
        "image",
        case.image_error(&(image / 240.0), &data, &|_, _, _| 1.0, None),
        1.0,
    );
    let (predicted, _) = wtile::predict(
        case.geometry,
        &case.settings,
        &case.coordinates(),
        model.view(),
    )
    .unwrap();
    case.check("predict", case.predict_error(&predicted, &model, None), 1.0);
}

#[test]
fn settings_out_of_range_are_named() {
    let message = |settings: Settings| {
        Plan::new(
            field(32, 1.0),
            &Settings {
                backend: Backend::Cpu,
                ..settings
            },
        )
        .err()
        .unwrap()
        .to_string()
    };
    for epsilon in [9e-6, 0.011, 0.0, -1.0, f64::NAN] {
        assert!(
            message(Settings {
                epsilon,
                ..Settings::default()
            })
            .ends_with("must be 1e-5 to 1e-2")
        );
    }
    assert!(
        message(Settings {
            threads: Some(0),
            ..Settings::default()
        })
        .contains("number of threads")
    );
    assert!(
        message(Settings {
            polarizations: vec![],
            ..Settings::default()
        })
        .contains("polarizations")
    );
    assert!(Plan::new(field(32, 1.0).with_shift(0.9, 0.9), &Settings::default()).is_err());
    assert!(Plan::new(field(32, f64::NAN), &Settings::default()).is_err());
}

/// GPU 9999 is missing on every machine. Where the driver or a library is too, that is what is named.
#[test]
fn without_a_gpu_auto_uses_the_cpu_and_says_why() {
    let mut case = Case::random(Backend::Auto, field(32, 1.0), 10, 2, 0.5);
    case.settings.device = 9999;
    let plan = case.plan();
    assert_eq!(plan.backend(), Backend::Cpu);
    case.check_image(&case.random_data());
    let error = Plan::new(
        case.geometry,
        &Settings {
            backend: Backend::Cuda,
            ..case.settings
        },
    )
    .err()
    .unwrap();
    assert!(matches!(error, Error::Unavailable { .. }));
    assert_eq!(plan.backend_note(), error.to_string());
    let causes = [
        "cannot load lib",
        "no GPU",
        "Cargo feature",
        "driver does not start",
    ];
    assert!(
        causes
            .iter()
            .any(|cause| plan.backend_note().contains(cause)),
        "{error}"
    );
    assert!(
        plan.dry_run(&Workload::default())
            .unwrap()
            .to_string()
            .contains(plan.backend_note())
    );
}

#[cfg(feature = "hybrid")]
mod alone_on_the_gpu {
    use wtile_cuda::Device;
    use wtile_cuda::memory::DeviceBuffer;

    use super::*;

    #[test]
    #[ignore = "needs a GPU to itself"]
    fn memory_returns_after_a_hundred_plans() {
        let (device, case) = (
            Device::open(0).unwrap(),
            Case::random(Backend::Cuda, field(128, 10.0), 200, 8, 0.3),
        );
        let data = case.random_data();
        let (expected, visibilities) = (case.image(&data), Visibilities::new(data.view()));
        let before = device.free_memory().unwrap();
        for round in 0..50 {
            let mut plans = vec![case.plan(), case.plan()];
            case.check(
                "image",
                image_difference(&case.image_with(&mut plans[0], &visibilities).0, &expected),
                0.2,
            );
            // Abandoned with its kernels still running.
            plans[1]
                .imager(&Workload::default())
                .unwrap()
                .add(&case.coordinates(), &visibilities)
                .unwrap();
            drop(plans.swap_remove(round % 2));
        }
        assert!(device.free_memory().unwrap() + (4 << 20) >= before);
    }

    #[test]
    #[ignore = "needs a GPU to itself"]
    fn auto_goes_hybrid_on_a_nearly_full_card() {
        let (device, case) = (
            Device::open(0).unwrap(),
            Case::random(Backend::Auto, field(12_000, 3.0), 300, 8, 0.3),
        );
        assert_eq!(case.plan().backend(), Backend::Cuda);
        let _ballast = DeviceBuffer::<u8>::new(
            &device,
            device.free_memory().unwrap() as usize - (800 << 20),
        )
        .unwrap();
        assert_eq!(case.plan().backend(), Backend::Hybrid);
        case.check_image(&case.random_data());
        let on_device = Plan::new(
            case.geometry,
            &Settings {
                backend: Backend::Cuda,
                ..case.settings
            },
        )
        .unwrap();
        assert!(matches!(
            on_device.dry_run(&Workload::default()),
            Err(Error::OutOfMemory { .. })
        ));
    }
}
