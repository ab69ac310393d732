//! Quantities as people type them, and as the command prints them.

use std::f64::consts::PI;

const DEGREE: f64 = PI / 180.0;
const ARCMINUTE: f64 = DEGREE / 60.0;
pub const ARCSECOND: f64 = DEGREE / 3600.0;
/// In seconds.
pub const DAY: f64 = 86_400.0;

const ANGLE_UNITS: &[(&str, f64)] = &[
    ("deg", DEGREE),
    ("degrees", DEGREE),
    ("amin", ARCMINUTE),
    ("arcmin", ARCMINUTE),
    ("asec", ARCSECOND),
    ("arcsec", ARCSECOND),
    ("mas", ARCSECOND / 1e3),
    ("masec", ARCSECOND / 1e3),
    ("rad", 1.0),
];
const FREQUENCY_UNITS: &[(&str, f64)] = &[("Hz", 1.0), ("kHz", 1e3), ("MHz", 1e6), ("GHz", 1e9)];
const BYTE_UNITS: &[(&str, f64)] = &[
    ("K", KIB),
    ("KB", KIB),
    ("KiB", KIB),
    ("M", MIB),
    ("MB", MIB),
    ("MiB", MIB),
    ("G", GIB),
    ("GB", GIB),
    ("GiB", GIB),
    ("T", TIB),
    ("TB", TIB),
    ("TiB", TIB),
];
const KIB: f64 = 1024.0;
const MIB: f64 = KIB * KIB;
const GIB: f64 = MIB * KIB;
const TIB: f64 = GIB * KIB;

type Parsed<T> = Result<T, String>;

/// A number followed by a unit in any letter case. `bare` is the unit of a number alone.
fn quantity(text: &str, units: &[(&str, f64)], bare: Option<f64>) -> Parsed<f64> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let named = units
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(unit));
    let scale = if unit.is_empty() {
        bare
    } else {
        named.map(|&(_, scale)| scale)
    };
    let value = number
        .trim()
        .parse::<f64>()
        .ok()
        .zip(scale)
        .map(|(number, scale)| number * scale);
    value.filter(|value| value.is_finite()).ok_or_else(|| {
        let names: Vec<_> = units.iter().map(|&(name, _)| name).collect();
        format!(
            "expected a number and one of the units {}",
            names.join(", ")
        )
    })
}

fn positive(value: f64) -> Parsed<f64> {
    (value > 0.0 && value.is_finite())
        .then_some(value)
        .ok_or("it must be more than zero".into())
}

pub fn positive_number(text: &str) -> Parsed<f64> {
    positive(text.trim().parse().map_err(|_| "expected a number")?)
}

/// Radians. A bare number is in degrees.
pub fn angle(text: &str) -> Parsed<f64> {
    quantity(text, ANGLE_UNITS, Some(DEGREE))
}

pub fn positive_angle(text: &str) -> Parsed<f64> {
    positive(angle(text)?)
}

/// Radians. A bare number is in arcseconds, as in WSClean's beam sizes.
pub fn beam_size(text: &str) -> Parsed<f64> {
    positive(quantity(text, ANGLE_UNITS, Some(ARCSECOND))?)
}

/// Hz.
pub fn frequency(text: &str) -> Parsed<f64> {
    positive(quantity(text, FREQUENCY_UNITS, Some(1.0))?)
}

pub fn bytes(text: &str) -> Parsed<u64> {
    Ok(positive(quantity(text, BYTE_UNITS, None)?)? as u64)
}

/// Three fields, each ended by the next of `marks`; the last mark may be left out.
fn sexagesimal(text: &str, marks: [char; 3]) -> Option<f64> {
    let text = text.trim().to_lowercase();
    let (whole, rest) = text.split_once(marks[0])?;
    let (minutes, seconds) = rest.split_once(marks[1])?;
    let seconds: f64 = seconds
        .strip_suffix(marks[2])
        .unwrap_or(seconds)
        .parse()
        .ok()?;
    let minutes = f64::from(minutes.parse::<u8>().ok()?);
    let size = f64::from(whole.parse::<i16>().ok()?).abs() + minutes / 60.0 + seconds / 3600.0;
    let in_range = minutes < 60.0 && (0.0..=60.0).contains(&seconds);
    in_range.then_some(if whole.starts_with('-') { -size } else { size })
}

/// Radians, from `08h35m20.6s`, `08:35:20.6` or an angle.
pub fn right_ascension(text: &str) -> Parsed<f64> {
    let hours = [['h', 'm', 's'], [':'; 3]]
        .into_iter()
        .find_map(|marks| sexagesimal(text, marks));
    (hours
        .map(|hours| hours * 15.0 * DEGREE)
        .or(angle(text).ok()))
    .ok_or_else(|| {
        format!("{text:?} is not a right ascension such as 08h35m20.6s, 08:35:20.6 or 128.84deg")
    })
}

/// Radians, from `-45d10m35s`, `-45.10.35`, `-45:10:35` or an angle.
pub fn declination(text: &str) -> Parsed<f64> {
    let degrees = [['d', 'm', 's'], ['.'; 3], [':'; 3]]
        .into_iter()
        .find_map(|marks| sexagesimal(text, marks));
    (degrees.map(|degrees| degrees * DEGREE).or(angle(text).ok()))
        .filter(|radians| radians.abs() <= 90.0 * DEGREE)
        .ok_or_else(|| {
            format!("{text:?} is not a declination such as -45d10m35s, -45.10.35 or -45.18deg")
        })
}

/// An angle in arcseconds, in a form that [`angle`] reads.
pub fn show_angle(radians: f64) -> String {
    format!("{}asec", (radians / ARCSECOND) as f32)
}

pub fn show_bytes(bytes: u64) -> String {
    indicatif::BinaryBytes(bytes).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_degrees(found: Parsed<f64>, degrees: f64) {
        assert!(
            (found.clone().unwrap().to_degrees() - degrees).abs() < 1e-12,
            "{found:?} is not {degrees}°"
        );
    }

    #[test]
    fn f9_angles_take_wsclean_units_in_any_case() {
        for (text, arcseconds) in [
            ("4asec", 4.0),
            ("4arcsec", 4.0),
            ("0.4ARCSEC", 0.4),
            ("1amin", 60.0),
            ("0.01deg", 36.0),
            ("50masec", 0.05),
            ("0.01", 36.0),
            ("1e-2", 36.0),
            (" 4 asec", 4.0),
        ] {
            assert_degrees(positive_angle(text), arcseconds / 3600.0);
        }
        assert_degrees(beam_size("36"), 0.01);
        for text in [
            "", "asec", "4parsec", "0", "-1asec", "nan", "inf", "1e999", "4″",
        ] {
            assert!(positive_angle(text).is_err(), "{text}");
        }
    }

    #[test]
    fn coordinates_take_every_usual_form() {
        for text in ["08h30m36s", "08:30:36.0", "127.65deg", "127.65"] {
            assert_degrees(right_ascension(text), 127.65);
        }
        for text in [
            "-00d30m36s",
            "-00.30.36",
            "-0.30.36.0",
            "-00:30:36",
            "-0.51deg",
        ] {
            assert_degrees(declination(text), -0.51);
        }
        assert!(declination("91deg").is_err() && right_ascension("08:61:00").is_err());
    }

    #[test]
    fn memory_needs_a_unit() {
        assert_eq!(bytes("16G"), Ok(16 << 30));
        assert_eq!(bytes("1.5mb"), Ok(3 << 19));
        assert!(bytes("16").is_err());
    }
}
