//! The accuracy promise, over accuracies, fields and shifts.

use rand::RngExt;
use wtile::{Backend, ImageGeometry, InstructionSet};

use crate::case::{Case, field, rng};

const EPSILONS: [f64; 4] = [1e-2, 1e-3, 1e-4, 1e-5];

on_every_backend!(
    small_images,
    large_images,
    shifted_centres,
    the_whole_sky,
    random_geometries,
    narrower_vectors
);

/// The whole grid fits one tile's window, and wraps within it.
fn small_images(backend: Backend) {
    for epsilon in EPSILONS {
        for degrees in [0.1, 2.5, 7.0, 20.0, 46.0, 60.0] {
            Case::random(backend, field(64, degrees), 60, 7, 0.8)
                .with_epsilon(epsilon)
                .check_promise(None);
        }
    }
}

/// The windows are smaller than the grid, so their padding matters.
fn large_images(backend: Backend) {
    for epsilon in EPSILONS {
        for (degrees, w_share) in [(0.1, 50.0), (7.0, 2.0), (60.0, 0.08)] {
            let mut case =
                Case::random(backend, field(1400, degrees), 12, 24, w_share).with_epsilon(epsilon);
            case.uvw
                .slice_mut(ndarray::s![.., ..2])
                .mapv_inplace(|metres| 0.3 * metres);
            case.check_promise(None);
        }
    }
}

fn shifted_centres(backend: Backend) {
    for epsilon in EPSILONS {
        for (degrees, [l, m]) in [
            (0.5, [0.035, 0.0]),
            (1.0, [-0.1, 0.14]),
            (1.0, [0.5, -0.5]),
            (20.0, [0.2, 0.4]),
        ] {
            let geometry = field(96, degrees).with_shift(l, m);
            Case::random(backend, geometry, 60, 7, 0.8)
                .with_epsilon(epsilon)
                .check_promise(None);
        }
    }
}

fn the_whole_sky(backend: Backend) {
    for epsilon in EPSILONS {
        for geometry in [
            field(48, 70.0),
            field(48, 130.0),
            field(40, 10.0).with_shift(0.7, -0.65),
        ] {
            Case::random(backend, geometry, 60, 5, 0.5)
                .with_epsilon(epsilon)
                .check_promise(None);
        }
    }
}

fn random_geometries(backend: Backend) {
    let mut rng = rng(7);
    for _ in 0..24 {
        let mut between = |low: f64, high: f64| low * (high / low).powf(rng.random());
        let pixels = [between(1.0, 200.0) as usize, between(1.0, 200.0) as usize];
        let across = between(1e-3, 0.6);
        let geometry = ImageGeometry {
            width: pixels[0],
            height: pixels[1],
            pixel_size: pixels.map(|pixels| across * between(0.3, 1.0) / pixels as f64),
            shift: [between(1e-3, 0.3), -between(1e-3, 0.3)],
        };
        let case = Case::random(backend, geometry, 100, 5, between(0.01, 3.0));
        case.with_epsilon(between(1e-5, 1e-2)).check_promise(None);
    }
}

fn narrower_vectors(backend: Backend) {
    for instruction_set in [InstructionSet::Avx2, InstructionSet::Portable] {
        let mut case = Case::random(backend, field(100, 30.0), 80, 21, 0.5).with_epsilon(1e-5);
        case.settings.instruction_set = instruction_set;
        case.check_promise(None);
    }
}
