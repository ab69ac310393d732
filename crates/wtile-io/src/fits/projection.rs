//! The frame and the projection that a header names.

use super::axes::Axis;
use super::keywords::{Keywords, indices};
use crate::{Frame, Result};

/// A zenithal projection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Projection {
    /// With its two parameters of slant.
    Sin([f64; 2]),
    Tan,
    Arc,
    Stg,
    Zea,
}

impl Projection {
    /// `declination` is the tangent point's, in radians.
    pub fn read(keywords: &Keywords, [ra, dec]: [&Axis; 2], declination: f64) -> Result<Self> {
        if ra.algorithm() != dec.algorithm() {
            let other = keywords.quote(&dec.key("CTYPE"));
            return Err(keywords.refusal(&ra.key("CTYPE"), format!("it does not match {other}")));
        }
        let mut slant = [0.0; 2];
        for key in keywords.keys() {
            let old_style = key
                .strip_prefix("PROJP")
                .and_then(|index| index.parse().ok());
            let parameter = indices(key, "PV").or(old_style.map(|index| [dec.number, index]));
            let default = match parameter {
                Some([axis, index @ (1 | 2)]) if axis == dec.number && dec.algorithm() == "SIN" => {
                    slant[index - 1] = keywords.required(key)?;
                    continue;
                }
                Some([axis, 2]) if axis == dec.number && dec.algorithm() == "NCP" => continue,
                // 3 is LONPOLE. 0, and 4 which is LATPOLE, have no effect with the others' defaults.
                Some([axis, 0 | 3 | 4]) if axis == ra.number => continue,
                Some([axis, 2]) if axis == ra.number => 90.0,
                Some([axis, _]) if axis == ra.number || axis == dec.number => 0.0,
                _ => continue,
            };
            keywords.expect(
                key,
                default,
                "this parameter of the projection is not supported",
            )?;
        }
        Ok(match dec.algorithm() {
            "SIN" => Self::Sin(slant),
            "NCP" if declination != 0.0 => Self::Sin([0.0, declination.tan().recip()]),
            "TAN" => Self::Tan,
            "ARC" => Self::Arc,
            "STG" => Self::Stg,
            "ZEA" => Self::Zea,
            _ => {
                let reason =
                    "expected the projection SIN, or for a screen NCP, TAN, ARC, STG or ZEA";
                return Err(keywords.refusal(&ra.key("CTYPE"), reason));
            }
        })
    }

    /// From cosines along the plane's axes and its normal to the plane, in radians.
    pub fn project(self, [x, y, n]: [f64; 3]) -> [f64; 2] {
        let sine = x.hypot(y);
        let stretch = match self {
            Self::Sin([xi, eta]) => return [x + xi * (1.0 - n), y + eta * (1.0 - n)],
            Self::Tan => n.recip(),
            Self::Arc if sine == 0.0 => 1.0,
            Self::Arc => sine.atan2(n) / sine,
            Self::Stg => 2.0 / (1.0 + n),
            Self::Zea => (2.0 / (1.0 + n)).sqrt(),
        };
        [x * stretch, y * stretch]
    }
}

/// The native longitude of the north pole in degrees, for a tangent point at this declination in
/// degrees.
pub(super) fn pole_longitude(keywords: &Keywords, ra: &Axis, declination: f64) -> Result<f64> {
    let is_north_up = declination < 90.0 || keywords.follows_wsclean();
    let stated = keywords.number(&format!("PV{}_3", ra.number))?;
    let longitude = stated.or(keywords.number("LONPOLE")?);
    let longitude = longitude.unwrap_or(if is_north_up { 180.0 } else { 0.0 });
    keywords.expect("LONGPOLE", longitude, "give this angle in LONPOLE")?;
    Ok(longitude)
}

/// The frame, by the standard's defaults.
pub(super) fn frame(keywords: &Keywords) -> Result<Frame> {
    let key = if keywords.has("EQUINOX") {
        "EQUINOX"
    } else {
        "EPOCH"
    };
    match (&keywords.name("RADESYS")?[..], keywords.year(key)?) {
        ("ICRS", _) | ("", None) => Ok(Frame::Icrs),
        ("FK5", None) | ("FK5" | "", Some(2000.0)) => Ok(Frame::J2000),
        ("FK4", None) | ("FK4" | "", Some(1950.0)) => Ok(Frame::B1950),
        ("FK5" | "FK4" | "", _) => {
            Err(keywords.refusal(key, "expected 2000 with RADESYS FK5, or 1950 with FK4"))
        }
        _ => Err(keywords.refusal("RADESYS", "expected ICRS, FK5 or FK4")),
    }
}
