//! Reads sky images and cubes.

use std::path::Path;

use ndarray::Array2;

use super::cube::Cube;
use super::{LinearAxis, SkyGrid};
use crate::Result;

/// An image or a cube on disk, whose planes are read one at a time.
#[derive(Clone, Debug)]
pub struct ImageFile {
    /// The pixels.
    pub grid: SkyGrid,
    /// The frequency of each plane in Hz, if the file has that axis.
    pub frequencies: Option<LinearAxis>,
    /// The FITS code of each plane on the STOKES axis. Stokes I if the file has no such axis.
    pub stokes: Vec<i32>,
    /// The planes from one frequency to the next, and from one Stokes parameter to the next.
    strides: [usize; 2],
    cube: Cube,
}

impl ImageFile {
    /// Reads the header. The frequency and Stokes axes may be absent, or in either order.
    pub fn open(path: &Path) -> Result<Self> {
        let cube = Cube::open(path)?;
        let (mut frequencies, mut stokes, mut strides) = (None, vec![1], [0, 0]);
        let mut stride = 1;
        for axis in 2..cube.lengths.len() {
            let name = cube.axis_name(axis);
            if name.starts_with("FREQ") {
                (frequencies, strides[0]) = (Some(cube.axis(axis)?), stride);
            } else if name == "STOKES" {
                stokes = cube
                    .axis(axis)?
                    .values()
                    .map(|code| code.round() as i32)
                    .collect();
                strides[1] = stride;
            } else if cube.lengths[axis] > 1 {
                return Err(
                    cube.problem(format!("axis {} is {name:?}, not FREQ or STOKES", axis + 1))
                );
            }
            stride *= cube.lengths[axis];
        }
        Ok(Self {
            grid: cube.grid()?,
            frequencies,
            stokes,
            strides,
            cube,
        })
    }

    /// Where the file lies.
    pub fn path(&self) -> &Path {
        &self.cube.path
    }

    /// The value of a numeric key.
    pub fn number(&self, key: &str) -> Option<f64> {
        self.cube.number(key)
    }

    /// The value of a text key.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.cube.text(key)
    }

    /// Reads one plane as [y, x], by its indices on the frequency and Stokes axes.
    pub fn plane(&self, frequency: usize, stokes: usize) -> Result<Array2<f32>> {
        let pixels = self
            .cube
            .read_planes(frequency * self.strides[0] + stokes * self.strides[1], 1)?;
        Array2::from_shape_vec((self.grid.height, self.grid.width), pixels)
            .map_err(|error| self.cube.problem(error))
    }
}
