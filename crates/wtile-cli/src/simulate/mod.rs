//! `wtile simulate`: a Measurement Set of point sources, by a direct transform.

mod arrays;
mod corruption;
mod sources;

use std::f64::consts::TAU;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use num_complex::{Complex32, Complex64};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rand_distr::StandardNormal;
use rayon::prelude::*;
use wtile::LIGHT_SPEED;
use wtile_io::Direction;
use wtile_io::layout::{Antenna, read_layout};
use wtile_io::measurement_set::{NewRows, NewSet, Row, SetWriter, Window};

use crate::progress;
use crate::stream::block_rows;
use crate::units;
use arrays::{Array, Site};
use corruption::{Corruption, CorruptionArgs};
pub use sources::Source;

/// Radians each second.
const EARTH_RATE: f64 = 7.292_115e-5;
/// Noon on 1 January 2000 in MJD seconds, and the sidereal angle of Greenwich then. Observations
/// fall on that day, so that J2000 coordinates need no precession.
const EPOCH: f64 = 51_544.5 * crate::units::DAY;
const EPOCH_SIDEREAL_DEGREES: f64 = 280.460_618_37;
/// A quick refusal of slips of the keyboard: such a set would take 50 terabytes.
const MAX_SAMPLES: f64 = 1e12;

#[derive(Debug, clap::Parser)]
pub struct Args {
    /// The set to create
    #[arg(value_name = "OUT.ms")]
    out: PathBuf,
    /// A built-in array
    #[arg(long, default_value = "arms", ignore_case = true)]
    array: Array,
    /// An array from a file with the columns name, x, y, z in geocentric metres
    #[arg(long, value_name = "FILE.csv", conflicts_with = "array")]
    layout: Option<PathBuf>,
    /// Right ascension of the phase centre
    #[arg(long, default_value = "00h00m00s", value_parser = units::right_ascension, allow_hyphen_values = true)]
    ra: f64,
    /// Declination of the phase centre [default: the array's latitude]
    #[arg(long, value_parser = units::declination, allow_hyphen_values = true)]
    dec: Option<f64>,
    /// Hour angle at the middle of the observation
    #[arg(
        long,
        default_value_t = 0.0,
        value_name = "HOURS",
        allow_negative_numbers = true
    )]
    hour_angle: f64,
    /// Number of time steps
    #[arg(long, default_value_t = 120, value_parser = clap::value_parser!(u32).range(1..))]
    steps: u32,
    /// Length of a time step
    #[arg(long, default_value_t = 60.0, value_name = "SECONDS", value_parser = units::positive_number)]
    step_seconds: f64,
    /// Number of channels
    #[arg(long, default_value_t = 16, value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    channels: u32,
    /// Centre of the first channel
    #[arg(long, default_value = "1400MHz", value_parser = units::frequency)]
    frequency: f64,
    /// Width of a channel
    #[arg(long, default_value = "1MHz", value_parser = units::frequency)]
    channel_width: f64,
    /// The receptors
    #[arg(long, default_value = "linear", ignore_case = true)]
    feeds: Feeds,
    /// A point source: offsets east and north, then I and optionally Q, U and V in Jy, such as
    /// 90asec,-2amin,1.5. Repeat for more [default: 1 Jy at the phase centre]
    #[arg(
        long = "source",
        value_name = "L,M,I[,Q,U,V]",
        allow_hyphen_values = true
    )]
    sources: Vec<Source>,
    /// Standard deviation of the noise in each real and imaginary part
    #[arg(long, value_name = "JY", value_parser = units::positive_number)]
    noise: Option<f64>,
    /// Seed of the noise and the ionosphere
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    corruption: CorruptionArgs,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Feeds {
    /// XX, XY, YX, YY
    Linear,
    /// RR, RL, LR, LL
    Circular,
}

/// Checked settings.
struct Simulation<'a> {
    args: &'a Args,
    antennas: Vec<Antenna>,
    sources: Vec<Source>,
    centre: Direction,
    window: Window,
    /// When the phase centre has the asked hour angle, in MJD seconds.
    middle_time: f64,
}

