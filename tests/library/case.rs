//! Random observations, and their errors against the direct transform.

use ndarray::{Array1, Array2, Array3};
use num_complex::{Complex32, Complex64};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use wtile::{Backend, Coordinates, ImageGeometry, Plan, Report, Settings, Visibilities};

use crate::direct::{Direct, Gains, widen};

/// At this frequency a metre is a wavelength.
pub const METRE_HZ: f64 = 299_792_458.0;
/// Images are compared at this many pixels, and models have this many sources.
const SAMPLED_PIXELS: usize = 300;

#[derive(Clone)]
pub struct Case {
    pub geometry: ImageGeometry,
    pub settings: Settings,
    pub uvw: Array2<f64>,
    pub frequencies: Vec<f64>,
    pub antennas: [Array1<i32>; 2],
    pub times: Array1<f64>,
}

/// A square image of `degrees` across.
pub fn field(pixels: usize, degrees: f64) -> ImageGeometry {
    ImageGeometry::new(pixels, pixels, degrees.to_radians() / pixels as f64)
}

pub fn rng(seed: u64) -> StdRng {
    StdRng::seed_from_u64(seed)
}

pub fn relative_error(pairs: impl IntoIterator<Item = (Complex64, Complex64)>) -> f64 {
    let squares = pairs
        .into_iter()
        .map(|(actual, exact)| ((actual - exact).norm_sqr(), exact.norm_sqr()));
    let (error, norm) = squares.fold((0.0, 0.0), |sum, pair| (sum.0 + pair.0, sum.1 + pair.1));
    (error / norm).sqrt()
}

pub fn image_difference(actual: &Array3<f32>, expected: &Array3<f32>) -> f64 {
    assert_eq!(actual.shape(), expected.shape());
    relative_error(
        actual
            .iter()
            .zip(expected)
            .map(|(&a, &b)| (f64::from(a).into(), f64::from(b).into())),
    )
}

pub fn data_difference(actual: &Array3<Complex32>, expected: &Array3<Complex32>) -> f64 {
    assert_eq!(actual.shape(), expected.shape());
    relative_error(
        actual
            .iter()
            .zip(expected)
            .map(|(&a, &b)| (widen(a), widen(b))),
    )
}

impl Case {
    /// Rows that fill the uv grid, with w up to `w_share` of the largest u.
    pub fn random(
        backend: Backend,
        geometry: ImageGeometry,
        rows: usize,
        channels: usize,
        w_share: f64,
    ) -> Self {
        let mut rng = rng(rows as u64);
        let [u, v] = geometry.pixel_size.map(|size| 0.5 / size);
        let reach = [u, v, w_share * u];
        Self {
            geometry,
            settings: Settings {
                backend,
                // As the direct transform does.
                keep_autocorrelations: true,
                ..Settings::default()
            },
            uvw: Array2::from_shape_fn((rows, 3), |(_, axis)| {
                reach[axis] * rng.random_range(-1.0..1.0)
            }),
            frequencies: (0..channels)
                .map(|c| METRE_HZ * (1.0 - 0.2 * c as f64 / channels as f64))
                .collect(),
            antennas: [Array1::zeros(rows), Array1::ones(rows)],
            times: Array1::zeros(rows),
        }
    }

    /// As [`Case::random`], but the rows' lengths cover two decades, so that they are compressed unequally.
    pub fn tracks(
        backend: Backend,
        geometry: ImageGeometry,
        rows: usize,
        channels: usize,
        w_share: f64,
    ) -> Self {
        let mut case = Self::random(backend, geometry, rows, channels, w_share);
        for (index, mut uvw) in case.uvw.rows_mut().into_iter().enumerate() {
            uvw *= 0.01f64.powf((index as f64 * 0.618).fract().powi(2));
        }
        case
    }

    /// These rows, in wavelengths, at one frequency.
    pub fn at(backend: Backend, geometry: ImageGeometry, uvw: &[[f64; 3]]) -> Self {
        Self {
            uvw: ndarray::arr2(uvw),
            ..Self::random(backend, geometry, uvw.len(), 1, 0.0)
        }
    }

