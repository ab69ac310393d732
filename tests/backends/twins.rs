//! Each step of the CUDA backend against its CPU twin, on the same plan.

use wtile::aterm::JonesKind;
use wtile_core::layout::NODE_COUNTS;
use wtile_cuda::{CudaBackend, Device};

use crate::spy::{Job, Spy, cpu, difference};

/// The twins differ only by rounding, which dividing by the taper magnifies to about this.
const TOLERANCE: f64 = 2e-5;

fn compare_with(job: Job, configure: fn(CudaBackend) -> CudaBackend) {
    let cuda = configure(CudaBackend::new(Device::open(0).unwrap()).unwrap());
    let actual = job
        .run(Spy::new(cuda, |cuda, level, tile| {
            cuda.read_tile(level, tile).unwrap()
        }))
        .unwrap();
    let expected = job.run(cpu()).unwrap();
    assert_eq!(actual.len(), expected.len());
    let mut worst = std::collections::BTreeMap::new();
    for ((step, actual), (same_step, expected)) in actual.iter().zip(&expected) {
        assert_eq!(step, same_step);
        let difference = difference(actual, expected);
        assert!(
            difference < TOLERANCE,
            "{step} differs by {difference:.1e} for {job:?}"
        );
        worst
            .entry(step)
            .and_modify(|worst: &mut f64| *worst = worst.max(difference))
            .or_insert(difference);
    }
    println!(
        "{} nodes: {:?}",
        job.nodes,
        worst
            .values()
            .map(|worst| format!("{worst:.0e}"))
            .collect::<Vec<_>>()
    );
}

fn compare(job: Job) {
    compare_with(job, |cuda| cuda);
}

/// Fields that need one term, two, several, and w planes.
fn fields() -> [Job; 4] {
    let shifted = Job {
        geometry: Job::new(90, 30.0).geometry.with_shift(0.3, -0.25),
        ..Job::new(90, 30.0)
    };
    [
        Job {
            rows: 30,
            ..Job::new(1500, 2.0)
        },
        Job::new(200, 40.0),
        shifted,
        Job::new(64, 125.0),
    ]
}

#[test]
#[ignore = "needs a GPU"]
fn cuda_steps_agree_on_every_kind_of_field() {
    fields().into_iter().for_each(compare);
}

#[test]
#[ignore = "needs a GPU"]
fn cuda_steps_agree_with_the_multiply_step_of_turing() {
    fields()
        .into_iter()
        .for_each(|job| compare_with(job, CudaBackend::with_turing_step));
}

#[test]
#[ignore = "needs a GPU"]
fn cuda_steps_agree_for_every_subgrid_size() {
    let sizes = NODE_COUNTS
        .into_iter()
        .flat_map(|nodes| [(nodes, 1.0), (nodes, 30.0)]);
    for (nodes, degrees) in sizes {
        compare(Job {
            nodes,
            ..Job::new(100, degrees)
        });
    }
}

#[test]
#[ignore = "needs a GPU"]
fn cuda_steps_agree_with_every_kind_of_aterm() {
    for kind in [JonesKind::Scalar, JonesKind::Diagonal, JonesKind::Full] {
        compare(Job {
            jones: Some(kind),
            ..Job::new(100, 20.0)
        });
    }
}

/// One row in one box is one item of exactly this many samples. For compute-sanitizer, the last job
/// fills the buffers of samples and rows to their last byte.
#[test]
#[ignore = "needs a GPU"]
fn cuda_steps_agree_at_the_edges_of_blocks() {
    let crowded = Job {
        rows: 1,
        reach: [0.6, 0.01],
        ..Job::new(33, 20.0)
    };
    for channels in [
        0, 1, 7, 8, 9, 31, 32, 33, 127, 129, 255, 256, 257, 2047, 2048, 2049,
    ] {
        compare(Job {
            channels,
            ..crowded
        });
    }
    compare(Job {
        rows: 513,
        channels: 33,
        ..crowded
    });
}

#[test]
#[ignore = "needs a GPU"]
fn cuda_steps_agree_at_the_limits_of_a_launch() {
    let wide = Job {
        jones: Some(JonesKind::Full),
        antennas: 512,
        channels: 1,
        ..Job::new(64, 5.0)
    };
    compare(Job { nodes: 128, ..wide });
    // Nearly every row is an item of its own, and all are in one launch.
    compare(Job {
        rows: 70_000,
        ..wide
    });
}
