//! The rows of a job, its random data and its A-terms.

use std::f64::consts::TAU;
use std::ops::Range;
use std::path::Path;

use ndarray::{Array1, Array2, Array3, ArrayViewMut3, Axis, s};
use num_complex::Complex64;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use wtile::aterm::{ATermQuery, ATermSettings, ATerms, JonesKind};
use wtile::{BoxError, Complex32, Coordinates, ImageGeometry, LIGHT_SPEED};

use crate::job::{Job, Jones};

/// Radians per second.
const EARTH_RATE: f64 = 7.292_115e-5;

pub struct Observation {
    pub geometry: ImageGeometry,
    pub uvw: Array2<f64>,
    pub frequencies: Array1<f64>,
    pub antennas: [Array1<i32>; 2],
    pub times: Array1<f64>,
    pub ripples: Option<Ripples>,
    pub aterms: Option<ATermSettings>,
}

fn read_antennas(folder: &Path, job: &Job) -> Result<Vec<[f64; 3]>, BoxError> {
    let mut reader =
        csv::Reader::from_path(folder.join("layouts").join(format!("{}.csv", job.layout)))?;
    let rows = reader
        .deserialize()
        .map(|row| row.map(|(_, x, y, z): (String, f64, f64, f64)| [x, y, z]));
    let mut antennas = rows.collect::<Result<Vec<_>, _>>()?;
    let (real, mut rng) = (antennas.len(), SmallRng::seed_from_u64(0));
    while antennas.len() < job.antennas.unwrap_or(0) {
        // Between two real antennas, so that the array keeps its size and its ground.
        let (a, b, share) = (
            antennas[antennas.len() % real],
            antennas[rng.random_range(0..real)],
            rng.random_range(0.05..0.4),
        );
        antennas.push([0, 1, 2].map(|axis| a[axis] + share * (b[axis] - a[axis])));
    }
    Ok(antennas)
}

impl Observation {
    pub fn new(folder: &Path, job: &Job) -> Result<Self, BoxError> {
        let positions = read_antennas(folder, job)?;
        let centred = |index: usize, count: usize| index as f64 - (count - 1) as f64 / 2.0;
        let scan_s = job.span_h * 3600.0 / job.scans as f64;
        let seconds: Vec<f64> = (0..job.scans * job.steps)
            .map(|i| {
                centred(i / job.steps, job.scans) * scan_s
                    + centred(i % job.steps, job.steps) * job.step_s
            })
            .collect();
        let start = (15.0 * job.hour_angle_h).to_radians() - positions[0][1].atan2(positions[0][0]);
        let angles: Vec<_> = seconds
            .iter()
            .map(|second| (start + EARTH_RATE * second).sin_cos())
            .collect();
        let (sin_dec, cos_dec) = job.dec_deg.to_radians().sin_cos();
        let project = |[p, q]: [usize; 2], (sin, cos): (f64, f64)| {
            let [x, y, z] = [0, 1, 2].map(|axis| positions[q][axis] - positions[p][axis]);
            let towards = cos * x - sin * y;
            [
                sin * x + cos * y,
                cos_dec * z - sin_dec * towards,
                sin_dec * z + cos_dec * towards,
            ]
        };

        let frequencies = Array1::from_shape_fn(job.channels, |c| {
            job.first_mhz * 1e6 + c as f64 * job.channel_khz * 1e3
        });
        let (pixel, per_metre) = (
            (job.pixel_arcsec / 3600.0).to_radians(),
            frequencies[job.channels - 1] / LIGHT_SPEED,
        );
        // Baselines that leave 90% of the uv grid are dropped, so that every peer grids the same samples.
        let inside = |pair: &[usize; 2]| {
            angles.iter().all(|&angle| {
                project(*pair, angle)[..2]
                    .iter()
                    .all(|metres| metres.abs() * per_metre < 0.45 / pixel)
            })
        };
        let pairs =
            (0..positions.len()).flat_map(|p| (p + 1..positions.len()).map(move |q| [p, q]));
        let baselines: Vec<[usize; 2]> = pairs.filter(inside).collect();
        let mut rows: Vec<_> = ndarray::indices((seconds.len(), baselines.len()))
            .into_iter()
            .collect();
        if job.shuffled {
            rows.shuffle(&mut SmallRng::seed_from_u64(1));
        }
        let uvw: Vec<[f64; 3]> = rows
            .iter()
            .map(|&(time, pair)| project(baselines[pair], angles[time]))
            .collect();
        let mut uvw = Array2::from(uvw);
        if let Some(wavelengths) = job.stretch_w {
            let largest = uvw.column(2).fold(0.0, |largest, w| w.abs().max(largest));
            uvw.column_mut(2)
                .mapv_inplace(|w| w * wavelengths / (largest * per_metre));
        }

        let geometry = ImageGeometry::new(job.size, job.size, pixel);
        let ripples = Ripples::new(job, &geometry);
        let slots = seconds.chunks((job.aterm_s / job.step_s).round() as usize);
        let slot_times: Vec<f64> = slots.map(|slot| slot[slot.len() / 2]).collect();
        let slot_of = |time: usize| slot_times[time / (job.aterm_s / job.step_s).round() as usize];
        Ok(Self {
            antennas: [0, 1].map(|end| {
                rows.iter()
                    .map(|&(_, pair)| baselines[pair][end] as i32)
                    .collect()
            }),
            times: rows.iter().map(|&(time, _)| slot_of(time)).collect(),
            aterms: ripples.map(|ripples| ATermSettings {
                support: Some(job.support),
                ..ATermSettings::new(
                    ripples,
                    positions.len(),
                    slot_times.clone(),
                    vec![frequencies[0]],
                )
            }),
            geometry,
            uvw,
            frequencies,
            ripples,
        })
    }

