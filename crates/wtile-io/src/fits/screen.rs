//! A-term screens: direction-dependent gains on a grid of the sky.

use std::path::Path;

use ndarray::{Array3, Array6};

use super::cube::Cube;
use super::header::Header;
use super::{LinearAxis, SkyGrid};
use crate::Result;

/// What a screen's values mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScreenKind {
    /// Total electron content, in TEC units. It has one part and one frequency plane.
    Tec,
    /// Diagonal Jones matrices, in four parts: Re XX, Im XX, Re YY, Im YY.
    Diagonal,
}

impl ScreenKind {
    /// The axes after RA and DEC, fastest first.
    fn axes(self) -> &'static [&'static str] {
        match self {
            Self::Tec => &["ANTENNA", "FREQ", "TIME"],
            Self::Diagonal => &["MATRIX", "ANTENNA", "FREQ", "TIME"],
        }
    }
}

/// The content of one screen file.
#[derive(Clone, Debug, PartialEq)]
pub struct Screen {
    /// What the values mean.
    pub kind: ScreenKind,
    /// The pixels.
    pub grid: SkyGrid,
    /// The frequency of each plane, in Hz.
    pub frequencies: LinearAxis,
    /// The time of each plane, in MJD seconds.
    pub times: LinearAxis,
    /// [time, frequency, antenna, part, y, x]. A screen with one antenna serves all.
    pub values: Array6<f32>,
}

/// A screen on disk, whose planes are read as they are needed.
#[derive(Clone, Debug)]
pub struct ScreenFile {
    /// What the values mean.
    pub kind: ScreenKind,
    /// The pixels.
    pub grid: SkyGrid,
    /// The number of antennas. A single one serves all.
    pub antennas: usize,
    /// The frequency of each plane, in Hz.
    pub frequencies: LinearAxis,
    /// The time of each plane, in MJD seconds.
    pub times: LinearAxis,
    parts: usize,
    cube: Cube,
}

impl ScreenFile {
    /// Reads the header of a file that holds a screen of the given kind.
    pub fn open(path: &Path, kind: ScreenKind) -> Result<Self> {
        let cube = Cube::open(path)?;
        let grid = cube.grid()?;
        let (expected, axes) = (kind.axes(), cube.lengths.len());
        let names: Vec<_> = (2..axes).map(|axis| cube.axis_name(axis)).collect();
        if names != expected {
            return Err(cube.problem(format!(
                "its axes after RA and DEC are [{}], but this type of screen has [{}]",
                names.join(", "),
                expected.join(", ")
            )));
        }
        let (frequencies, times) = (cube.axis(axes - 2)?, cube.axis(axes - 1)?);
        let parts = match kind {
            ScreenKind::Tec if frequencies.len != 1 => {
                return Err(cube.problem(format!(
                    "a TEC screen has one FREQ plane, not {}",
                    frequencies.len
                )));
            }
            ScreenKind::Diagonal if cube.lengths[2] != 4 => {
                return Err(cube.problem(format!(
                    "a diagonal screen has 4 MATRIX planes, not {}",
                    cube.lengths[2]
                )));
            }
            ScreenKind::Tec => 1,
            ScreenKind::Diagonal => 4,
        };
        let antennas = cube.lengths[axes - 3];
        Ok(Self {
            kind,
            grid,
            antennas,
            frequencies,
            times,
            parts,
            cube,
        })
    }

    /// The values of one antenna at one index of time and frequency, as [part, y, x].
    pub fn planes(&self, time: usize, frequency: usize, antenna: usize) -> Result<Array3<f32>> {
        let first =
            ((time * self.frequencies.len + frequency) * self.antennas + antenna) * self.parts;
        let values = self.cube.read_planes(first, self.parts)?;
        Array3::from_shape_vec((self.parts, self.grid.height, self.grid.width), values)
            .map_err(|error| self.cube.problem(error))
    }

    /// The whole screen.
    pub fn read(&self) -> Result<Screen> {
        let Self {
            kind,
            grid,
            antennas,
            frequencies,
            times,
            parts,
            ref cube,
        } = *self;
        let shape = (
            times.len,
            frequencies.len,
            antennas,
            parts,
            grid.height,
            grid.width,
        );
        let values = cube.read_planes(0, cube.lengths[2..].iter().product())?;
        let values = Array6::from_shape_vec(shape, values).map_err(|error| cube.problem(error))?;
        Ok(Screen {
            kind,
            grid,
            frequencies,
            times,
            values,
        })
    }
}

impl Screen {
    /// Writes the screen. The file takes its name only once it is whole.
    pub fn write(&self, path: &Path) -> Result<()> {
        let (_, _, antennas, parts, _, _) = self.values.dim();
        let indices = |len| LinearAxis {
            first: 0.0,
            step: 1.0,
            len,
        };
        let mut header = Header::new(&self.grid);
        if self.kind == ScreenKind::Diagonal {
            header.axis("MATRIX", "", indices(parts));
        }
        header.axis("ANTENNA", "", indices(antennas));
        header.axis("FREQ", "Hz", self.frequencies);
        header.axis("TIME", "s", self.times);
        header.number("EQUINOX", 2000.0);
        header.write(path, self.values.as_standard_layout().as_slice())
    }
}
