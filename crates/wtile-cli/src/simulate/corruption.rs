//! A primary beam and a moving ionosphere, as formulas and as the screens that correct for them.

use std::f64::consts::{LN_2, TAU};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use ndarray::Array6;
use num_complex::Complex64;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use wtile::aterm::TEC_PHASE;
use wtile_io::Direction;
use wtile_io::fits::{LinearAxis, Screen, ScreenKind, SkyGrid};
use wtile_io::layout::Antenna;

use super::Source;
use super::arrays::Site;
use crate::units;

const WAVES: usize = 6;
/// A wave's cycles across the screen. With `SCREEN_PIXELS`, the shortest spans 16 pixels.
const CYCLES_ACROSS_SCREEN: Range<f64> = 1.5..4.0;
/// A wave's cycles across the array's radius, so that far antennas see another ionosphere.
const CYCLES_ACROSS_ARRAY: f64 = 0.7;
const WAVE_PERIOD_SECONDS: Range<f64> = 1200.0..3600.0;
const SCREEN_PIXELS: usize = 64;
/// The default screen is this many times as wide as the farthest source is far from the centre,
/// which leaves room for an image around the sources and for its padding.
const SCREEN_MARGIN: f64 = 5.0;
/// A gibibyte of TEC values.
const MAX_SCREEN_VALUES: f64 = (1 << 28) as f64;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Corruption (also writes OUT-aterms.cfg and its screens)")]
pub struct CorruptionArgs {
    /// A Gaussian power beam of this full width at half maximum
    #[arg(long, value_name = "ANGLE", value_parser = units::positive_angle)]
    beam: Option<f64>,
    /// A moving ionosphere, whose phase at the first channel has this standard deviation
    #[arg(long, value_name = "RADIANS", value_parser = units::positive_number)]
    tec_phase: Option<f64>,
    /// How long the ionosphere holds still
    #[arg(long, default_value_t = 300.0, value_name = "SECONDS", value_parser = units::positive_number)]
    tec_interval: f64,
    /// Width of the screens [default: 5 times the farthest source's offset]
    #[arg(long, value_name = "ANGLE", value_parser = units::positive_angle)]
    screen_width: Option<f64>,
}

/// A scalar gain whose phase falls with frequency.
pub struct Gain {
    amplitude: f64,
    tec: f64,
}

impl Gain {
    pub fn at(&self, hz: f64) -> Complex64 {
        Complex64::from_polar(self.amplitude, TEC_PHASE * self.tec / hz)
    }
}

/// A travelling wave. Its rates are in cycles per direction cosine and per second.
struct Wave {
    on_sky: [f64; 2],
    in_time: f64,
    /// Its phase above each antenna, in cycles.
    by_antenna: Vec<f64>,
}

struct Ionosphere {
    waves: Vec<Wave>,
    /// Of each wave, in TEC units.
    amplitude: f64,
    planes: LinearAxis,
}

impl Ionosphere {
    fn tec(&self, antenna: usize, plane: usize, [l, m]: [f64; 2]) -> f64 {
        let seconds = plane as f64 * self.planes.step;
        let cycles = |wave: &Wave| {
            wave.by_antenna[antenna]
                + wave.on_sky[0] * l
                + wave.on_sky[1] * m
                + wave.in_time * seconds
        };
        self.amplitude
            * self
                .waves
                .iter()
                .map(|wave| (TAU * cycles(wave)).sin())
                .sum::<f64>()
    }
}

pub struct Corruption {
    beam: Option<f64>,
    ionosphere: Option<Ionosphere>,
    width: f64,
    antennas: usize,
    frequency: f64,
    times: Range<f64>,
}

impl Corruption {
    pub fn new(
        args: &CorruptionArgs,
        antennas: &[Antenna],
        sources: &[Source],
        times: Range<f64>,
        frequency: f64,
        seed: u64,
    ) -> Result<Self> {
        let farthest = sources
            .iter()
            .flat_map(|source| source.cosines)
            .map(f64::abs)
            .fold(0.0, f64::max);
        let width = args.screen_width.unwrap_or(SCREEN_MARGIN * farthest);
        if args.beam.or(args.tec_phase).is_some() {
            ensure!(
                width > 2.0 * farthest,
                "give a --screen-width of more than {}, to cover the sources",
                units::show_angle(2.0 * farthest)
            );
        }

        let mut ionosphere = None;
        if let Some(phase) = args.tec_phase {
            let planes = ((times.end - times.start) / args.tec_interval - 1e-6)
                .ceil()
                .max(1.0);
            ensure!(
                planes * (antennas.len() * SCREEN_PIXELS.pow(2)) as f64 <= MAX_SCREEN_VALUES,
                "a TEC screen of {planes} times would pass the limit of 1 GiB; raise --tec-interval"
            );
            ionosphere = Some(Ionosphere {
                waves: waves(antennas, width, seed),
                amplitude: phase * frequency / TEC_PHASE * (2.0 / WAVES as f64).sqrt(),
                planes: LinearAxis {
                    first: times.start + args.tec_interval / 2.0,
                    step: args.tec_interval,
                    len: planes as usize,
                },
            });
        }
        Ok(Self {
            beam: args.beam,
            ionosphere,
            width,
            antennas: antennas.len(),
            frequency,
            times,
        })
    }

