//! A-term screens: direction-dependent gains on a grid of the sky.

use std::path::Path;

use ndarray::{Array3, Array6, s};

use super::cube::Cube;
use super::header::Header;
use super::pixel_unit::screen_scale;
use super::spectral::{frequencies, is_spectral, spectral_frame};
use super::{LinearAxis, SkyGrid, SkyMap};
use crate::Result;

/// What a screen's values mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScreenKind {
    /// Total electron content, in TEC units. It has one part and one frequency plane.
    Tec,
    /// Diagonal Jones matrices, in four parts: Re XX, Im XX, Re YY, Im YY.
    Diagonal,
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
    /// The number of antennas. A single one serves all.
    pub antennas: usize,
    /// The frequency of each plane, in Hz. Without that axis there is one plane, at zero.
    pub frequencies: LinearAxis,
    /// The frame of the frequencies as SPECSYS names it, where that is known.
    pub spectral_frame: Option<String>,
    /// The time of each plane, in MJD seconds. Without that axis there is one plane, at zero.
    pub times: LinearAxis,
    parts: usize,
    /// The planes from one time, frequency, antenna and part to the next.
    strides: [usize; 4],
    scale: f32,
    cube: Cube,
}

impl ScreenFile {
    /// Reads the header of a file that holds a screen of the given kind. Its axes may be in any
    /// order, and it is constant along one that is absent.
    pub fn open(path: &Path, kind: ScreenKind) -> Result<Self> {
        let cube = Cube::open(path)?;
        let keywords = &cube.keywords;
        let time = cube.axis(|axis| ["TIME", "UTC"].contains(&&axis.name[..]))?;
        let spectral = cube.axis(is_spectral)?;
        let antenna = cube.axis(|axis| axis.name == "ANTENNA")?;
        let matrix = cube.axis(|axis| axis.name == "MATRIX")?;
        let axes = [time, spectral, antenna, matrix];
        if let Some(axis) = cube.stray_axis(&axes) {
            let reason = "a screen's axes after RA and DEC are MATRIX, ANTENNA, FREQ and TIME";
            return Err(keywords.refusal(&axis.key("CTYPE"), reason));
        }
        for axis in [antenna, matrix].into_iter().flatten() {
            if axis.len > 1
                && keywords
                    .number(&axis.key("CDELT"))?
                    .is_some_and(|step| step < 0.0)
            {
                return Err(keywords.refusal(&axis.key("CDELT"), "this axis must count upwards"));
            }
        }
        let [_, channels, antennas, parts] = axes.map(|axis| axis.map_or(1, |axis| axis.len));
        let expected = match kind {
            ScreenKind::Tec if parts != 1 || channels != 1 => "a TEC screen has one of each",
            ScreenKind::Diagonal if parts != 4 => "a diagonal screen has 4 MATRIX planes",
            _ => "",
        };
        if !expected.is_empty() {
            return Err(keywords.problem(format!(
                "its axes after RA and DEC have {parts} MATRIX and {channels} FREQ planes, but {expected}"
            )));
        }
        let constant = LinearAxis::single(0.0, 0.0);
        Ok(Self {
            kind,
            antennas,
            frequencies: spectral.map_or(Ok(constant), |axis| frequencies(keywords, axis))?,
            spectral_frame: spectral.map_or(Ok(None), |axis| spectral_frame(keywords, axis))?,
            times: time.map_or(Ok(constant), |axis| axis.times(keywords))?,
            parts,
            strides: axes.map(|axis| axis.map_or(0, |axis| axis.stride)),
            scale: screen_scale(keywords, kind)? as f32,
            cube,
        })
    }

    /// Where the file lies.
    pub fn path(&self) -> &Path {
        &self.cube.keywords.path
    }

    /// The pixels.
    pub fn sky(&self) -> &SkyMap {
        &self.cube.sky
    }

    /// The values of one antenna at one index of time and frequency, as [part, y, x].
    pub fn planes(&self, time: usize, frequency: usize, antenna: usize) -> Result<Array3<f32>> {
        let [width, height] = self.sky().size;
        let mut planes = Array3::zeros((self.parts, height, width));
        for (part, mut plane) in planes.outer_iter_mut().enumerate() {
            let indices = [time, frequency, antenna, part].into_iter();
            let index = indices
                .zip(self.strides)
                .map(|(at, stride)| at * stride)
                .sum();
            plane.assign(&(self.cube.plane(index)? * self.scale));
        }
        Ok(planes)
    }

    /// The whole screen, if its pixels are stored as a [`SkyGrid`].
    pub fn read(&self) -> Result<Screen> {
        let problem = "its pixels are not in the SIN projection, with east left and north up";
        let grid = (self.sky().grid()).ok_or_else(|| self.cube.keywords.problem(problem))?;
        let (times, frequencies, antennas) = (self.times, self.frequencies, self.antennas);
        let mut values = Array6::zeros((
            times.len,
            frequencies.len,
            antennas,
            self.parts,
            grid.height,
            grid.width,
        ));
        for (time, frequency, antenna) in ndarray::indices((times.len, frequencies.len, antennas)) {
            let mut planes = values.slice_mut(s![time, frequency, antenna, .., .., ..]);
            planes.assign(&self.planes(time, frequency, antenna)?);
        }
        Ok(Screen {
            kind: self.kind,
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
