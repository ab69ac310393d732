//! Data that stay with the plan give what the calls from the host give.

use ndarray::{Array3, ArrayViewMut3, s};
use num_complex::Complex32;
use wtile::aterm::{ATermQuery, ATermSettings, ATerms, JonesKind};
use wtile::{
    Backend, BoxError, Correlation, Error, MemoryKind, Polarization, Resident, Visibilities,
    Workload,
};

use crate::case::{Case, data_difference, field, image_difference};
use crate::memory::least_bytes;

on_every_backend!(
    every_call_agrees_with_the_plan,
    data_beyond_the_host_budget_are_refused,
    the_buffers_leave_room_for_the_data,
    calls_share_their_bands
);

struct Tilted;

impl ATerms for Tilted {
    fn kind(&self) -> JonesKind {
        JonesKind::Full
    }

    fn evaluate(
        &self,
        query: &ATermQuery,
        mut values: ArrayViewMut3<Complex32>,
    ) -> Result<(), BoxError> {
        for ((element, y, x), value) in values.indexed_iter_mut() {
            let phase = element as f64 + query.antenna as f64 * (3.0 * query.l[x] - query.m[y]);
            *value = Complex32::from_polar([1.0, 0.2, 0.1, 0.8][element], phase as f32);
        }
        Ok(())
    }
}

fn cases(backend: Backend) -> [Case; 6] {
    let plain = Case::tracks(
        backend,
        field(90, 12.0).with_shift(0.05, -0.02),
        160,
        37,
        0.4,
    );
    let mut stokes = plain.clone();
    stokes.settings.correlations = Correlation::LINEAR.to_vec();
    stokes.settings.polarizations = vec![Polarization::I, Polarization::V];
    let mut with_aterms = stokes.clone();
    with_aterms.settings.aterms = Some(ATermSettings::new(Tilted, 2, vec![0.0], vec![3e8]));
    // Two bands, of which one is as long as any can be.
    let mut wide = Case::tracks(backend, field(128, 3.0), 80, 4095, 0.4);
    wide.settings.correlations = Correlation::LINEAR.to_vec();
    wide.settings.polarizations = vec![Polarization::I, Polarization::Q, Polarization::V];
    [
        plain,
        stokes,
        with_aterms,
        wide,
        Case::tracks(backend, field(40, 125.0), 160, 21, 0.2),
        Case::random(backend, field(64, 5.0), 160, 5, 0.2),
    ]
}

/// Compares every call, and returns the holder of the data.
fn compare(case: &Case) -> Resident {
    let (data, model, mut plan) = (case.random_data(), case.random_model(), case.plan());
    let weights = Array3::from_shape_fn(case.data_shape(), |(row, channel, c)| {
        (1 + (row + channel + c) % 5) as f32
    });
    let flags = Array3::from_shape_fn(case.data_shape(), |(row, channel, c)| {
        row == 3 || channel == 0 || (row + c) % 11 == 0
    });
    let mut dirty = |data: &Array3<Complex32>| {
        case.image_with(
            &mut plan,
            &Visibilities::new(data.view())
                .with_weights(weights.view())
                .with_flags(flags.view()),
        )
    };
    let mut unit = case.empty_image();
    unit.slice_mut(s![.., case.geometry.height / 2, case.geometry.width / 2])
        .fill(1.0);
    let [predicted, point] =
        [&model, &unit].map(|model| case.predict_with(&mut case.plan(), model));

    let mut resident = case
        .plan()
        .into_resident(&Workload::of(&case.coordinates(), None).unwrap())
        .unwrap();
    for rows in [0..70, 70..case.uvw.nrows()] {
        let part = s![rows.clone(), .., ..];
        let visibilities = Visibilities::new(data.slice(part))
            .with_weights(weights.slice(part))
            .with_flags(flags.slice(part));
        resident.add(&case.rows(rows), &visibilities).unwrap();
    }
    let mut image = case.empty_image() + f32::NAN;
    // Twice, since no call may spoil what the next one needs.
    for _ in 0..2 {
        resident.residual(model.view(), image.view_mut()).unwrap();
        case.check(
            "residual",
            image_difference(&image, &dirty(&(&data - &predicted)).0),
            0.3,
        );
        let (report, (expected, same)) = (resident.image(image.view_mut()).unwrap(), dirty(&data));
        case.check("image", image_difference(&image, &expected), 0.3);
        assert_eq!(report.samples, same.samples);
        resident.psf(image.view_mut()).unwrap();
        case.check("psf", image_difference(&image, &dirty(&point).0), 0.3);
        let mut output = data.clone();
        let parts = output.view_mut().split_at(ndarray::Axis(0), 70);
        resident
            .predict(model.view(), &mut <[_; 2]>::from(parts))
            .unwrap();
        case.check("predict", data_difference(&output, &predicted), 0.3);
    }
    resident
}

