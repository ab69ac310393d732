//! The options of `wtile image`, and what can be checked of them before any set is read.

use std::num::NonZeroUsize;

use anyhow::{Result, bail, ensure};
use clap::ArgAction;
use wtile::weighting::{Scheme, Weighting};
use wtile_io::Direction;

use crate::gridder::GridderArgs;
use crate::polarization::Polarizations;
use crate::selection::{Observation, SelectionArgs};
use crate::units;

#[derive(Debug, clap::Parser)]
pub struct Args {
    /// The start of every file name, as in NAME-dirty.fits
    #[arg(long, default_value = "wtile")]
    pub name: String,
    /// Width and height in pixels [default: enough for the primary beam]
    #[arg(long, num_args = 2, value_names = ["NX", "NY"], action = ArgAction::Set)]
    size: Option<Vec<usize>>,
    /// The size of a pixel, such as 4asec [default: a quarter of the finest fringe]
    #[arg(long, value_name = "ANGLE", value_parser = units::positive_angle)]
    pub scale: Option<f64>,
    /// Centre the image here, in the tangent plane of the phase centre
    #[arg(long, num_args = 2, value_names = ["RA", "DEC"], action = ArgAction::Set, allow_hyphen_values = true)]
    shift: Option<Vec<String>>,
    /// Any of I, Q, U and V, or one of xx, yy, rr and ll [default: I, or a hand if there is no I]
    #[arg(long, value_name = "LIST")]
    pub pol: Option<Polarizations>,
    /// Divide the channels into this many images, and also write their mean
    #[arg(long, default_value = "1", value_name = "COUNT")]
    pub channels_out: NonZeroUsize,
    /// Also write the point spread function, and put its fitted beam in the headers
    #[arg(long)]
    pub make_psf: bool,
    /// Also write the dirty image as a PNG
    #[arg(long)]
    pub preview: bool,
    /// The column to image [default: CORRECTED_DATA if the first set has it, else DATA]
    #[arg(long, value_name = "COLUMN")]
    data_column: Option<String>,
    #[command(flatten)]
    pub weighting: WeightingArgs,
    #[command(flatten)]
    pub selection: SelectionArgs,
    #[command(flatten)]
    pub gridder: GridderArgs,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Weighting")]
pub struct WeightingArgs {
    /// natural, uniform, or briggs with a robustness such as -0.5
    #[arg(long, default_value = "uniform", value_name = "SCHEME")]
    weight: String,
    /// Make the cells of the weight grid this many times as wide
    #[arg(long, default_value_t = Weighting::default().super_weight, value_name = "FACTOR")]
    super_weight: f64,
    /// Weight all output channels on one grid
    #[arg(long)]
    pub mf_weighting: bool,
    /// Cap a cell's weight at this many times its neighbours' mean; 0 for no cap
    #[arg(long, default_value_t = Weighting::default().rank_filter, value_name = "LEVEL")]
    weighting_rank_filter: f64,
    /// Taper to a Gaussian beam of this width, in arcseconds if it has no unit
    #[arg(long, value_name = "ANGLE", value_parser = units::beam_size)]
    taper_gaussian: Option<f64>,
    /// Leave out shorter baselines
    #[arg(long, value_name = "WAVELENGTHS")]
    minuv_l: Option<f64>,
    /// Leave out longer baselines
    #[arg(long, value_name = "WAVELENGTHS")]
    maxuv_l: Option<f64>,
}

/// Makes one word of `briggs R` after `--weight`. An option of one or two values would swallow the
/// set in `--weight natural SET.ms`.
pub fn join_robustness(mut words: Vec<std::ffi::OsString>) -> Vec<std::ffi::OsString> {
    let is_briggs = |at: usize| {
        words[at].eq_ignore_ascii_case("--weight=briggs")
            || (words[at - 1] == "--weight" && words[at].eq_ignore_ascii_case("briggs"))
    };
    let is_number = |at: usize| {
        words[at]
            .to_str()
            .is_some_and(|word| word.parse::<f64>().is_ok())
    };
    if let Some(at) = (2..words.len()).find(|&at| is_briggs(at - 1) && is_number(at)) {
        let robustness = words.remove(at);
        words[at - 1].extend([" ".into(), robustness]);
    }
    words
}

impl WeightingArgs {
    pub fn settings(&self) -> Result<Weighting> {
        let weight = self.weight.to_lowercase();
        let scheme = match (
            weight.as_str(),
            weight.strip_prefix("briggs ").map(str::parse),
        ) {
            ("natural", _) => Scheme::Natural,
            ("uniform", _) => Scheme::Uniform,
            (_, Some(Ok(robustness))) => Scheme::Briggs(robustness),
            _ => bail!(
                "--weight {}: expected natural, uniform, or briggs and a number",
                self.weight
            ),
        };
        let plain = Weighting::default();
        Ok(Weighting {
            scheme,
            super_weight: self.super_weight,
            rank_filter: self.weighting_rank_filter,
            taper_gaussian: self.taper_gaussian.unwrap_or(plain.taper_gaussian),
            min_uv: self.minuv_l.unwrap_or(plain.min_uv),
            max_uv: self.maxuv_l.unwrap_or(plain.max_uv),
        })
    }
}

impl Args {
    pub fn size(&self) -> Option<[usize; 2]> {
        self.size.as_deref()?.try_into().ok()
    }

    /// The number of polarisations.
    pub fn planes(&self) -> usize {
        self.pol.as_ref().map_or(1, |list| list.0.len())
    }

    /// The (l, m) of the image's centre.
    pub fn shift(&self, observation: &Observation) -> Result<[f64; 2]> {
        let Some([ra, dec]) = self.shift.as_deref() else {
            return Ok(observation.sets[0].shift());
        };
        let phase_centre = observation.centre;
        let parsed = units::right_ascension(ra).and_then(|ra| {
            Ok(Direction {
                ra,
                dec: units::declination(dec)?,
            })
        });
        let centre = parsed.map_err(|problem| anyhow::anyhow!("--shift: {problem}"))?;
        let [l, m, n] = phase_centre.cosines_of(centre);
        ensure!(
            n > 0.0,
            "--shift {centre} lies more than 90° from the phase centre, {phase_centre}"
        );
        Ok([l, m])
    }

    pub fn data_column(&self, observation: &Observation) -> Result<&str> {
        let default = ["CORRECTED_DATA"]
            .into_iter()
            .find(|column| observation.sets[0].set.has_column(column));
        let column = self.data_column.as_deref().or(default).unwrap_or("DATA");
        for set in observation.sets.iter().map(|selected| &selected.set) {
            ensure!(
                set.has_data_column(column),
                "{} has no column {column} of visibilities; --data-column may be one of: {}",
                set.path.display(),
                set.data_columns.join(", ")
            );
        }
        Ok(column)
    }
}
