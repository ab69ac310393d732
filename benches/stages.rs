//! Criterion benches of each stage, on a synthetic observation, on the CPU and on any GPU.

use std::f64::consts::TAU;
use std::time::Duration;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use ndarray::{Array1, Array2, Array3};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use wtile::{
    Backend, Complex32, Coordinates, ImageGeometry, Plan, Report, Settings, Stage, Visibilities,
};

const BASELINES: usize = 500;
const STEPS: usize = 100;
const CHANNELS: usize = 64;

/// Arcs of an hour, denser towards the centre of the uv plane, as a real array's are.
fn tracks(rng: &mut SmallRng) -> Array2<f64> {
    let baselines: Vec<[f64; 2]> = (0..BASELINES)
        .map(|_| {
            [
                3000.0 * rng.random::<f64>().powi(3),
                rng.random_range(0.0..TAU),
            ]
        })
        .collect();
    Array2::from_shape_fn((STEPS * BASELINES, 3), |(row, axis)| {
        let [length, start] = baselines[row % BASELINES];
        let (sin, cos) = (start + TAU / 24.0 * (row / BASELINES) as f64 / STEPS as f64).sin_cos();
        length * [sin, 0.8 * cos, -0.6 * cos][axis]
    })
}

fn stages(criterion: &mut Criterion) {
    let mut rng = SmallRng::seed_from_u64(0);
    let (uvw, frequencies) = (tracks(&mut rng), Array1::linspace(1.0e9, 1.1e9, CHANNELS));
    let coordinates = Coordinates::new(uvw.view(), frequencies.view());
    let data = Array3::from_shape_simple_fn((uvw.nrows(), CHANNELS, 1), || {
        Complex32::new(rng.random(), rng.random())
    });
    let (mut predicted, geometry) = (data.clone(), ImageGeometry::new(2048, 2048, 4e-5));
    for backend in [Backend::Cpu, Backend::Cuda] {
        let mut plan = match Plan::new(
            geometry,
            &Settings {
                backend,
                ..Settings::default()
            },
        ) {
            Ok(plan) => plan,
            Err(error) => return eprintln!("{error}"),
        };
        let mut image = Array3::zeros(plan.image_shape());
        for direction in ["image", "predict"] {
            let mut run = || -> Report {
                match direction {
                    "image" => plan.image(
                        &coordinates,
                        &Visibilities::new(data.view()),
                        image.view_mut(),
                    ),
                    _ => plan.predict(&coordinates, image.view(), predicted.view_mut()),
                }
                .expect("the job is valid")
            };
            let timings = run().timings;
            let mut group = criterion.benchmark_group(format!("{backend}/{direction}"));
            group
                .sample_size(10)
                .throughput(Throughput::Elements(data.len() as u64));
            // Criterion counts only the stage's share of each run, so its budget is set in those terms.
            for stage in Stage::ALL
                .into_iter()
                .filter(|&stage| timings.of(stage) > Duration::ZERO)
            {
                group
                    .warm_up_time(2 * timings.of(stage))
                    .measurement_time(60 * timings.of(stage));
                group.bench_function(format!("{stage:?}"), |bencher| {
                    bencher.iter_custom(|count| (0..count).map(|_| run().timings.of(stage)).sum());
                });
            }
            group.finish();
        }
    }
}

criterion_group!(benches, stages);
criterion_main!(benches);