    pub fn with_epsilon(mut self, epsilon: f64) -> Self {
        self.settings.epsilon = epsilon;
        self
    }

    pub fn coordinates(&self) -> Coordinates<'_> {
        self.rows(0..self.uvw.nrows())
    }

    pub fn rows(&self, rows: std::ops::Range<usize>) -> Coordinates<'_> {
        let each = ndarray::s![rows.clone()];
        Coordinates::new(
            self.uvw.slice(ndarray::s![rows, ..]),
            ndarray::aview1(&self.frequencies),
        )
        .with_baselines(
            self.antennas[0].slice(each),
            self.antennas[1].slice(each),
            self.times.slice(each),
        )
    }

    pub fn plan(&self) -> Plan {
        Plan::new(self.geometry, &self.settings).unwrap()
    }

    pub fn data_shape(&self) -> (usize, usize, usize) {
        (
            self.uvw.nrows(),
            self.frequencies.len(),
            self.settings.correlations.len(),
        )
    }

    pub fn random_data(&self) -> Array3<Complex32> {
        let mut rng = rng(1);
        Array3::from_shape_simple_fn(self.data_shape(), || {
            Complex32::new(rng.random_range(-1.0..1.0), rng.random_range(-1.0..1.0))
        })
    }

    pub fn empty_image(&self) -> Array3<f32> {
        Array3::zeros((
            self.settings.polarizations.len(),
            self.geometry.height,
            self.geometry.width,
        ))
    }

    pub fn corners(&self) -> [[usize; 2]; 4] {
        let (right, top) = (self.geometry.width - 1, self.geometry.height - 1);
        [[0, 0], [right, 0], [0, top], [right, top]]
    }

    fn sampled_pixels(&self) -> Vec<[usize; 2]> {
        let (mut rng, ImageGeometry { width, height, .. }) = (rng(2), self.geometry);
        (0..SAMPLED_PIXELS)
            .map(|_| [rng.random_range(0..width), rng.random_range(0..height)])
            .collect()
    }

    pub fn random_model(&self) -> Array3<f32> {
        let (mut rng, mut model) = (rng(3), self.empty_image());
        for (index, [x, y]) in self.sampled_pixels().into_iter().enumerate() {
            let plane = index % model.dim().0;
            model[[plane, y, x]] = rng.random_range(-1.0..1.0);
        }
        model
    }

    pub fn direct<'a>(&'a self, gains: Option<Gains<'a>>) -> Direct<'a> {
        Direct {
            geometry: self.geometry,
            uvw: &self.uvw,
            frequencies: &self.frequencies,
            correlations: &self.settings.correlations,
            polarizations: &self.settings.polarizations,
            gains,
        }
    }

    /// The output starts as NaN, so that a pixel that is not written shows.
    pub fn image_with(
        &self,
        plan: &mut Plan,
        visibilities: &Visibilities,
    ) -> (Array3<f32>, Report) {
        let mut image = self.empty_image() + f32::NAN;
        let report = plan
            .image(&self.coordinates(), visibilities, image.view_mut())
            .unwrap();
        (image, report)
    }

    pub fn predict_with(&self, plan: &mut Plan, model: &Array3<f32>) -> Array3<Complex32> {
        let mut data = Array3::from_elem(self.data_shape(), Complex32::from(f32::NAN));
        plan.predict(&self.coordinates(), model.view(), data.view_mut())
            .unwrap();
        data
    }

    pub fn image(&self, data: &Array3<Complex32>) -> Array3<f32> {
        self.image_with(&mut self.plan(), &Visibilities::new(data.view()))
            .0
    }

    /// The error of `image` against the direct image of `data` with these weights.
    pub fn image_error(
        &self,
        image: &Array3<f32>,
        data: &Array3<Complex32>,
        weight: &(dyn Fn(usize, usize, usize) -> f64 + Sync),
        gains: Option<Gains>,
    ) -> f64 {
        let pixels = self.sampled_pixels();
        let actual = pixels
            .iter()
            .flat_map(|&[x, y]| image.slice(ndarray::s![.., y, x]));
        let exact = self.direct(gains).image(data, weight, &pixels);
        relative_error(
            actual
                .zip(exact)
                .map(|(&actual, exact)| (f64::from(actual).into(), exact.into())),
        )
    }

    pub fn predict_error(
        &self,
        data: &Array3<Complex32>,
        model: &Array3<f32>,
        gains: Option<Gains>,
    ) -> f64 {
        relative_error(
            data.iter()
                .map(|&value| widen(value))
                .zip(self.direct(gains).predict(model)),
        )
    }

    /// Asserts that the image of `data` is within epsilon.
    #[track_caller]
    pub fn check_image(&self, data: &Array3<Complex32>) {
        self.check(
            "image",
            self.image_error(&self.image(data), data, &|_, _, _| 1.0, None),
            1.0,
        );
    }

    /// Asserts the whole accuracy promise, and that the two operators are adjoint.
    #[track_caller]
    pub fn check_promise(&self, gains: Option<Gains>) {
        let (mut plan, data, model) = (self.plan(), self.random_data(), self.random_model());
        let (image, report) = self.image_with(&mut plan, &Visibilities::new(data.view()));
        self.check(
            "image",
            self.image_error(&image, &data, &|_, _, _| 1.0, gains),
            1.0,
        );
        let predicted = self.predict_with(&mut plan, &model);
        self.check(
            "predict",
            self.predict_error(&predicted, &model, gains),
            1.0,
        );

        // ⟨data, predict(model)⟩ = ⟨image(data), model⟩. The scale is that of the sum's random walk,
        // not the product of the norms, which would hide any mistake.
        let terms: Vec<f64> = data
            .iter()
            .zip(&predicted)
            .map(|(&a, &b)| (widen(a).conj() * widen(b)).re)
            .collect();
        let hands = (report.samples[0].weight_sum / report.samples[0].used as f64).sqrt();
        let in_image: f64 = image
            .iter()
            .zip(&model)
            .map(|(&a, &b)| f64::from(a) * f64::from(b))
            .sum();
        let mismatch = terms.iter().sum::<f64>() - in_image * hands * report.samples[0].used as f64;
        let walk = terms.iter().map(|term| term * term).sum::<f64>().sqrt();
        assert!(
            mismatch.abs() < 5e-5 * walk,
            "not adjoint by {:e} for {:?}",
            mismatch / walk,
            self.geometry
        );
        self.check_lone_sources(&mut plan, gains);
    }

    /// Asserts the promise for a source in each corner, where errors are largest.
    #[track_caller]
    pub fn check_lone_sources(&self, plan: &mut Plan, gains: Option<Gains>) {
        for [x, y] in self.corners() {
            let mut lone = self.empty_image();
            lone[[0, y, x]] = 1.0;
            let exact = self.direct(gains).predict(&lone);
            let predicted = self.predict_with(plan, &lone);
            let errors = predicted
                .iter()
                .zip(&exact)
                .map(|(&actual, exact)| (widen(actual) - exact).norm());
            self.check(
                "a lone source",
                errors.max_by(f64::total_cmp).unwrap(),
                10.0,
            );
        }
    }

    #[track_caller]
    pub fn check(&self, what: &str, error: f64, epsilons: f64) {
        let (epsilon, g) = (self.settings.epsilon, &self.geometry);
        let degrees = (g.width as f64 * g.pixel_size[0]).to_degrees();
        let line = format!(
            "{what}: {:.2} of epsilon {epsilon:e}, {} pixels, {degrees:.1}°, shift {:?}",
            error / epsilon,
            g.width,
            g.shift
        );
        println!("{line}");
        assert!(error <= epsilons * epsilon, "{line}");
    }
}
