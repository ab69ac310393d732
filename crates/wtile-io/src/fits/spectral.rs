//! Spectral axes, as frequencies.

use super::LinearAxis;
use super::axes::{Axis, Units};
use super::keywords::Keywords;
use crate::Result;

const LIGHT_SPEED: f64 = 299_792_458.0;
const KINDS: [&str; 12] = [
    "FREQ",
    "FREQUENCY",
    "VRAD",
    "VOPT",
    "FELO",
    "ZOPT",
    "WAVE",
    "VELO",
    "BETA",
    "AWAV",
    "ENER",
    "WAVN",
];
const FREQUENCIES: &Units = &[("hz", 1.0), ("khz", 1e3), ("mhz", 1e6), ("ghz", 1e9)];
const SPEEDS: &Units = &[("m/s", 1.0), ("ms-1", 1.0), ("km/s", 1e3), ("kms-1", 1e3)];
const LENGTHS: &Units = &[("m", 1.0), ("cm", 1e-2), ("mm", 1e-3), ("um", 1e-6)];
/// AIPS names the frame after the kind of axis, or by VELREF, counting from 1.
const AIPS_FRAMES: [(&str, &str); 3] = [("LSR", "LSRK"), ("HEL", "BARYCENT"), ("OBS", "TOPOCENT")];

pub(super) fn is_spectral(axis: &Axis) -> bool {
    KINDS.contains(&axis.kind())
}

fn aips_frame(axis: &Axis) -> Option<&'static str> {
    let found = AIPS_FRAMES
        .iter()
        .find(|(code, _)| *code == axis.algorithm());
    found.map(|(_, frame)| *frame)
}

/// The frame of the frequencies as SPECSYS names it, if the header can be trusted to say.
pub(super) fn spectral_frame(keywords: &Keywords, axis: &Axis) -> Result<Option<String>> {
    let code = keywords.number("VELREF")?.unwrap_or(0.0) as usize % 256;
    let by_code = AIPS_FRAMES
        .get(code.wrapping_sub(1))
        .map(|(_, frame)| *frame);
    Ok(match &keywords.name("SPECSYS")?[..] {
        "" => aips_frame(axis).or(by_code).map(String::from),
        "TOPOCENT" if keywords.follows_wsclean() => None,
        name => Some(name.to_owned()),
    })
}

fn rest_frequency(keywords: &Keywords, axis: &Axis) -> Result<f64> {
    let positive = |key| {
        keywords
            .number(key)
            .map(|its| its.filter(|value| *value > 0.0))
    };
    (positive("RESTFRQ")?)
        .or(positive("RESTWAV")?.map(|metres| LIGHT_SPEED / metres))
        .ok_or_else(|| keywords.refusal(&axis.key("CTYPE"), "it needs RESTFRQ or RESTWAV"))
}

/// The planes in Hz. Several must be evenly spaced in frequency.
pub(super) fn frequencies(keywords: &Keywords, axis: &Axis) -> Result<LinearAxis> {
    let rest = || rest_frequency(keywords, axis);
    let unit = |units| axis.unit(keywords, units);
    let unsupported = || {
        let reason =
            "expected planes that are evenly spaced in frequency, as on a FREQ or VRAD axis";
        keywords.refusal(&axis.key("CTYPE"), reason)
    };
    let is_plain = axis.algorithm().is_empty() || aips_frame(axis).is_some();
    // The others are each a wavelength, as offset + slope × value.
    let (unit, offset, slope) = match axis.kind() {
        "FREQ" | "FREQUENCY" if is_plain => return axis.values(keywords, unit(FREQUENCIES)?),
        "VRAD" if is_plain => {
            let mut shifts = axis.values(keywords, -unit(SPEEDS)? * rest()? / LIGHT_SPEED)?;
            shifts.first += rest()?;
            return Ok(shifts);
        }
        "VOPT" | "FELO" => (unit(SPEEDS)?, LIGHT_SPEED / rest()?, 1.0 / rest()?),
        "ZOPT" => (1.0, LIGHT_SPEED / rest()?, LIGHT_SPEED / rest()?),
        "WAVE" => (unit(LENGTHS)?, 0.0, 1.0),
        _ => return Err(unsupported()),
    };
    let values = axis.values(keywords, unit)?;
    let exact_at = match axis.algorithm() == "F2W" || (axis.kind() == "FELO" && is_plain) {
        true => keywords.number(&axis.key("CRVAL"))?.unwrap_or(0.0) * unit,
        false if is_plain && axis.len == 1 => values.first,
        false => return Err(unsupported()),
    };
    let wavelength = offset + slope * exact_at;
    if wavelength <= 0.0 {
        return Err(keywords.refusal(&axis.key("CRVAL"), "the wavelength must be positive"));
    }
    let derivative = -LIGHT_SPEED * slope / wavelength.powi(2);
    Ok(LinearAxis {
        first: LIGHT_SPEED / wavelength + (values.first - exact_at) * derivative,
        step: values.step * derivative,
        len: axis.len,
    })
}
