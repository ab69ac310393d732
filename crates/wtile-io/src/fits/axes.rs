//! The linear part of a header's coordinates: from pixels to the values on each axis.

use super::LinearAxis;
use super::keywords::{Keywords, indices};
use crate::Result;

const DAY_SECONDS: f64 = 86_400.0;
/// The stems of the keys that describe distortions: those of the draft standard, SIP, Hubble's
/// detectors, IRAF and the Digitized Sky Survey.
const DISTORTIONS: [&str; 8] = [
    "CPDIS", "CQDIS", "A_ORDER", "B_ORDER", "D2IM", "WAT1_002", "WAT2_002", "AMDX",
];

/// Names of units in lower case, each with its size. The first is the default.
pub(super) type Units = [(&'static str, f64)];

const TIME_UNITS: &Units = &[
    ("s", 1.0),
    ("sec", 1.0),
    ("min", 60.0),
    ("h", 3600.0),
    ("d", DAY_SECONDS),
];

/// One axis of a file.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Axis {
    /// As in the keys, from 1.
    pub number: usize,
    /// CTYPE in upper case.
    pub name: String,
    pub len: usize,
    /// The planes from one of its pixels to the next.
    pub stride: usize,
}

/// The size of the unit that a key names.
fn unit_size(keywords: &Keywords, key: &str, units: &Units) -> Result<Option<f64>> {
    let name = keywords.name(key)?.to_lowercase().replace(' ', "");
    match units.iter().find(|(unit, _)| *unit == name) {
        None if !name.is_empty() => {
            let known = Vec::from_iter(units.iter().map(|(unit, _)| *unit)).join(", ");
            Err(keywords.refusal(key, format!("expected one of {known}")))
        }
        found => Ok(found.map(|(_, size)| *size)),
    }
}

impl Axis {
    pub fn key(&self, stem: &str) -> String {
        format!("{stem}{}", self.number)
    }

    /// What it measures: RA in RA---SIN.
    pub fn kind(&self) -> &str {
        self.name.split('-').next().unwrap_or_default()
    }

    /// How it is sampled: SIN in RA---SIN.
    pub fn algorithm(&self) -> &str {
        self.name[self.kind().len()..].trim_start_matches('-')
    }

    pub fn unit(&self, keywords: &Keywords, units: &Units) -> Result<f64> {
        Ok(unit_size(keywords, &self.key("CUNIT"), units)?.unwrap_or(units[0].1))
    }

    /// Its values with the standard's defaults, for a unit of this size.
    pub fn values(&self, keywords: &Keywords, unit: f64) -> Result<LinearAxis> {
        let key = |stem| keywords.number(&self.key(stem));
        let diagonal = |stem| format!("{stem}{0}_{0}", self.number);
        let factor = keywords.number(&diagonal("PC"))?.unwrap_or(1.0);
        let step =
            (keywords.number(&diagonal("CD"))?).unwrap_or(key("CDELT")?.unwrap_or(1.0) * factor);
        if step == 0.0 && self.len > 1 {
            return Err(keywords.refusal(&self.key("CDELT"), "the axis has a step of zero"));
        }
        let first = key("CRVAL")?.unwrap_or(0.0) + (1.0 - key("CRPIX")?.unwrap_or(0.0)) * step;
        Ok(LinearAxis {
            first: first * unit,
            step: step * unit,
            len: self.len,
        })
    }

    /// Its values in MJD seconds of UTC.
    pub fn times(&self, keywords: &Keywords) -> Result<LinearAxis> {
        if !["", "UTC"].contains(&&keywords.name("TIMESYS")?[..]) {
            return Err(keywords.refusal("TIMESYS", "times must be in UTC"));
        }
        let instead = "give the origin of the times in MJDREF";
        keywords.expect("TIMEOFFS", 0.0, instead)?;
        let split = [keywords.number("MJDREFI")?, keywords.number("MJDREFF")?];
        let origin = (split
            .into_iter()
            .flatten()
            .reduce(|whole, part| whole + part))
        .or(keywords.number("MJDREF")?);
        let mut others = ["JDREF", "JDREFI", "DATEREF"].into_iter();
        if let (None, Some(key)) = (origin, others.find(|key| keywords.has(key))) {
            return Err(keywords.refusal(key, instead));
        }
        let unit = unit_size(keywords, &self.key("CUNIT"), TIME_UNITS)?;
        let unit = unit.or(unit_size(keywords, "TIMEUNIT", TIME_UNITS)?);
        let mut times = self.values(keywords, unit.unwrap_or(1.0))?;
        times.first += origin.unwrap_or(0.0) * DAY_SECONDS;
        Ok(times)
    }
}

/// Refuses distortions, and whatever mixes two axes other than the sky's.
pub(super) fn check_separable(keywords: &Keywords, sky: [usize; 2]) -> Result<()> {
    for key in keywords.keys() {
        if DISTORTIONS.iter().any(|stem| key.starts_with(stem)) {
            return Err(keywords.refusal(key, "distortions are not supported"));
        }
        let mixes = match indices(key, "PC").or(indices(key, "CD")) {
            Some([i, j]) => i != j && !(sky.contains(&i) && sky.contains(&j)),
            None => (key.strip_prefix("CROTA").and_then(|axis| axis.parse().ok()))
                .is_some_and(|axis| !sky.contains(&axis)),
        };
        if mixes {
            keywords.expect(key, 0.0, "only the two axes of the sky may be mixed")?;
        }
    }
    Ok(())
}

/// The matrix from pixels to the plane of projection, with a row for each axis of the sky, in
/// the axes' own units. Of CD, PC and CROTA, all that are given must agree.
pub(super) fn sky_matrix(keywords: &Keywords, axes: [&Axis; 2]) -> Result<[[f64; 2]; 2]> {
    let [ra, dec] = axes;
    let element = |stem, i: usize, j: usize| format!("{stem}{}_{}", axes[i].number, axes[j].number);
    let first_key = |stem| {
        let keys = [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(i, j)| element(stem, i, j));
        keys.into_iter().find(|key| keywords.has(key))
    };
    let matrix = |stem, diagonal: f64, scales: [f64; 2]| -> Result<_> {
        let at = |i: usize, j| -> Result<f64> {
            let default = if i == j { diagonal } else { 0.0 };
            Ok(scales[i] * keywords.number(&element(stem, i, j))?.unwrap_or(default))
        };
        Ok([[at(0, 0)?, at(0, 1)?], [at(1, 0)?, at(1, 1)?]])
    };
    let mut given = Vec::new();
    if let Some(key) = first_key("CD") {
        given.push((key, matrix("CD", 0.0, [1.0; 2])?));
    }
    if let Some(key) = first_key("PC") {
        let step = |axis: &Axis| {
            keywords
                .number(&axis.key("CDELT"))
                .map(|its| its.unwrap_or(1.0))
        };
        given.push((key, matrix("PC", 1.0, [step(ra)?, step(dec)?])?));
    }
    let angle = keywords.number(&dec.key("CROTA"))?.unwrap_or(0.0);
    if keywords.number(&ra.key("CROTA"))? != Some(0.0) {
        let reason = format!("a rotation belongs in {}", dec.key("CROTA"));
        keywords.expect(&ra.key("CROTA"), angle, &reason)?;
    }
    if given.is_empty() || (angle != 0.0 && keywords.has(&dec.key("CDELT"))) {
        let (x, y) = (
            keywords.required(&ra.key("CDELT"))?,
            keywords.required(&dec.key("CDELT"))?,
        );
        let (sin, cos) = angle.to_radians().sin_cos();
        given.push((dec.key("CROTA"), [[x * cos, -y * sin], [x * sin, y * cos]]));
    }
    let (key, first) = &given[0];
    let tolerance = 1e-6 * first[0][0].hypot(first[0][1]);
    for (other_key, other) in &given[1..] {
        let mut pairs = first.as_flattened().iter().zip(other.as_flattened());
        if pairs.any(|(a, b)| (a - b).abs() > tolerance) {
            let other = keywords.quote(other_key);
            return Err(keywords.refusal(key, format!("it describes other pixels than {other}")));
        }
    }
    Ok(*first)
}
