//! The weights against their definition, written out cell by cell.

use std::collections::HashMap;
use std::f64::consts::{LN_2, PI};

use ndarray::{Array2, Array3, Axis, array, s};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use wtile_weighting::{Density, Dropped, Error, Scheme, Weighting};

const SIZE: [usize; 2] = [50, 33];
/// ceil(1.2 N), rounded up to a multiple of 4.
const CELLS: [f64; 2] = [60.0, 40.0];
const PIXEL: [f64; 2] = [1e-3, 1.5e-3];
/// Metres are wavelengths at this frequency.
const UNIT_FREQUENCY: f64 = 299_792_458.0;
const FREQUENCIES: [f64; 4] = [3.0e8, 3.01e8, 2.0e8, 3.02e8];

/// A dense core with a sparse rim, which reaches beyond the grid.
fn observation() -> (Array2<f64>, Array3<f32>) {
    let mut random = StdRng::seed_from_u64(1);
    let uvw = Array2::from_shape_simple_fn((3000, 3), || {
        600.0 * random.random_range(-1.0..1.0f64).powi(5)
    });
    let weights =
        Array3::from_shape_simple_fn((3000, 4, 1), || random.random_range(-0.5..3.0f32).max(0.0));
    (uvw, weights)
}

fn by_definition(
    weighting: Weighting,
    cells: [f64; 2],
    uvw: &Array2<f64>,
    weights: &Array3<f32>,
) -> Array3<f64> {
    let cell = |row: usize, channel: usize| {
        let scale = FREQUENCIES[channel] / UNIT_FREQUENCY * uvw[[row, 1]].signum();
        let x = (uvw[[row, 0]] * scale * cells[0] * PIXEL[0] + cells[0] / 2.0).floor();
        let y = (uvw[[row, 1]] * scale * cells[1] * PIXEL[1]).floor();
        (x >= 0.0 && x < cells[0] && y < cells[1] / 2.0).then_some((x as i32, y as i32))
    };
    let mut sums = HashMap::new();
    for ((row, channel, _), &weight) in weights.indexed_iter().filter(|&(_, &weight)| weight > 0.0)
    {
        if let Some(cell) = cell(row, channel) {
            *sums.entry(cell).or_insert(0.0) += f64::from(weight);
        }
    }
    let mean = sums.values().map(|sum| sum * sum).sum::<f64>() / sums.values().sum::<f64>();
    let value = |cell| {
        sums.get(&cell).map(|sum| match weighting.scheme {
            Scheme::Natural => 1.0,
            Scheme::Uniform => 1.0 / sum,
            Scheme::Briggs(r) => 1.0 / (1.0 + sum * (5.0 * 10f64.powf(-r)).powi(2) / mean),
        })
    };
    let finished = |(x, y): (i32, i32)| {
        let window = (x - 8..x + 8).flat_map(|x| (y - 8..y + 8).map(move |y| (x, y)));
        let near: Vec<f64> = window.filter_map(value).collect();
        let cap = match weighting.rank_filter {
            0.0 => f64::INFINITY,
            level => level * near.iter().sum::<f64>() / near.len() as f64,
        };
        let u = (f64::from(x) - cells[0] / 2.0) / (cells[0] * PIXEL[0]);
        let radius = u.hypot(f64::from(y) / (cells[1] * PIXEL[1]));
        let taper = (-(PI * weighting.taper_gaussian * radius).powi(2) / (4.0 * LN_2)).exp();
        let kept = radius >= weighting.min_uv && radius <= weighting.max_uv;
        value((x, y)).unwrap().min(cap) * taper * f64::from(kept)
    };
    let finished: HashMap<_, _> = sums.keys().map(|&cell| (cell, finished(cell))).collect();
    Array3::from_shape_fn(weights.dim(), |(row, channel, _)| {
        let value = cell(row, channel).and_then(|cell| finished.get(&cell));
        value.unwrap_or(&0.0) * f64::from(weights[[row, channel, 0]])
    })
}

#[test]
fn every_scheme_equals_its_definition() {
    let (uvw, data_weights) = observation();
    let plain = Weighting::default();
    let variants = [
        (plain, CELLS),
        (
            Weighting {
                rank_filter: 0.0,
                ..plain
            },
            CELLS,
        ),
        (
            Weighting {
                rank_filter: 1.2,
                taper_gaussian: 2e-3,
                ..plain
            },
            CELLS,
        ),
        (
            Weighting {
                min_uv: 41.0,
                max_uv: 301.0,
                ..plain
            },
            CELLS,
        ),
        (
            Weighting {
                super_weight: 3.0,
                ..plain
            },
            [20.0, 14.0],
        ),
    ];
    for scheme in [
        Scheme::Natural,
        Scheme::Uniform,
        Scheme::Briggs(-1.0),
        Scheme::Briggs(0.5),
    ] {
        for (variant, cells) in variants {
            let weighting = Weighting { scheme, ..variant };
            let mut density = Density::new(weighting, SIZE, PIXEL).unwrap();
            let mut weights = data_weights.clone();
            density
                .add(uvw.view(), &FREQUENCIES, weights.index_axis(Axis(2), 0))
                .unwrap();
            density
                .finish()
                .apply(uvw.view(), &FREQUENCIES, weights.view_mut())
                .unwrap();

            let expected = by_definition(weighting, cells, &uvw, &data_weights);
            for (&found, &expected) in weights.iter().zip(&expected) {
                assert!(
                    (f64::from(found) - expected).abs() <= 2e-6 * expected,
                    "{weighting:?}: {found} is not {expected}"
                );
            }
        }
    }
}

