//! The frames in which casacore gives directions, and the way from each to J2000.
//!
//! The models are casacore's defaults: the precession of IAU 1976 and the nutation of IAU 1980.

use std::f64::consts::{FRAC_PI_2, PI};

use sofars::consts::{DAS2R, DAYSEC, DC, DJ00, DJM0};
use sofars::{astro, cal, coords, erst, pnp, star, vm};

use crate::sky::{Matrix, rotation};
use crate::solar_system::{Body, Earth};
use crate::{Direction, Frame};

/// The speed of the equator, as a share of that of light.
const EQUATOR_SPEED: f64 = 465.1 / 299_792_458.0;
const WGS84: i32 = 1;

/// A frame of directions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reference {
    Named(Frame),
    B1950Vla,
    Galactic,
    Supergalactic,
    Ecliptic,
    MeanEcliptic,
    TrueEcliptic,
    Mean,
    True,
    BesselianMean,
    BesselianTrue,
    Natural,
    Apparent,
    HourAngle,
    Horizon { geodetic: bool, from_south: bool },
    Itrf,
    Body(Body),
}

/// When and from where a direction is seen.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Viewpoint {
    /// As an MJD. It stands in for UT1, which takes a table.
    pub utc: f64,
    /// As an MJD.
    pub tt: f64,
    /// Geocentric, in metres.
    pub site: Option<[f64; 3]>,
}

impl Viewpoint {
    /// `time` is in MJD seconds, on the scale that casacore calls `scale`.
    pub fn new(time: f64, scale: &str, site: Option<[f64; 3]>) -> Self {
        const TT_MINUS_TAI: f64 = 32.184 / DAYSEC;
        let day = time / DAYSEC;
        let leap = sofars::ts::utctai(DJM0, day).map_or(0.0, |tai| tai.0 - DJM0 + tai.1 - day);
        let utc = match scale {
            "TAI" | "IAT" => day - leap,
            "TT" | "TDT" | "ET" | "TDB" => day - leap - TT_MINUS_TAI,
            _ => day,
        };
        let tt = utc + leap + TT_MINUS_TAI;
        Self { utc, tt, site }
    }
}

/// The name that a code has in a column that lists no names of its own.
pub(crate) fn name_of_code(code: i32) -> Option<&'static str> {
    const FRAMES: &str = "J2000 JMEAN JTRUE APP B1950 B1950_VLA BMEAN BTRUE GALACTIC HADEC AZEL \
        AZELSW AZELGEO AZELSWGEO JNAT ECLIPTIC MECLIPTIC TECLIPTIC SUPERGAL ITRF TOPO ICRS";
    const BODIES: &str = "MERCURY VENUS MARS JUPITER SATURN URANUS NEPTUNE PLUTO SUN MOON COMET";
    match usize::try_from(code).ok()? {
        index @ ..32 => FRAMES.split(' ').nth(index),
        index => BODIES.split(' ').nth(index - 32),
    }
}

