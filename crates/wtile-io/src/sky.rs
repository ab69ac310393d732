//! Directions and times, as Measurement Sets and FITS files give them.

use std::fmt;

use sofars::{pnp, star, vm};

/// A rotation, by rows.
pub(crate) type Matrix = [[f64; 3]; 3];

/// Turns a matrix's axes about one of them.
pub(crate) type Turn = fn(f64, &mut Matrix);

/// Turns of the axes, the first one first.
pub(crate) fn rotation(turns: &[(Turn, f64)]) -> Matrix {
    let mut matrix = Matrix::default();
    vm::ir(&mut matrix);
    (turns.iter()).for_each(|(turn, angle)| turn(*angle, &mut matrix));
    matrix
}

/// An equatorial frame that a FITS header can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Frame {
    /// The mean equator and equinox of J2000, which FITS calls FK5.
    J2000,
    /// The International Celestial Reference System, within 0.03 arcseconds of J2000.
    Icrs,
    /// FK4 at the equinox and epoch B1950.
    B1950,
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::J2000 => "J2000",
            Self::Icrs => "ICRS",
            Self::B1950 => "B1950",
        })
    }
}

/// A point on the sky, in radians.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Direction {
    /// Right ascension.
    pub ra: f64,
    /// Declination.
    pub dec: f64,
}

impl Direction {
    /// The direction cosines (l, m, n) of `other`, in the tangent plane at `self`.
    pub fn cosines_of(self, other: Direction) -> [f64; 3] {
        let (sin_ra, cos_ra) = (other.ra - self.ra).sin_cos();
        let (sin_dec, cos_dec) = other.dec.sin_cos();
        let (sin_centre, cos_centre) = self.dec.sin_cos();
        [
            cos_dec * sin_ra,
            sin_dec * cos_centre - cos_dec * sin_centre * cos_ra,
            sin_dec * sin_centre + cos_dec * cos_centre * cos_ra,
        ]
    }

    /// The point with these direction cosines in the tangent plane at `self`. They must lie within
    /// the horizon.
    pub fn at_cosines(self, l: f64, m: f64) -> Direction {
        let n = (1.0 - l * l - m * m).sqrt();
        let (sin, cos) = self.dec.sin_cos();
        let outward = n * cos - m * sin;
        Direction {
            ra: self.ra + l.atan2(outward),
            dec: (n * sin + m * cos).atan2(l.hypot(outward)),
        }
    }

    /// The same point in another frame. As in casacore, ICRS and J2000 differ by the frame bias
    /// of IAU 2000.
    pub fn converted(self, from: Frame, to: Frame) -> Direction {
        let bias = || pnp::bp00(sofars::consts::DJ00, 0.0).0;
        match (from, to) {
            _ if from == to => self,
            (Frame::Icrs, Frame::J2000) => self.rotated(&bias()),
            (Frame::J2000, Frame::Icrs) => self.rotated_back(&bias()),
            (Frame::B1950, Frame::J2000) => star::fk45z(self.ra, self.dec, 1950.0).into(),
            (Frame::J2000, Frame::B1950) => {
                let (ra, dec, ..) = star::fk54z(self.ra, self.dec, 1950.0);
                Self { ra, dec }
            }
            _ => (self.converted(from, Frame::J2000)).converted(Frame::J2000, to),
        }
    }

    pub(crate) fn vector(self) -> [f64; 3] {
        vm::s2c(self.ra, self.dec)
    }

    pub(crate) fn along(vector: [f64; 3]) -> Self {
        vm::c2s(&vector).into()
    }

    pub(crate) fn rotated(self, rotation: &Matrix) -> Self {
        let mut vector = [0.0; 3];
        vm::rxp(rotation, &self.vector(), &mut vector);
        Self::along(vector)
    }

    pub(crate) fn rotated_back(self, rotation: &Matrix) -> Self {
        let mut vector = [0.0; 3];
        vm::trxp(rotation, &self.vector(), &mut vector);
        Self::along(vector)
    }

    /// The angle to `other`, in radians.
    pub fn separation(self, other: Direction) -> f64 {
        let [l, m, n] = self.cosines_of(other);
        l.hypot(m).atan2(n)
    }
}

impl From<(f64, f64)> for Direction {
    fn from((ra, dec): (f64, f64)) -> Self {
        Self { ra, dec }
    }
}

impl fmt::Display for Direction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ra = self.ra.to_degrees().rem_euclid(360.0);
        write!(f, "{ra:.7}deg {:.7}deg", self.dec.to_degrees())
    }
}

/// A time in MJD seconds as ISO 8601 text, cut to a tenth of a second. `None` if it is no date.
pub fn utc_text(mjd_seconds: f64) -> Option<String> {
    const UNIX_EPOCH_MJD_SECONDS: f64 = 40_587.0 * 86_400.0;
    let unix = Some(mjd_seconds - UNIX_EPOCH_MJD_SECONDS).filter(|time| time.is_finite())?;
    let time = chrono::DateTime::from_timestamp(unix.floor() as i64, 0)?;
    let tenths = ((unix - unix.floor()) * 10.0) as u32;
    Some(format!("{}.{tenths}", time.format("%Y-%m-%dT%H:%M:%S")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn east_and_north_are_positive() {
        let centre = Direction { ra: 6.2, dec: 0.0 };
        let [l, m, _] = centre.cosines_of(Direction { ra: 0.1, dec: 0.2 });
        assert!(l > 0.0 && (m - 0.2f64.sin()).abs() < 1e-15);
        let north = Direction { dec: 0.3, ..centre };
        assert!((centre.separation(north) - 0.3).abs() < 1e-15);
    }

    #[test]
    fn mjd_seconds_become_dates() {
        let noon = 51_544.5 * 86_400.0;
        assert_eq!(utc_text(noon + 0.26).unwrap(), "2000-01-01T12:00:00.2");
        assert_eq!(utc_text(0.0).unwrap(), "1858-11-17T00:00:00.0");
        assert_eq!(utc_text(f64::NAN), None);
    }
}
