//! An image of the sky with further axes, in any order.

use std::path::Path;

use ndarray::Array2;

use super::array::StoredArray;
use super::axes::{Axis, check_separable};
use super::keywords::Keywords;
use super::sky_map::SkyMap;
use crate::Result;

/// A FITS file whose header has been read.
#[derive(Clone, Debug)]
pub(super) struct Cube {
    pub keywords: Keywords,
    pub sky: SkyMap,
    /// The axes beside the sky's, with those of one pixel that only the coordinates have.
    pub axes: Vec<Axis>,
    array: StoredArray,
}

impl Cube {
    pub fn open(path: &Path) -> Result<Self> {
        let (array, keywords) = StoredArray::open(path)?;
        let named = (keywords.keys()).filter_map(|key| key.strip_prefix("CTYPE")?.parse().ok());
        let count = named.fold(array.lengths.len(), usize::max);
        let axis = |index: usize| {
            Ok(Axis {
                number: index + 1,
                name: keywords.name(&format!("CTYPE{}", index + 1))?,
                len: array.lengths.get(index).copied().unwrap_or(1),
                stride: 0,
            })
        };
        let mut axes = (0..count).map(axis).collect::<Result<Vec<_>>>()?;
        let position = |stem| {
            let mut stored = axes[..array.lengths.len()].iter();
            stored.position(|axis| axis.kind() == stem)
        };
        let (Some(ra), Some(dec)) = (position("RA"), position("DEC")) else {
            let [first, second] = ["CTYPE1", "CTYPE2"].map(|key| keywords.quote(key));
            return Err(keywords.problem(format!(
                "it has {first} and {second}, and no pair of axes such as RA---SIN and DEC--SIN"
            )));
        };
        let sky_axes = [&axes[ra], &axes[dec]];
        check_separable(&keywords, sky_axes.map(|axis| axis.number))?;
        let sky = SkyMap::read(&keywords, sky_axes)?;

        axes.retain(|axis| ![ra, dec].contains(&(axis.number - 1)));
        let mut stride = 1;
        for axis in &mut axes {
            axis.stride = stride;
            stride *= axis.len;
        }
        Ok(Self {
            array: array.in_planes_of([ra, dec])?,
            keywords,
            sky,
            axes,
        })
    }

    /// The axis that passes a test, if there is one.
    pub fn axis(&self, test: impl Fn(&Axis) -> bool) -> Result<Option<&Axis>> {
        let mut found = self.axes.iter().filter(|axis| test(axis));
        match (found.next(), found.next()) {
            (Some(first), Some(second)) => Err(self.keywords.refusal(
                &second.key("CTYPE"),
                format!("axis {} is of the same kind", first.number),
            )),
            (first, _) => Ok(first),
        }
    }

    /// An axis of several pixels that is none of these.
    pub fn stray_axis(&self, known: &[Option<&Axis>]) -> Option<&Axis> {
        (self.axes.iter()).find(|&axis| axis.len > 1 && !known.contains(&Some(axis)))
    }

    /// Reads one plane as [y, x], where x is on the axis of right ascension. Blank pixels are NaN.
    pub fn plane(&self, index: usize) -> Result<Array2<f32>> {
        let [width, height] = self.sky.size;
        Array2::from_shape_vec((height, width), self.array.read_plane(index)?)
            .map_err(|error| self.keywords.problem(error))
    }
}