impl Reference {
    pub fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_uppercase();
        Some(match name.as_str() {
            "J2000" => Self::Named(Frame::J2000),
            "ICRS" => Self::Named(Frame::Icrs),
            "B1950" => Self::Named(Frame::B1950),
            "B1950_VLA" => Self::B1950Vla,
            "GALACTIC" => Self::Galactic,
            "SUPERGAL" => Self::Supergalactic,
            "ECLIPTIC" => Self::Ecliptic,
            "MECLIPTIC" => Self::MeanEcliptic,
            "TECLIPTIC" => Self::TrueEcliptic,
            "JMEAN" => Self::Mean,
            "JTRUE" => Self::True,
            "BMEAN" => Self::BesselianMean,
            "BTRUE" => Self::BesselianTrue,
            "JNAT" => Self::Natural,
            // They differ by parallax, and a direction has no distance.
            "APP" | "TOPO" => Self::Apparent,
            "HADEC" => Self::HourAngle,
            "AZEL" | "AZELNE" | "AZELSW" | "AZELGEO" | "AZELNEGEO" | "AZELSWGEO" => Self::Horizon {
                geodetic: name.ends_with("GEO"),
                from_south: name.contains("SW"),
            },
            "ITRF" => Self::Itrf,
            _ => Self::Body(Body::named(&name)?),
        })
    }

    /// The frame of a FITS header that takes its numbers as they are.
    pub fn frame(self) -> Option<Frame> {
        match self {
            Self::Named(frame) => Some(frame),
            Self::B1950Vla => Some(Frame::B1950),
            _ => None,
        }
    }

    pub fn turns_with_earth(self) -> bool {
        matches!(self, Self::HourAngle | Self::Horizon { .. } | Self::Itrf)
    }

    /// How many arcseconds a converted direction may be off, if that is more than one.
    pub fn uncertainty(self) -> Option<u32> {
        match self {
            Self::Body(Body::Sun) => None,
            Self::Body(Body::Planet(_)) => Some(90),
            Self::Body(_) => Some(12),
            // UT1 is within 0.9 seconds of UTC.
            _ => self.turns_with_earth().then_some(14),
        }
    }

    /// Where a direction of this frame lies in `frame`, or what is lacking to tell.
    pub fn convert(
        self,
        given: Direction,
        frame: Frame,
        view: Viewpoint,
    ) -> Result<Direction, &'static str> {
        if self.frame() == Some(frame) {
            return Ok(given);
        }
        Ok(self.j2000(given, view)?.converted(Frame::J2000, frame))
    }

    fn j2000(self, given: Direction, view: Viewpoint) -> Result<Direction, &'static str> {
        let tt = view.tt;
        let to_equator = |obliquity| given.rotated_back(&rotation(&[(vm::rx, obliquity)]));
        let site = || view.site.ok_or("no antenna has a position on the Earth");
        let (next, direction) = match self {
            Self::Named(frame) => return Ok(given.converted(frame, Frame::J2000)),
            Self::B1950Vla => return Ok(star::fk45z(given.ra, given.dec, 1979.9).into()),
            Self::Galactic => return Ok(coords::g2icrs(given.ra, given.dec).into()),
            Self::Ecliptic => return Ok(to_equator(pnp::obl80(DJ00, 0.0))),
            Self::Mean => return Ok(given.rotated_back(&pnp::pmat76(DJM0, tt))),
            Self::True => return Ok(given.rotated_back(&pnp::pnm80(DJM0, tt))),
            // To casacore the numbers are an offset, unless they are its default, the pole.
            Self::Body(body) if given.dec == FRAC_PI_2 => return body.direction(tt),
            Self::Body(body) => {
                let Direction { ra, dec } = body.direction(tt)?;
                return Ok(Direction::along(vm::s2c(ra + given.ra, dec + given.dec)));
            }
            Self::Natural => {
                let earth = Earth::at(tt)?;
                let (distance, from_sun) = vm::pn(&earth.from_sun);
                return Ok(undone(given, |ray| astro::ldsun(ray, from_sun, distance)));
            }
            Self::Supergalactic => {
                let [node, tilt] = [137.37, 83.68].map(f64::to_radians);
                let axes = rotation(&[(vm::rz, node), (vm::rx, tilt)]);
                (Self::Galactic, given.rotated_back(&axes))
            }
            Self::MeanEcliptic => (Self::Mean, to_equator(pnp::obl80(DJM0, tt))),
            Self::TrueEcliptic => {
                let obliquity = pnp::obl80(DJM0, tt) + pnp::nut80(DJM0, tt).1;
                (Self::True, to_equator(obliquity))
            }
            Self::BesselianMean => {
                let precession = newcomb_precession(tt);
                (Self::Named(Frame::B1950), given.rotated_back(&precession))
            }
            Self::BesselianTrue => {
                let nutation = pnp::nutm80(DJM0, tt);
                (Self::BesselianMean, given.rotated_back(&nutation))
            }
            Self::Apparent => {
                let velocity = Earth::at(tt)?.velocity.map(|au_per_day| au_per_day / DC);
                let aberrated = Self::True.j2000(given, view)?;
                (Self::Natural, without_aberration(aberrated, velocity))
            }
            Self::Itrf => {
                let site = Direction::along(site()?);
                let velocity = vm::pxp(&[0.0, 0.0, EQUATOR_SPEED], &site.vector());
                let mut apparent = without_aberration(given, velocity);
                apparent.ra += erst::gst94(DJM0, view.utc);
                (Self::Apparent, apparent)
            }
            Self::HourAngle => {
                let ra = Direction::along(site()?).ra - given.ra;
                (Self::Itrf, Direction { ra, ..given })
            }
            Self::Horizon {
                geodetic,
                from_south,
            } => {
                let latitude = match coords::gc2gd(WGS84, site()?) {
                    Ok((_, latitude, _)) if geodetic => latitude,
                    _ => Direction::along(site()?).dec,
                };
                let azimuth = given.ra + if from_south { PI } else { 0.0 };
                let [ra, dec] = coords::ae2hd(azimuth, given.dec, latitude);
                (Self::HourAngle, Direction { ra, dec })
            }
        };
        next.j2000(direction, view)
    }
}

/// From B1950 to the mean equator of a date, in the FK4 system. SOFA has only later models.
fn newcomb_precession(tt: f64) -> Matrix {
    let centuries = (cal::epb(DJM0, tt) - 1950.0) / 100.0;
    let angle = |[a, b, c]: [f64; 3]| (a + (b + c * centuries) * centuries) * centuries * DAS2R;
    rotation(&[
        (vm::rz, -angle([2304.952, 0.302, 0.018])),
        (vm::ry, angle([2004.259, -0.427, -0.042])),
        (vm::rz, -angle([2304.952, 1.095, 0.018])),
    ])
}

/// `velocity` is the observer's, as a share of that of light.
fn without_aberration(seen: Direction, velocity: [f64; 3]) -> Direction {
    let contraction = (1.0 - vm::pdp(&velocity, &velocity)).sqrt();
    undone(seen, |ray| astro::ab(&ray, &velocity, 1.0, contraction))
}

/// The direction that a small `displacement` of unit vectors takes to `seen`.
fn undone(seen: Direction, displacement: impl Fn([f64; 3]) -> [f64; 3]) -> Direction {
    (0..3).fold(seen, |guess, _| {
        let excess = vm::pmp(&displacement(guess.vector()), &guess.vector());
        Direction::along(vm::pmp(&seen.vector(), &excess))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_names_a_frame_but_that_of_a_comet() {
        let names = (-1..50).filter_map(name_of_code);
        let unknown = names.filter(|name| Reference::named(name).is_none());
        assert_eq!(Vec::from_iter(unknown), ["COMET"]);
        assert_eq!([21, 40].map(name_of_code), [Some("ICRS"), Some("SUN")]);
    }

    #[test]
    fn atomic_time_is_ahead_by_the_leap_seconds() {
        let time = 58_000.25 * DAYSEC;
        let view = Viewpoint::new(time + 37.0, "TAI", None);
        assert!((view.utc * DAYSEC - time).abs() < 1e-3);
        assert!((view.tt * DAYSEC - time - 69.184).abs() < 1e-3);
    }
}
