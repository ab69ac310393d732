//! Where the Sun, the Moon and the planets are, by SOFA's series. Lengths are in au.

use sofars::consts::{DC, DJC, DJM00, DJM0};
use sofars::{eph, vm};

use crate::Direction;
use crate::sky::rotation;

const OUT_OF_RANGE: &str = "its time is not between the years 1900 and 2100";
/// In SOFA's order.
const PLANETS: [&str; 8] = [
    "MERCURY", "VENUS", "", "MARS", "JUPITER", "SATURN", "URANUS", "NEPTUNE",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Body {
    Sun,
    Moon,
    Pluto,
    Planet(i32),
}

pub(crate) struct Earth {
    pub from_sun: [f64; 3],
    from_barycentre: [f64; 3],
    /// About the barycentre, in au a day.
    pub velocity: [f64; 3],
}

impl Earth {
    /// `tt` is an MJD.
    pub fn at(tt: f64) -> Result<Self, &'static str> {
        let ([from_sun, _], [from_barycentre, velocity]) =
            eph::epv00(DJM0, tt).ok_or(OUT_OF_RANGE)?;
        Ok(Self {
            from_sun,
            from_barycentre,
            velocity,
        })
    }
}

impl Body {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "" => None,
            "SUN" => Some(Self::Sun),
            "PLUTO" => Some(Self::Pluto),
            "MOON" => Some(Self::Moon),
            _ => (PLANETS.iter().zip(1..))
                .find_map(|(&its, number)| (its == name).then_some(Self::Planet(number))),
        }
    }

    /// Its place among the stars from the Earth's centre, where it was when the light left it.
    pub fn direction(self, tt: f64) -> Result<Direction, &'static str> {
        let earth = Earth::at(tt)?;
        let mut offset = [0.0; 3];
        for _ in 0..3 {
            let then = tt - vm::pm(offset) / DC;
            let from_sun = match self {
                Self::Sun => [0.0; 3],
                Self::Moon => vm::ppp(&Earth::at(then)?.from_sun, &eph::moon98(DJM0, then)[0]),
                Self::Pluto => vm::ppp(
                    &pluto(then),
                    &vm::pmp(&earth.from_sun, &earth.from_barycentre),
                ),
                Self::Planet(number) => {
                    let found = eph::plan94(DJM0, then, number);
                    found.map_err(|_| OUT_OF_RANGE)?.0[0]
                }
            };
            offset = vm::pmp(&from_sun, &earth.from_sun);
        }
        Ok(Direction::along(offset))
    }
}

/// About the barycentre. SOFA lacks it, so this is an ellipse fitted to DE405 from 1960 to 2060.
fn pluto(tt: f64) -> [f64; 3] {
    let (axis, eccentricity) = (39.4906807, 0.2490327f64);
    let mean_anomaly = 0.2590654 + 2.5334243 * (tt - DJM00) / DJC;
    let anomaly = (0..16).fold(mean_anomaly, |guess, _| {
        mean_anomaly + eccentricity * guess.sin()
    });
    let in_plane = [
        anomaly.cos() - eccentricity,
        (1.0 - eccentricity.powi(2)).sqrt() * anomaly.sin(),
        0.0,
    ];
    let axes = rotation(&[(vm::rz, 0.7678209), (vm::rx, 0.4092824), (vm::rz, 3.201194)]);
    let mut position = [0.0; 3];
    vm::trxp(&axes, &vm::sxp(axis, &in_plane), &mut position);
    position
}