    pub fn coordinates(&self, rows: Range<usize>) -> Coordinates<'_> {
        let each = s![rows.clone()];
        Coordinates::new(self.uvw.slice(s![rows, ..]), self.frequencies.view()).with_baselines(
            self.antennas[0].slice(each),
            self.antennas[1].slice(each),
            self.times.slice(each),
        )
    }

    /// An array of the data's shape, with every page touched.
    pub fn random<T: Clone + Default + Send + Sync>(
        &self,
        correlations: usize,
        draw: impl Fn(&mut SmallRng) -> T + Sync,
    ) -> Array3<T> {
        let shape = (self.uvw.nrows(), self.frequencies.len(), correlations);
        let mut values = Vec::new();
        let each = (0..shape.0 * shape.1 * shape.2).into_par_iter();
        each.map_init(
            || SmallRng::seed_from_u64(rand::random()),
            |rng, _| draw(rng),
        )
        .collect_into_vec(&mut values);
        Array3::from_shape_vec(shape, values).expect("one value for each place")
    }
}

/// A-terms whose every element is a constant plus a plane wave that differs by antenna and time.
#[derive(Clone, Copy)]
pub struct Ripples {
    kind: JonesKind,
    /// The fastest wave, in turns for each radian.
    fastest: f64,
}

impl Ripples {
    fn new(job: &Job, geometry: &ImageGeometry) -> Option<Self> {
        let kind = match job.jones {
            Jones::None => return None,
            Jones::Diagonal => JonesKind::Diagonal,
            Jones::Full => JonesKind::Full,
        };
        // The product of two terms spans four times the fastest wave, on a field padded by 1.5.
        let field = 1.5 * geometry.width as f64 * geometry.pixel_size[0];
        Some(Self {
            kind,
            fastest: job.support as f64 / 4.0 / field,
        })
    }

    /// The constant, the wave's amplitude, and its turns for each radian of l and m.
    fn wave(&self, antenna: usize, time: f64, entry: usize) -> (f64, Complex64, [f64; 2]) {
        let mut rng = SmallRng::seed_from_u64(time.to_bits() ^ (4 * antenna + entry) as u64);
        let rates = [(); 2].map(|()| self.fastest * rng.random_range(-1.0..1.0));
        (
            [1.0, 0.1, -0.1, 0.9][entry],
            Complex64::from_polar(0.2, rng.random_range(0.0..TAU)),
            rates,
        )
    }

    /// The matrix, row by row.
    pub fn matrix(&self, antenna: usize, time: f64, l: f64, m: f64) -> [Complex64; 4] {
        [0, 1, 2, 3].map(|entry| {
            let (constant, amplitude, rates) = self.wave(antenna, time, entry);
            let present = self.kind.element(entry / 2, entry % 2).is_some();
            (constant + amplitude * Complex64::cis(TAU * (rates[0] * l + rates[1] * m)))
                * f64::from(present)
        })
    }
}

impl ATerms for Ripples {
    fn kind(&self) -> JonesKind {
        self.kind
    }

    fn evaluate(
        &self,
        query: &ATermQuery,
        mut values: ArrayViewMut3<Complex32>,
    ) -> Result<(), BoxError> {
        let narrow = |z: Complex64| Complex32::new(z.re as f32, z.im as f32);
        for entry in 0..4 {
            let Some(element) = self.kind.element(entry / 2, entry % 2) else {
                continue;
            };
            let (constant, amplitude, rates) = self.wave(query.antenna, query.time, entry);
            let along_m: Vec<_> = query
                .m
                .iter()
                .map(|m| narrow(Complex64::cis(TAU * rates[1] * m)))
                .collect();
            let mut plane = values.index_axis_mut(Axis(0), element);
            for (mut column, l) in plane.columns_mut().into_iter().zip(query.l) {
                let along_l = narrow(amplitude * Complex64::cis(TAU * rates[0] * l));
                column
                    .iter_mut()
                    .zip(&along_m)
                    .for_each(|(value, along_m)| *value = constant as f32 + along_l * along_m);
            }
        }
        Ok(())
    }
}
