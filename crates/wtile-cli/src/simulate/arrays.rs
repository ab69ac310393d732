//! The built-in arrays, which are made up, and the local frame of any array.

use std::f64::consts::TAU;

use wtile_io::layout::Antenna;

const EARTH_RADIUS: f64 = 6_371_000.0;
const LATITUDE_DEGREES: f64 = -30.0;
const LONGITUDE_DEGREES: f64 = 20.0;
/// Successive turns by this angle never line up, so no two baselines are alike.
const GOLDEN_ANGLE: f64 = 2.399_963_229_728_653;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Array {
    /// 27 dishes of 25 m on three arms, 6 km across
    Arms,
    /// 64 dishes of 14 m with a dense core, 8 km across
    Spiral,
    /// 128 tiles of 4 m spread over a disc, 2 km across
    Disc,
}

impl Array {
    pub fn antennas(self) -> Vec<Antenna> {
        let (count, diameter) = match self {
            Self::Arms => (27, 25.0),
            Self::Spiral => (64, 14.0),
            Self::Disc => (128, 4.0),
        };
        let site = Site {
            longitude: LONGITUDE_DEGREES.to_radians(),
            latitude: LATITUDE_DEGREES.to_radians(),
        };
        let antenna = |index: u32| {
            let share = f64::from(index + 1) / f64::from(count);
            let (radius, bearing) = match self {
                Self::Arms => (
                    3500.0 * (f64::from(index / 3 + 1) / 9.0).powf(1.7),
                    0.1 + f64::from(index % 3) * TAU / 3.0,
                ),
                Self::Spiral => (40.0 * 110f64.powf(share), f64::from(index) * GOLDEN_ANGLE),
                Self::Disc => (1000.0 * share.powf(0.8), f64::from(index) * GOLDEN_ANGLE),
            };
            let [east, north, up] = site.axes();
            let position = [0, 1, 2].map(|i| {
                EARTH_RADIUS * up[i] + radius * (bearing.sin() * east[i] + bearing.cos() * north[i])
            });
            Antenna {
                name: format!("A{index:03}"),
                position,
                diameter,
            }
        };
        (0..count).map(antenna).collect()
    }
}

/// A point on a sphere, in radians.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub longitude: f64,
    pub latitude: f64,
}

impl Site {
    pub fn of(antenna: &Antenna) -> Self {
        let [x, y, z] = antenna.position;
        Self {
            longitude: y.atan2(x),
            latitude: z.atan2(x.hypot(y)),
        }
    }

    /// The unit vectors east, north and up. Below a source, they are its u, v and w.
    fn axes(self) -> [[f64; 3]; 3] {
        let ((sin_lon, cos_lon), (sin_lat, cos_lat)) =
            (self.longitude.sin_cos(), self.latitude.sin_cos());
        [
            [-sin_lon, cos_lon, 0.0],
            [-sin_lat * cos_lon, -sin_lat * sin_lon, cos_lat],
            [cos_lat * cos_lon, cos_lat * sin_lon, sin_lat],
        ]
    }

    /// The east, north and up of each antenna, in metres from the first.
    pub fn project(self, antennas: &[Antenna]) -> Vec<[f64; 3]> {
        let offset = |antenna: &Antenna, i: usize| antenna.position[i] - antennas[0].position[i];
        let project = |antenna| {
            self.axes()
                .map(|axis| (0..3).map(|i| axis[i] * offset(antenna, i)).sum())
        };
        antennas.iter().map(project).collect()
    }
}