pub fn run(args: &Args) -> Result<String> {
    let simulation = Simulation::new(args)?;
    let Simulation {
        antennas,
        sources,
        centre,
        window,
        ..
    } = &simulation;
    let baselines = antennas.len() * (antennas.len() - 1) / 2;
    let rows = baselines as u64 * u64::from(args.steps);
    let samples = rows as f64 * f64::from(args.channels);
    ensure!(
        samples <= MAX_SAMPLES,
        "that set would hold {samples:.1e} samples, and the limit is {MAX_SAMPLES:.0e}"
    );
    let half_step = args.step_seconds / 2.0;
    let times = simulation.time(0) - half_step..simulation.time(args.steps - 1) + half_step;
    let corruption = Corruption::new(
        &args.corruption,
        antennas,
        sources,
        times.clone(),
        args.frequency,
        args.seed,
    )?;

    let set = NewSet {
        telescope: "wtile",
        antennas,
        fields: &[("simulation", *centre)],
        windows: std::slice::from_ref(window),
        times,
        step: args.step_seconds,
        runs: &[(rows as usize, 0)],
    };
    let writer = SetWriter::create(&args.out, &set)?;
    let bar = progress::bar("simulating", samples as u64);
    (0..args.steps).into_par_iter().try_for_each(|step| {
        simulation.write_step(step, &corruption, &writer)?;
        bar.inc(samples as u64 / u64::from(args.steps));
        anyhow::Ok(())
    })?;
    let screens = corruption.write_screens(&args.out, *centre)?;
    writer.finish()?;

    let mut text = format!(
        "wrote {}: {} antennas, {} time steps, {} channels, {samples} samples\n",
        args.out.display(),
        antennas.len(),
        args.steps,
        args.channels
    );
    text.extend(
        screens
            .iter()
            .map(|path| format!("wrote {}\n", path.display())),
    );
    Ok(text)
}

impl<'a> Simulation<'a> {
    fn new(args: &'a Args) -> Result<Self> {
        let antennas = match &args.layout {
            Some(path) => read_layout(path)?,
            None => args.array.antennas(),
        };
        ensure!(
            antennas.len() >= 2,
            "an array needs two antennas, and the layout has {}",
            antennas.len()
        );
        ensure!(
            args.hour_angle.abs() <= 24.0,
            "--hour-angle must be between -24 and 24 hours"
        );
        let site = Site::of(&antennas[0]);
        let sidereal_angle = args.ra + (15.0 * args.hour_angle).to_radians() - site.longitude;
        let turn = (sidereal_angle - EPOCH_SIDEREAL_DEGREES.to_radians()).rem_euclid(TAU);
        let channels = (0..args.channels).map(f64::from);
        Ok(Self {
            args,
            antennas,
            sources: if args.sources.is_empty() {
                vec![Source::UNIT]
            } else {
                args.sources.clone()
            },
            centre: Direction {
                ra: args.ra,
                dec: args.dec.unwrap_or(site.latitude),
            },
            window: Window {
                spectral_window: 0,
                frequencies: channels
                    .map(|channel| args.frequency + channel * args.channel_width)
                    .collect(),
                widths: vec![args.channel_width; args.channels as usize],
                correlations: match args.feeds {
                    Feeds::Linear => vec![9, 10, 11, 12],
                    Feeds::Circular => vec![5, 6, 7, 8],
                },
            },
            middle_time: EPOCH + turn / EARTH_RATE,
        })
    }

    fn time(&self, step: u32) -> f64 {
        self.middle_time
            + (f64::from(step) - f64::from(self.args.steps - 1) / 2.0) * self.args.step_seconds
    }