    /// The voltage beam: the square root of the power beam.
    fn amplitude(&self, [l, m]: [f64; 2]) -> f64 {
        self.beam.map_or(1.0, |width| {
            (-2.0 * LN_2 * (l * l + m * m) / (width * width)).exp()
        })
    }

    pub fn gain(&self, antenna: usize, time: f64, cosines: [f64; 2]) -> Gain {
        let tec = |ionosphere: &Ionosphere| {
            ionosphere.tec(antenna, ionosphere.planes.nearest(time), cosines)
        };
        Gain {
            amplitude: self.amplitude(cosines),
            tec: self.ionosphere.as_ref().map_or(0.0, tec),
        }
    }

    /// Writes the screens and their configuration beside the set, and returns their paths.
    pub fn write_screens(&self, set: &Path, centre: Direction) -> Result<Vec<PathBuf>> {
        let grid = SkyGrid {
            width: SCREEN_PIXELS,
            height: SCREEN_PIXELS,
            pixel: [self.width / SCREEN_PIXELS as f64; 2],
            shift: [0.0; 2],
            centre,
        };
        let frequencies = LinearAxis::single(self.frequency, 1.0);
        let mut screens = Vec::new();
        if let Some(ionosphere) = &self.ionosphere {
            let shape = (
                ionosphere.planes.len,
                1,
                self.antennas,
                1,
                SCREEN_PIXELS,
                SCREEN_PIXELS,
            );
            let values = Array6::from_shape_fn(shape, |(plane, _, antenna, _, y, x)| {
                ionosphere.tec(antenna, plane, grid.cosines(x, y)) as f32
            });
            screens.push((
                "tec",
                Screen {
                    kind: ScreenKind::Tec,
                    grid,
                    frequencies,
                    times: ionosphere.planes,
                    values,
                },
            ));
        }
        if self.beam.is_some() {
            let values = Array6::from_shape_fn(
                (1, 1, 1, 4, SCREEN_PIXELS, SCREEN_PIXELS),
                |(_, _, _, part, y, x)| {
                    if part % 2 == 0 {
                        self.amplitude(grid.cosines(x, y)) as f32
                    } else {
                        0.0
                    }
                },
            );
            let times = LinearAxis::single(
                self.times.start.midpoint(self.times.end),
                self.times.end - self.times.start,
            );
            screens.push((
                "diagonal",
                Screen {
                    kind: ScreenKind::Diagonal,
                    grid,
                    frequencies,
                    times,
                    values,
                },
            ));
        }
        if screens.is_empty() {
            return Ok(Vec::new());
        }

        let stem = set.file_stem().unwrap_or_default().to_string_lossy();
        let quote = if stem.contains('"') { '\'' } else { '"' };
        let names: Vec<_> = screens.iter().map(|(name, _)| *name).collect();
        let mut config = format!("aterms = [ {} ]\n", names.join(", "));
        let mut paths = Vec::new();
        for (name, screen) in screens {
            let file = format!("{stem}-{name}.fits");
            config += &format!("{name}.images = [ {quote}{file}{quote} ]\n");
            let path = set.with_file_name(file);
            screen.write(&path)?;
            paths.push(path);
        }
        let path = set.with_file_name(format!("{stem}-aterms.cfg"));
        wtile_io::write_file(&path, config.as_bytes())?;
        paths.push(path);
        Ok(paths)
    }
}

fn waves(antennas: &[Antenna], screen_width: f64, seed: u64) -> Vec<Wave> {
    let ground = Site::of(&antennas[0]).project(antennas);
    let radius = ground
        .iter()
        .map(|[east, north, _]| east.hypot(*north))
        .fold(1.0, f64::max);
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut wave = || {
        let (sin, cos) = random.random_range(0.0..TAU).sin_cos();
        let on_sky = random.random_range(CYCLES_ACROSS_SCREEN) / screen_width;
        let start: f64 = random.random();
        let phase = |&[east, north, _]: &[f64; 3]| {
            start + CYCLES_ACROSS_ARRAY * (east * sin + north * cos) / radius
        };
        Wave {
            on_sky: [on_sky * sin, on_sky * cos],
            in_time: random.random_range(WAVE_PERIOD_SECONDS).recip(),
            by_antenna: ground.iter().map(phase).collect(),
        }
    };
    (0..WAVES).map(|_| wave()).collect()
}