#[test]
fn densities_of_shares_add_up_to_that_of_the_whole() {
    let (uvw, weights) = observation();
    let density_of = |chunks: &[std::ops::Range<usize>]| {
        let mut density = Density::new(Weighting::default(), SIZE, PIXEL).unwrap();
        for rows in chunks {
            let (uvw, weights) = (
                uvw.slice(s![rows.clone(), ..]),
                weights.slice(s![rows.clone(), .., 0]),
            );
            density.add(uvw, &FREQUENCIES, weights).unwrap();
        }
        density.sums_mut().to_vec()
    };
    let (first, second) = (
        density_of(&[0..10, 10..10, 2000..3000]),
        density_of(&[10..999, 999..2000]),
    );
    for ((first, second), whole) in first.iter().zip(second).zip(density_of(&[0..1, 1..3000])) {
        assert!((first + second - whole).abs() <= 1e-12 * whole);
    }
}

#[test]
fn dropped_samples_are_counted_by_reason() {
    let weighting = Weighting {
        scheme: Scheme::Natural,
        min_uv: 50.0,
        ..Weighting::default()
    };
    let uvw = array![
        [1.0, 1.0, 0.0],
        [100.0, 0.0, 0.0],
        [501.0, 0.0, 0.0],
        [0.0, -334.0, 0.0],
        [f64::NAN, 0.0, 0.0],
        [900.0, 0.0, 0.0]
    ];
    let mut weights = Array3::from_elem((6, 1, 2), 2.0);
    weights.slice_mut(s![5, .., ..]).fill(0.0);
    let cells = Density::new(weighting, SIZE, PIXEL).unwrap().finish();
    let dropped = cells
        .apply(uvw.view(), &[UNIT_FREQUENCY], weights.view_mut())
        .unwrap();
    assert_eq!(dropped, Dropped { outside: 3, cut: 1 });
    assert_eq!(
        weights.slice(s![.., 0, 1]),
        array![0.0, 2.0, 0.0, 0.0, 0.0, 0.0]
    );
}

#[test]
fn weights_that_are_not_finite_do_not_spoil_their_cell() {
    let uvw = Array2::from_elem((4, 3), 100.0);
    let mut density = Density::new(Weighting::default(), SIZE, PIXEL).unwrap();
    let weights = array![[f32::NAN], [f32::INFINITY], [-1.0], [4.0]];
    density
        .add(uvw.view(), &[UNIT_FREQUENCY], weights.view())
        .unwrap();
    assert_eq!(density.sums_mut().iter().sum::<f64>(), 4.0);
}

#[test]
fn bad_settings_and_shapes_are_errors() {
    let plain = Weighting::default();
    for bad in [
        Weighting {
            scheme: Scheme::Briggs(f64::NAN),
            ..plain
        },
        Weighting {
            super_weight: 0.0,
            ..plain
        },
        Weighting {
            rank_filter: -1.0,
            ..plain
        },
        Weighting {
            min_uv: 10.0,
            max_uv: 5.0,
            ..plain
        },
    ] {
        assert!(matches!(
            Density::new(bad, SIZE, PIXEL),
            Err(Error::Setting { .. })
        ));
    }
    assert!(matches!(
        Density::new(plain, [2_000_000; 2], PIXEL),
        Err(Error::TooLarge { .. })
    ));
    let mut density = Density::new(plain, SIZE, PIXEL).unwrap();
    let added = density.add(
        Array2::zeros((2, 3)).view(),
        &FREQUENCIES,
        Array2::zeros((2, 3)).view(),
    );
    assert!(matches!(added, Err(Error::Shape { .. })));
}

#[test]
fn a_uvw_of_zero_counts_only_if_autocorrelations_are_kept() {
    let (uvw, weights) = (
        array![[0.0, 0.0, 0.0], [0.0, 0.0, 5.0]],
        array![[8.0], [1.0]],
    );
    let skipping = Density::new(Weighting::default(), SIZE, PIXEL).unwrap();
    for (mut density, sum) in [
        (skipping.clone(), 1.0),
        (skipping.with_autocorrelations(), 9.0),
    ] {
        density
            .add(uvw.view(), &[UNIT_FREQUENCY], weights.view())
            .unwrap();
        assert_eq!(density.sums_mut().iter().sum::<f64>(), sum);
    }
}

#[test]
fn weights_that_span_all_of_single_precision_are_refused() {
    let (uvw, mut weights) = (
        array![[10.0, 10.0, 0.0], [200.0, 10.0, 0.0]],
        array![[[1e-44]], [[1e38]]],
    );
    let mut density = Density::new(Weighting::default(), SIZE, PIXEL).unwrap();
    density
        .add(
            uvw.view(),
            &[UNIT_FREQUENCY],
            weights.index_axis(Axis(2), 0),
        )
        .unwrap();
    let outcome = density
        .finish()
        .apply(uvw.view(), &[UNIT_FREQUENCY], weights.view_mut());
    assert_eq!(outcome, Err(Error::Range));
}