    fn write_step(&self, step: u32, corruption: &Corruption, writer: &SetWriter) -> Result<()> {
        let time = self.time(step);
        let sidereal_angle = EPOCH_SIDEREAL_DEGREES.to_radians() + EARTH_RATE * (time - EPOCH);
        let below_centre = Site {
            longitude: self.centre.ra - sidereal_angle,
            latitude: self.centre.dec,
        };
        let uvw = below_centre.project(&self.antennas);
        let signals: Vec<_> = (uvw.par_iter().enumerate())
            .map(|(antenna, &uvw)| {
                self.signals(uvw, |source| corruption.gain(antenna, time, source.cosines))
            })
            .collect();

        let count = self.antennas.len();
        let pairs = (0..count).flat_map(|p| (p + 1..count).map(move |q| [p, q]));
        let first_row = u64::from(step) * (count * (count - 1) / 2) as u64;
        let row = |([p, q], number): ([usize; 2], u64)| Row {
            number,
            field: 0,
            window: 0,
            antennas: [p as u32, q as u32],
            time,
            uvw: [0, 1, 2].map(|axis| uvw[q][axis] - uvw[p][axis]),
        };
        let rows: Vec<_> = pairs.zip(first_row..).map(row).collect();

        let channels = self.window.frequencies.len();
        let brightness: Vec<_> = self
            .sources
            .iter()
            .map(|source| source.brightness(self.args.feeds))
            .collect();
        let weight = self.args.noise.map_or(1.0, |noise| noise.powi(-2) as f32);
        rows.par_chunks(block_rows(channels)).try_for_each(|rows| {
            let mut data = vec![[Complex32::ZERO; 4]; rows.len() * channels];
            for (cell, row) in data.chunks_mut(channels).zip(rows) {
                self.correlate(row, &signals, &brightness, cell);
            }
            let data = data.as_flattened();
            Ok(writer.write(NewRows {
                rows,
                data,
                weights: &vec![weight; data.len()],
                flags: &vec![false; data.len()],
            })?)
        })
    }

    /// What one antenna receives of each source, as [channel, source]. The product of p's and the
    /// conjugate of q's is the measurement equation's phasor, since a baseline is q's uvw minus p's.
    fn signals(
        &self,
        [u, v, w]: [f64; 3],
        gain: impl Fn(&Source) -> corruption::Gain,
    ) -> Vec<Complex64> {
        let path = |source: &Source| {
            let [l, m] = source.cosines;
            (
                u * l + v * m + w * ((1.0 - l * l - m * m).sqrt() - 1.0),
                gain(source),
            )
        };
        let paths: Vec<_> = self.sources.iter().map(path).collect();
        let at = |&hz: &f64| {
            paths.iter().map(move |(metres, gain)| {
                gain.at(hz) * Complex64::cis(-TAU * metres * hz / LIGHT_SPEED)
            })
        };
        self.window.frequencies.iter().flat_map(at).collect()
    }

    fn correlate(
        &self,
        row: &Row,
        signals: &[Vec<Complex64>],
        brightness: &[[Complex64; 4]],
        cell: &mut [[Complex32; 4]],
    ) {
        // Seeded by the row, so that the set does not depend on the number of threads.
        let mut random =
            Xoshiro256PlusPlus::seed_from_u64(self.args.seed.rotate_left(40) ^ row.number);
        let [p, q] = row
            .antennas
            .map(|antenna| signals[antenna as usize].chunks(brightness.len()));
        for (sample, (p, q)) in cell.iter_mut().zip(p.zip(q)) {
            let mut sums = [Complex64::ZERO; 4];
            for ((p, q), brightness) in p.iter().zip(q).zip(brightness) {
                let phasor = p * q.conj();
                sums.iter_mut()
                    .zip(brightness)
                    .for_each(|(sum, flux)| *sum += flux * phasor);
            }
            let mut noise = || {
                self.args
                    .noise
                    .map_or(0.0, |noise| noise * random.sample::<f64, _>(StandardNormal))
            };
            *sample = sums
                .map(|sum| Complex32::new((sum.re + noise()) as f32, (sum.im + noise()) as f32));
        }
    }
}
