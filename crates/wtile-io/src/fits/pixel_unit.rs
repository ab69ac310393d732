//! What BUNIT says of the pixels of a model or a screen.

use super::ScreenKind;
use super::keywords::Keywords;
use crate::Result;

/// Case matters here: in capitals, milli cannot be told from mega.
const PREFIXES: [(&str, f64); 8] = [
    ("", 1.0),
    ("n", 1e-9),
    ("u", 1e-6),
    ("U", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("K", 1e3),
    ("M", 1e6),
];

/// The flux that a pixel of 1 stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FluxUnit {
    /// In Jy.
    pub janskys: f64,
    /// Whether BUNIT is per beam, though the image was not restored with one.
    pub per_beam: bool,
}

/// The size of the prefix of a unit such as mJy/pixel, and in lower case what it is divided by.
fn parse(unit: &str, base: &str) -> Option<(f64, String)> {
    let lower = unit.to_ascii_lowercase();
    let (prefix, rest) = lower.split_once(base)?;
    let (prefix, spelt_base) = unit.split_at(prefix.len());
    let &(_, size) = PREFIXES.iter().find(|(name, _)| *name == prefix)?;
    if prefix == "M" && !spelt_base.starts_with("Jy") {
        return None;
    }
    let rest = rest.replace([' ', '.', '*', '^', '(', ')'], "");
    let divisor = match rest.is_empty() {
        true => "",
        false => rest.strip_prefix('/').or(rest.strip_suffix("-1"))?,
    };
    Some((size, divisor.to_owned()))
}

fn has_beam(keywords: &Keywords) -> Result<bool> {
    Ok(keywords.number("BMAJ")?.is_some_and(|width| width > 0.0)
        || keywords.is_true("CASAMBM")
        || keywords.has_beam_in_history)
}

pub(super) fn flux_unit(keywords: &Keywords) -> Result<FluxUnit> {
    let unit = keywords.text("BUNIT")?.filter(|unit| !unit.is_empty());
    let unit = unit.unwrap_or("Jy");
    let (janskys, divisor) = (parse(unit, "jy").or(parse(unit, "jansky"))).unzip();
    let per_beam = match divisor.as_deref() {
        Some("" | "pixel" | "pixels" | "pix" | "px") => false,
        // wtile restores nothing. The beam in its dirty images is only a fit to the PSF.
        Some("beam")
            if !has_beam(keywords)? || (unit == "JY/BEAM" && keywords.is_from("wtile")) =>
        {
            true
        }
        Some("beam") => {
            let reason = "an image with a beam (BMAJ) is not a model; use the one in Jy/pixel, or set BUNIT to that if its pixels are point fluxes";
            return Err(keywords.refusal("BUNIT", reason));
        }
        _ => return Err(keywords.refusal("BUNIT", "expected a flux such as Jy/pixel or mJy/pixel")),
    };
    Ok(FluxUnit {
        janskys: janskys.unwrap_or(1.0),
        per_beam,
    })
}

/// What a screen's values are multiplied by, to give TEC units or gains.
pub(super) fn screen_scale(keywords: &Keywords, kind: ScreenKind) -> Result<f64> {
    // A screen that was made from an image's header still has its Jy/beam.
    const NO_UNIT: [&str; 7] = [
        "",
        "1",
        "NONE",
        "GAIN",
        "DIMENSIONLESS",
        "JY/BEAM",
        "JY/PIXEL",
    ];
    if NO_UNIT.contains(&&keywords.name("BUNIT")?[..]) {
        return Ok(1.0);
    }
    let unit = keywords.text("BUNIT")?.unwrap_or_default();
    match (kind, parse(unit, "tecu").or(parse(unit, "tec"))) {
        (ScreenKind::Tec, Some((size, divisor))) if divisor.is_empty() => Ok(size),
        (ScreenKind::Tec, _) => Err(keywords.refusal("BUNIT", "expected TECU or mTECU")),
        _ => Err(keywords.refusal("BUNIT", "gains have no unit")),
    }
}
