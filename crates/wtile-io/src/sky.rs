//! Directions and times, as Measurement Sets and FITS files give them.

use std::fmt;

/// An equatorial frame that a FITS header can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    /// J2000.
    J2000,
    /// B1950.
    B1950,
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

    /// Applies the frame bias of the IAU 2000 precession model, which is under 0.03 arcseconds.
    pub(crate) fn icrs_to_j2000(self) -> Self {
        const OBLIQUITY_DEGREES: f64 = 84_381.448 / 3600.0;
        let pole_offset = -0.041_775 * OBLIQUITY_DEGREES.to_radians().sin();
        let [alpha, xi, eta] = [-0.0146, pole_offset, -0.006_819_2]
            .map(|arcseconds: f64| (arcseconds / 3600.0).to_radians());
        let (x, y, z) = (
            self.dec.cos() * self.ra.cos(),
            self.dec.cos() * self.ra.sin(),
            self.dec.sin(),
        );
        let [x, y, z] = [
            x + alpha * y - xi * z,
            y - alpha * x - eta * z,
            z + xi * x + eta * y,
        ];
        Self {
            ra: y.atan2(x),
            dec: z.atan2(x.hypot(y)),
        }
    }

    /// The angle to `other`, in radians.
    pub fn separation(self, other: Direction) -> f64 {
        let [l, m, n] = self.cosines_of(other);
        l.hypot(m).atan2(n)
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
