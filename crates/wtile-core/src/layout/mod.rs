//! Everything about a plan that follows from the image, the accuracy and the A-terms' support.
//!
//! A layout is plain data. It does not depend on the rows, and any layout runs on any backend in
//! both directions.

mod accuracy;
mod basis;
mod field;
mod subgrid;
mod tile;
mod w_planes;

use std::fmt;

pub use accuracy::{Accuracy, EPSILON_RANGE};
pub use basis::Basis;
pub(crate) use basis::spread;
pub use field::{Curvature, Field};
pub use subgrid::{NODE_COUNTS, SubgridCosts, SubgridLayout};
pub(crate) use tile::TileKey;
pub use tile::{TileLayout, TileLevel, Window};
pub use w_planes::WKernel;

use crate::geometry::ImageGeometry;
use crate::polarization::Mixing;
use crate::{Error, Result};

/// The sizes and tables of a plan.
#[derive(Clone, Debug)]
pub struct Layout {
    /// What the accuracy needs.
    pub accuracy: Accuracy,
    /// The image and its padding.
    pub field: Field,
    /// From correlations to planes.
    pub mixing: Mixing,
    /// The boxes and their subgrids.
    pub subgrid: SubgridLayout,
    /// The W-tiles.
    pub tiles: TileLayout,
    /// For x and y: the reciprocal of the taper at each pixel.
    pub taper_correction: [Vec<f32>; 2],
    /// For each image row: its first column above the horizon, and one past its last.
    pub visible: Vec<[u32; 2]>,
}

impl Layout {
    /// A layout that suits a backend's `costs`, for A-terms `aterm_support` cells wide.
    pub fn new(
        image: ImageGeometry,
        epsilon: f64,
        mixing: Mixing,
        costs: SubgridCosts,
        aterm_support: usize,
    ) -> Result<Self> {
        image.check()?;
        let accuracy = Accuracy::new(epsilon)?;
        let field = Field::new(image, accuracy.padding);
        let subgrid = SubgridLayout::new(&field, &accuracy, costs, aterm_support);
        let subgrid = subgrid.ok_or_else(|| {
            Error::invalid(
                "the A-term support",
                aterm_support,
                "narrow enough for a subgrid",
            )
        })?;
        let correction = |pixels: usize, grid: usize| {
            let position = |pixel: usize| (pixel as f64 - (pixels / 2) as f64) / grid as f64;
            (0..pixels)
                .map(|pixel| accuracy.taper(position(pixel)).recip() as f32)
                .collect()
        };
        let visible = (0..image.height).map(|y| image.visible_columns(y));
        Ok(Self {
            taper_correction: [
                correction(image.width, field.grid[0]),
                correction(image.height, field.grid[1]),
            ],
            visible: visible
                .map(|columns| [columns.start as u32, columns.end as u32])
                .collect(),
            tiles: TileLayout::new(&field, &subgrid),
            accuracy,
            field,
            mixing,
            subgrid,
        })
    }

    /// The rows of one plane of the grid, which is `[u, v]`. Images are real, so it keeps only
    /// u from 0 to half the period; other cells are mirrored and conjugated.
    pub fn grid_rows(&self) -> usize {
        self.field.grid[0] / 2 + 1
    }

    /// The values in all planes of the grid.
    pub fn grid_values(&self) -> usize {
        self.mixing.planes() * self.grid_rows() * self.field.grid[1]
    }

    /// `[plane, y, x]`.
    pub fn image_shape(&self) -> [usize; 3] {
        [
            self.mixing.planes(),
            self.field.image.height,
            self.field.image.width,
        ]
    }

    /// The largest |U| and |V| in cells, and |w|, of samples within `reach` wavelengths.
    pub(crate) fn reach_in_cells(&self, reach: [f64; 3]) -> [f64; 3] {
        let Curvature { span, tilt, .. } = self.field.curvature;
        let cells = |axis: usize| (reach[axis] + reach[2] * tilt[axis].abs()) * span[axis].abs();
        [
            cells(0),
            cells(1),
            reach[2] + f64::from(self.subgrid.w_kernel.half_width),
        ]
    }

    /// The values of one antenna's A-term in one slot.
    pub fn aterm_values(&self) -> usize {
        self.mixing.jones_elements() * self.subgrid.node_count()
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (image, grid, subgrid) = (&self.field.image, self.field.grid, &self.subgrid);
        let (planes, epsilon) = (&self.mixing.polarizations, self.accuracy.epsilon);
        writeln!(
            out,
            "image     {} x {} of {planes:?}, epsilon {epsilon:e}",
            image.width, image.height
        )?;
        writeln!(out, "grid      {} x {}", grid[0], grid[1])?;
        writeln!(
            out,
            "subgrids  {} nodes, {} cells, boxes of {} cells by {:.3e} wavelengths, {} term(s)",
            subgrid.nodes, subgrid.cells, subgrid.box_cells, subgrid.slab_thickness, subgrid.terms
        )?;
        if let Some(kind) = self.mixing.jones {
            writeln!(
                out,
                "A-terms   {kind:?}, support {} cells",
                subgrid.aterm_support
            )?;
        }
        let [leaf, branch] =
            [TileLevel::Leaf, TileLevel::Branch].map(|level| self.tiles.size(level));
        match subgrid.w_kernel.taps {
            0 => write!(
                out,
                "W-tiles   leaves of {} cells by {} slabs, branches of {} cells by {} leaves",
                leaf[0], subgrid.slabs, branch[0], self.tiles.leaf_layers
            ),
            taps => write!(out, "w planes  whole sky, each sample on {taps} planes"),
        }
    }
}
