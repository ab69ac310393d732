//! Where the Sun, the Moon and the planets are, by SOFA's series. Lengths are in au.

use sofars::consts::{DC, DJM0};
use sofars::{eph, vm};

use crate::Direction;

const OUT_OF_RANGE: &str = "its time is not between the years 1900 and 2100";
/// In SOFA's order.
const PLANETS: [&str; 8] = [
    "MERCURY", "VENUS", "", "MARS", "JUPITER", "SATURN", "URANUS", "NEPTUNE",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Body {
    Sun,
    Moon,
    Planet(i32),
}

pub(crate) struct Earth {
    pub from_sun: [f64; 3],
    /// About the barycentre, in au a day.
    pub velocity: [f64; 3],
}

impl Earth {
    /// `tt` is an MJD.
    pub fn at(tt: f64) -> Result<Self, &'static str> {
        let ([from_sun, _], [_, velocity]) = eph::epv00(DJM0, tt).ok_or(OUT_OF_RANGE)?;
        Ok(Self { from_sun, velocity })
    }
}

impl Body {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "" => None,
            "SUN" => Some(Self::Sun),
            "MOON" => Some(Self::Moon),
            _ => (PLANETS.iter().zip(1..))
                .find_map(|(&its, number)| (its == name).then_some(Self::Planet(number))),
        }
    }

    /// Its place among the stars from the Earth's centre, where it was when the light left it.
    pub fn direction(self, tt: f64) -> Result<Direction, &'static str> {
        let earth = Earth::at(tt)?.from_sun;
        let mut offset = [0.0; 3];
        for _ in 0..3 {
            let then = tt - vm::pm(offset) / DC;
            let from_sun = match self {
                Self::Sun => [0.0; 3],
                Self::Moon => vm::ppp(&Earth::at(then)?.from_sun, &eph::moon98(DJM0, then)[0]),
                Self::Planet(number) => {
                    let found = eph::plan94(DJM0, then, number);
                    found.map_err(|_| OUT_OF_RANGE)?.0[0]
                }
            };
            offset = vm::pmp(&from_sun, &earth);
        }
        Ok(Direction::along(offset))
    }
}
