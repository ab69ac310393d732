//! A benchmark job: an observation of the workloads folder, with any of its keys overridden.

use std::path::Path;

use serde::Deserialize;
use wtile::BoxError;

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Jones {
    #[default]
    None,
    /// Stokes I from XX and YY.
    Diagonal,
    /// Four correlations.
    Full,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Job {
    pub layout: String,
    pub dec_deg: f64,
    pub hour_angle_h: f64,
    pub scans: usize,
    #[serde(default)]
    pub span_h: f64,
    pub steps: usize,
    pub step_s: f64,
    pub first_mhz: f64,
    pub channels: usize,
    pub channel_khz: f64,
    pub size: usize,
    pub pixel_arcsec: f64,
    pub aterm_s: f64,

    #[serde(default)]
    pub jones: Jones,
    /// Cells of A-term support.
    #[serde(default)]
    pub support: usize,
    /// Makes four planes rather than Stokes I.
    #[serde(default)]
    pub iquv: bool,
    pub epsilon: Option<f64>,
    pub backend: Option<String>,
    /// Scales w so that its largest is this many wavelengths.
    pub stretch_w: Option<f64>,
    /// Feeds the rows in this many calls.
    pub calls: Option<usize>,
    /// Keeps this many further calls on request when predicting.
    #[serde(default)]
    pub ahead: usize,
    /// Takes all but this many GB of the GPU with a plain allocation first.
    pub free_gb: Option<f64>,
    /// The budget on both the device and the host.
    pub budget_gb: Option<f64>,
    /// Scatters copies of the antennas until there are this many.
    pub antennas: Option<usize>,
    /// The share of the samples that is flagged.
    pub flagged: Option<f64>,
    #[serde(default)]
    pub shuffled: bool,
    /// Also times the calls with the data and the images on the GPU.
    #[serde(default)]
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    pub resident: bool,
}

impl Job {
    /// Reads `NAME[,key=value]…`.
    pub fn parse(folder: &Path, text: &str) -> Result<Self, BoxError> {
        let all: toml::Table = std::fs::read_to_string(folder.join("workloads.toml"))?.parse()?;
        let mut parts = text.split(',');
        let name = parts.next().unwrap_or_default();
        let mut keys = all
            .get(name)
            .and_then(|spec| spec.as_table())
            .ok_or(format!("no observation is called {name}"))?
            .clone();
        for part in parts {
            let (key, value) = part.split_once('=').unwrap_or((part, "true"));
            keys.insert(key.into(), value.parse().unwrap_or_else(|_| value.into()));
        }
        Ok(keys.try_into()?)
    }
}
