//! Images a field through a beam and an ionosphere of its own making, and corrects for them.
//!
//! Given a file name, it draws the field without and with the correction as a PNG picture.

mod observation;

use std::f64::consts::{LN_2, TAU};
use std::fs::File;

use observation::{ANTENNAS, Observation, STEP_SECONDS, STEPS, Source, geometry};
use wtile::aterm::{
    ATermQuery, ATermSettings, ATerms, AverageBeam, Blanking, JonesKind, TEC_PHASE,
};
use wtile::ndarray::{Array3, ArrayViewMut3};
use wtile::{BoxError, Complex32, Settings, Visibilities};

/// A Gaussian beam, under a wave that travels through the ionosphere.
fn gain(antenna: usize, time: f64, hz: f64, l: f64, m: f64) -> Complex32 {
    let fwhm = 0.055 * 150e6 / hz;
    let amplitude = (-2.0 * LN_2 * (l * l + m * m) / (fwhm * fwhm)).exp();
    let wave = (TAU * (9.0 * l + 5.0 * m + time / 2500.0)).sin();
    // The wave's slope across the array: that is what moves a source.
    let east = (antenna as f64).powf(1.1) * (2.4 * antenna as f64).cos();
    let tec = 2e-3 * east * wave;
    Complex32::from_polar(amplitude as f32, (TEC_PHASE * tec / hz) as f32)
}

struct BeamAndWave;

impl ATerms for BeamAndWave {
    fn kind(&self) -> JonesKind {
        JonesKind::Scalar
    }

    fn evaluate(
        &self,
        at: &ATermQuery,
        mut values: ArrayViewMut3<Complex32>,
    ) -> Result<(), BoxError> {
        for ((_element, y, x), value) in values.indexed_iter_mut() {
            *value = gain(at.antenna, at.time, at.frequency, at.l[x], at.m[y]);
        }
        Ok(())
    }
}

fn main() -> Result<(), BoxError> {
    let places = [48, 88, 128, 168, 208];
    let sky: Vec<Source> = places
        .iter()
        .flat_map(|&y| places.map(|x| (x, y, 1.0)))
        .collect();
    let observation = Observation::new(0..STEPS);
    let data = observation.observe(&sky, gain);
    let (coordinates, visibilities) = (observation.coordinates(), Visibilities::new(data.view()));
    let (plain, _) = wtile::image(
        geometry(),
        &Settings::default(),
        &coordinates,
        &visibilities,
    )?;

    let times = (0..STEPS).map(|step| step as f64 * STEP_SECONDS).collect();
    let frequencies = observation.frequencies.to_vec();
    let settings = Settings {
        aterms: Some(ATermSettings::new(
            BeamAndWave,
            ANTENNAS,
            times,
            frequencies,
        )),
        ..Settings::default()
    };
    let (mut corrected, _) = wtile::image(geometry(), &settings, &coordinates, &visibilities)?;
    let mut beam = AverageBeam::new(geometry(), &settings)?;
    beam.add(&coordinates, &visibilities)?;
    let blanking = Blanking {
        limit: 0.2,
        ..Blanking::default()
    };
    beam.correct(corrected.view_mut(), blanking)?;

    for &(x, y, flux) in &sky[10..15] {
        let (before, after) = (plain[[0, y, x]], corrected[[0, y, x]]);
        println!("{flux} Jy at ({x}, {y}): {before:.2} without A-terms, {after:.2} with");
    }
    match std::env::args_os().nth(1) {
        Some(path) => draw([plain, corrected], File::create(path)?),
        None => Ok(()),
    }
}

/// Draws the images side by side, north up, from white at 0 Jy to black at 1 Jy.
fn draw(images: [Array3<f32>; 2], file: File) -> Result<(), BoxError> {
    const GAP: usize = 4;
    let (_, height, width) = images[0].dim();
    // Coarse levels make the file small.
    let grey = |flux: f32| 17 * (15.0 * (1.0 - flux).clamp(0.0, 1.0).powi(2)).round() as u8;
    let mut pixels = Vec::new();
    for y in (0..height).rev() {
        let [left, right] = images
            .each_ref()
            .map(|image| (0..width).map(move |x| grey(image[[0, y, x]])));
        pixels.extend(left.chain([128; GAP]).chain(right));
    }
    let encoder = png::Encoder::new(file, (2 * width + GAP) as u32, height as u32);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&pixels)?;
    Ok(writer.finish()?)
}