fn every_call_agrees_with_the_plan(backend: Backend) {
    for case in cases(backend) {
        assert_eq!(
            compare(&case).share_on_device(),
            f64::from(backend != Backend::Cpu)
        );
    }
}

fn the_buffers_leave_room_for_the_data(backend: Backend) {
    let mut case = Case::random(backend, field(1024, 5.0), 20_000, 64, 0.01);
    case.settings.host_memory = Some(400 << 20);
    let (mut resident, data) = (
        case.plan().into_resident(&Workload::default()).unwrap(),
        case.random_data(),
    );
    // Together these take over a third of the budget on the CPU.
    for _ in 0..4 {
        resident
            .add(&case.coordinates(), &Visibilities::new(data.view()))
            .unwrap();
    }
    let report = resident.image(case.empty_image().view_mut()).unwrap();
    assert_eq!(report.samples[0].used, 4 * 20_000 * 64);
    assert!(report.memory.host <= 400 << 20);
}

/// The tables of these three bands are more than a plan keeps from call to call.
fn calls_share_their_bands(backend: Backend) {
    let mut case = Case::tracks(backend, field(64, 5.0), 6, 6000, 0.2);
    for (channel, hz) in case.frequencies.iter_mut().enumerate() {
        *hz -= 1e-3 * (channel as f64).powf(2.5);
    }
    let data = case.random_data();
    let mut resident = case.plan().into_resident(&Workload::default()).unwrap();
    let held: Vec<_> = (0..6)
        .map(|row| {
            let visibilities = Visibilities::new(data.slice(s![row..row + 1, .., ..]));
            resident
                .add(&case.rows(row..row + 1), &visibilities)
                .unwrap();
            resident
                .image(case.empty_image().view_mut())
                .unwrap()
                .memory
        })
        .collect();
    // A row's own samples take at most 24 bytes each, and one band's tables over 2 MB.
    assert!(held[5].host - held[0].host < 5 * 6000 * 30, "{held:?}");
    assert!(held[5].device - held[0].device < 2_000_000, "{held:?}");
}

fn data_beyond_the_host_budget_are_refused(backend: Backend) {
    let mut case = Case::random(backend, field(64, 5.0), 20_000, 16, 0.2);
    let (workload, data) = (
        Workload::of(&case.coordinates(), None).unwrap(),
        case.random_data(),
    );
    case.settings.host_memory = Some(least_bytes(&case, MemoryKind::Host) + 1000);
    let mut resident = case.plan().into_resident(&workload).unwrap();
    let outcome = resident.add(&case.coordinates(), &Visibilities::new(data.view()));
    assert!(matches!(outcome, Err(Error::OutOfMemory { .. })));
    assert!(matches!(
        resident.image(case.empty_image().view_mut()),
        Err(Error::Interrupted)
    ));
}

#[test]
#[ignore = "needs a GPU"]
#[cfg(feature = "cuda")]
fn cuda_streams_what_does_not_fit_its_budget() {
    let mut case = Case::random(Backend::Cuda, field(90, 12.0), 3000, 16, 0.4);
    case.settings.device_memory = Some(least_bytes(&case, MemoryKind::Device) + (600 << 10));
    let share = compare(&case).share_on_device();
    assert!(0.0 < share && share < 1.0, "{share}");
}

#[test]
#[ignore = "needs a GPU"]
#[cfg(feature = "cuda")]
fn cuda_takes_and_gives_images_in_device_memory() {
    let [_, case, ..] = cases(Backend::Cuda);
    let (mut resident, mut model, mut expected) =
        (compare(&case), case.random_model(), case.empty_image());
    let upload = |image: &Array3<f32>| {
        wtile::DeviceImage::new(0, image.dim().into(), image.as_slice().unwrap()).unwrap()
    };
    let mut image = upload(&(case.empty_image() + f32::NAN));
    resident
        .residual(model.view(), expected.view_mut())
        .unwrap();
    resident.residual(&upload(&model), &mut image).unwrap();
    let pixels = Array3::from_shape_vec(expected.dim(), image.to_vec().unwrap()).unwrap();
    case.check("residual", image_difference(&pixels, &expected), 0.3);

    model[[1, 17, 3]] = f32::NAN;
    let error = resident.residual(&upload(&model), &mut image).unwrap_err();
    assert!(error.to_string().contains("row 17 of plane 1"), "{error}");
    assert!(matches!(
        resident.image(&mut upload(&Array3::zeros((2, 90, 89)))),
        Err(Error::Shape { .. })
    ));
    let [_, on_cpu, ..] = cases(Backend::Cpu);
    assert!(matches!(
        compare(&on_cpu).image(&mut image),
        Err(Error::Invalid { .. })
    ));
}
