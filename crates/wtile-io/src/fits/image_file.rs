//! Reads sky images and cubes.

use std::path::Path;

use ndarray::Array2;

use super::cube::Cube;
use super::pixel_unit::{FluxUnit, flux_unit};
use super::sky_map::{Orientation, askew_keys};
use super::spectral::{frequencies, is_spectral, spectral_frame};
use super::{LinearAxis, SkyGrid, SkyMap};
use crate::Result;

/// An image or a cube on disk, whose planes are read one at a time.
#[derive(Clone, Debug)]
pub struct ImageFile {
    /// The pixels, with east to the left and north up however they are stored.
    pub grid: SkyGrid,
    /// The frequency of each plane in Hz, if the file has that axis.
    pub frequencies: Option<LinearAxis>,
    /// The frame of the frequencies as SPECSYS names it, where that is known.
    pub spectral_frame: Option<String>,
    /// The FITS code of each plane on the STOKES axis. Stokes I if the file has no such axis.
    pub stokes: Vec<i32>,
    /// The planes from one frequency to the next, and from one Stokes parameter to the next.
    strides: [usize; 2],
    orientation: Orientation,
    cube: Cube,
}

impl ImageFile {
    /// Reads the header. The axes may be in any order, and all but the sky's may be absent.
    pub fn open(path: &Path) -> Result<Self> {
        let cube = Cube::open(path)?;
        let keywords = &cube.keywords;
        let (grid, orientation) = cube.sky.upright().ok_or_else(|| {
            keywords.problem(format!(
                "{}: the pixels must be in the SIN projection, with no slant, and no rotation but quarter turns",
                askew_keys(keywords)
            ))
        })?;
        let spectral = cube.axis(is_spectral)?;
        let polarization = cube.axis(|axis| axis.name == "STOKES")?;
        if let Some(axis) = cube.stray_axis(&[spectral, polarization]) {
            let reason = format!("axis {} is not FREQ or STOKES", axis.number);
            return Err(keywords.refusal(&axis.key("CTYPE"), reason));
        }
        let mut stokes = vec![1];
        if let Some(axis) = polarization {
            let codes = axis.values(keywords, 1.0)?;
            if codes
                .values()
                .any(|code| (code - code.round()).abs() > 1e-6)
            {
                return Err(keywords.refusal(&axis.key("CRVAL"), "STOKES values must be whole"));
            }
            stokes = codes.values().map(|code| code.round() as i32).collect();
        }
        if stokes.contains(&3) && !["", "IAU"].contains(&&keywords.name("POLCCONV")?[..]) {
            return Err(keywords.refusal("POLCCONV", "Stokes U must have the IAU's sign"));
        }
        Ok(Self {
            grid,
            frequencies: spectral
                .map(|axis| frequencies(keywords, axis))
                .transpose()?,
            spectral_frame: spectral.map_or(Ok(None), |axis| spectral_frame(keywords, axis))?,
            stokes,
            strides: [spectral, polarization].map(|axis| axis.map_or(0, |axis| axis.stride)),
            orientation,
            cube,
        })
    }

    /// Where the file lies.
    pub fn path(&self) -> &Path {
        &self.cube.keywords.path
    }

    /// The pixels as they are stored, and their frame.
    pub fn sky(&self) -> &SkyMap {
        &self.cube.sky
    }

    /// The unit of the pixels, if they are fluxes as a model's are.
    pub fn flux_unit(&self) -> Result<FluxUnit> {
        flux_unit(&self.cube.keywords)
    }

    /// The value of a numeric key.
    pub fn number(&self, key: &str) -> Option<f64> {
        self.cube.keywords.number(key).ok()?
    }

    /// The value of a text key.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.cube.keywords.text(key).ok()?
    }

    /// A key and its value, for a message.
    pub fn quote(&self, key: &str) -> String {
        self.cube.keywords.quote(key)
    }

    /// Reads one plane as [y, x], by its indices on the frequency and Stokes axes.
    pub fn plane(&self, frequency: usize, stokes: usize) -> Result<Array2<f32>> {
        let index = frequency * self.strides[0] + stokes * self.strides[1];
        Ok(self.orientation.apply(self.cube.plane(index)?))
    }
}
