//! The lattice of W-tiles.
//!
//! Subgrids are added into *leaves*. Leaves are shifted in w to the centre of their *branch* and
//! added into it, and branches are shifted to w = 0 and added into the grid.

use super::field::Field;
use super::subgrid::SubgridLayout;

/// Cells by which a leaf may spread on its way to the branch's w. More make fewer branches but
/// larger transforms.
const LEAF_PADDING: f64 = 35.0;
/// Leaves along u and v in a branch.
const LEAVES_PER_BRANCH: usize = 4;
/// A leaf's rows are a multiple of this many cells, so that a GPU adds to whole 32-byte sectors.
const ROW_ALIGNMENT: usize = 4;
/// Cells by which a screen spreads a tile beyond where its slope moves it.
const SCREEN_TAIL: f64 = 2.0;
/// The widest that w may spread a sample, in cells, and the largest w at all, in wavelengths.
/// Within them `f64` keeps every phase.
const MAX_SPREAD: f64 = (1 << 20) as f64;
const MAX_W: f64 = 1e11;

/// The two kinds of tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TileLevel {
    /// Holds subgrids.
    Leaf = 0,
    /// Holds leaves.
    Branch = 1,
}

/// A tile's place in its lattice along u, v and w.
pub(crate) type TileKey = [i32; 3];

/// The array in which tiles are shifted in w.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Window {
    /// Cells along u and v. A tile sits at the start, and wraps if it is larger.
    pub size: [usize; 2],
    /// Cells by which the shifted tile may begin before the start, wrapping to the end.
    pub padding: [usize; 2],
    /// Cells of the shifted tile: the patch that meets the branch or the grid.
    pub extent: [usize; 2],
    /// False where the shift is zero and the tile passes straight through.
    pub transformed: bool,
}

impl Window {
    /// The values in one such array.
    pub fn pixels(&self) -> usize {
        self.size[0] * self.size[1]
    }

    fn straight(size: [usize; 2]) -> Self {
        Self {
            size,
            padding: [0; 2],
            extent: size,
            transformed: false,
        }
    }
}

/// The sizes of the tiles of a plan.
#[derive(Clone, Debug)]
pub struct TileLayout {
    /// Boxes along u and v in a leaf.
    pub leaf_boxes: usize,
    /// In wavelengths.
    pub leaf_thickness: f64,
    /// Leaves along w in a branch. It is odd.
    pub leaf_layers: usize,
    /// Cells from one leaf to the next, and before the first box of a leaf.
    leaf_stride: usize,
    leaf_margin: usize,
    sizes: [[usize; 2]; 2],
    leaf_window: Window,
    /// Cells by which one wavelength of w spreads a tile.
    slope: f64,
    grid: [usize; 2],
    /// On the whole sky a branch is one whole w plane.
    whole_sky: bool,
}

/// Window sizes: few, since each costs an FFT plan and only equal sizes share a transform.
fn window_sizes() -> impl Iterator<Item = usize> {
    (6..40).flat_map(|power| [4 << power, 5 << power, 6 << power])
}

fn window_size(least: usize) -> usize {
    window_sizes()
        .find(|&size| size >= least)
        .unwrap_or(usize::MAX)
}

impl TileLayout {
    pub(super) fn new(field: &Field, subgrid: &SubgridLayout) -> Self {
        let whole_sky = field.whole_sky_depth.is_some();
        // What is cut off along one axis stays where it was on the other, so the padding there matters less.
        let slope = field.slope([1.0, 0.25]);
        let leaf_thickness = subgrid.slab_thickness * subgrid.slabs as f64;
        let step = slope * leaf_thickness;
        let layers_a_side = match whole_sky {
            true => 0,
            false => ((LEAF_PADDING / step) as usize).clamp(1, 8),
        };
        let padding = (step * layers_a_side as f64 + SCREEN_TAIL).ceil() as usize;
        let overlap = subgrid.cells - subgrid.box_cells;
        let size = window_size((2 * (overlap + 2 * padding)).max(2 * subgrid.cells) - 16);
        let leaf_boxes =
            ((size - 2 * padding) / ROW_ALIGNMENT * ROW_ALIGNMENT - overlap) / subgrid.box_cells;
        let leaf_stride = leaf_boxes * subgrid.box_cells;
        let leaf = (leaf_stride + overlap).next_multiple_of(ROW_ALIGNMENT);
        let extent = leaf + 2 * padding;
        let branch = [extent + (LEAVES_PER_BRANCH - 1) * leaf_stride; 2];
        Self {
            leaf_boxes,
            leaf_thickness,
            leaf_layers: 2 * layers_a_side + 1,
            leaf_stride,
            leaf_margin: subgrid.margin,
            sizes: [[leaf; 2], if whole_sky { field.grid } else { branch }],
            leaf_window: Window {
                size: [size; 2],
                padding: [padding; 2],
                extent: [extent; 2],
                transformed: true,
            },
            slope,
            grid: field.grid,
            whole_sky,
        }
    }

    /// The cells that a tile stores, along u and v. Tiles are `[u, v]`.
    pub fn size(&self, level: TileLevel) -> [usize; 2] {
        self.sizes[level as usize]
    }

    /// The values in one plane of a tile.
    pub fn pixels(&self, level: TileLevel) -> usize {
        self.size(level).iter().product()
    }

    /// The branch that holds a leaf.
    pub(crate) fn branch_of(&self, [u, v, w]: TileKey) -> TileKey {
        if self.whole_sky {
            return [0, 0, w];
        }
        let (across, layers) = (LEAVES_PER_BRANCH as i32, self.leaf_layers as i32);
        [
            u.div_euclid(across),
            v.div_euclid(across),
            (w + layers / 2).div_euclid(layers),
        ]
    }

    /// The wavelengths from a tile's w to that of its branch, or to the grid's.
    pub(crate) fn shift(&self, level: TileLevel, key: TileKey) -> f64 {
        let layers = self.leaf_layers as i32;
        let steps = match level {
            TileLevel::Leaf => key[2] - self.branch_of(key)[2] * layers,
            TileLevel::Branch => key[2] * layers,
        };
        f64::from(steps) * self.leaf_thickness
    }

    /// The grid cell, not yet wrapped, of a tile's first value.
    fn first_cell(&self, level: TileLevel, key: TileKey, axis: usize) -> i64 {
        let leaf = |index: i64| index * self.leaf_stride as i64 - self.leaf_margin as i64;
        let index = i64::from(key[axis]);
        match level {
            TileLevel::Leaf => leaf(index),
            TileLevel::Branch if self.whole_sky => 0,
            TileLevel::Branch => {
                leaf(index * LEAVES_PER_BRANCH as i64) - self.leaf_window.padding[axis] as i64
            }
        }
    }

    /// Where the patch of a tile shifted in `window` begins, in its branch or in the grid.
    pub(crate) fn patch_origin(&self, level: TileLevel, key: TileKey, window: &Window) -> [u32; 2] {
        [0, 1].map(|axis| {
            let first = self.first_cell(level, key, axis) - window.padding[axis] as i64;
            let (base, period) = match level {
                TileLevel::Leaf => (
                    self.first_cell(TileLevel::Branch, self.branch_of(key), axis),
                    self.size(TileLevel::Branch)[axis],
                ),
                TileLevel::Branch => (0, self.grid[axis]),
            };
            (first - base).rem_euclid(period as i64) as u32
        })
    }

    /// The window for shifting a tile by `w` wavelengths.
    pub fn window(&self, level: TileLevel, w: f64) -> Window {
        let stored = self.size(level);
        if level == TileLevel::Branch && self.whole_sky {
            return self.branch_window(usize::MAX);
        }
        if w == 0.0 {
            return Window::straight(stored);
        }
        match level {
            TileLevel::Leaf => self.leaf_window,
            TileLevel::Branch => {
                let padding = (w.abs().min(MAX_W) * self.slope + SCREEN_TAIL).ceil() as usize;
                self.branch_window(window_size(stored[0] + 2 * padding))
            }
        }
    }

    fn branch_window(&self, size: usize) -> Window {
        // A window as large as the periodic grid is exact for any w, so none need be larger.
        let size = self.grid.map(|grid| grid.min(size));
        let stored = self.size(TileLevel::Branch);
        Window {
            size,
            padding: [0, 1].map(|axis| size[axis].saturating_sub(stored[axis]) / 2),
            extent: size,
            transformed: true,
        }
    }

    fn branch_thickness(&self) -> f64 {
        self.leaf_thickness * self.leaf_layers as f64
    }

    /// The pixels of the largest window that samples up to `max_w` wavelengths need.
    pub(crate) fn window_pixels(&self, max_w: f64) -> usize {
        let thickness = self.branch_thickness();
        let outermost = (max_w / thickness + 0.501).floor() * thickness;
        let windows = [0.0, outermost].map(|w| self.window(TileLevel::Branch, w).pixels());
        self.leaf_window.pixels().max(windows[0]).max(windows[1])
    }

    /// The largest |w| in wavelengths that windows of `pixels` can take.
    pub(crate) fn max_w(&self, pixels: usize) -> f64 {
        let limit = MAX_W
            .min(MAX_SPREAD / self.slope)
            .min(MAX_SPREAD * self.branch_thickness());
        if self.branch_window(usize::MAX).pixels() <= pixels {
            return limit;
        }
        let fitting =
            window_sizes().take_while(|&size| self.branch_window(size).pixels() <= pixels);
        let spare = fitting
            .last()
            .unwrap_or(0)
            .saturating_sub(self.size(TileLevel::Branch)[0]);
        let shift = ((spare / 2) as f64 - SCREEN_TAIL).max(0.0) / self.slope;
        let thickness = self.branch_thickness();
        limit.min(((shift / thickness).floor() + 0.4995) * thickness)
    }

    /// An upper bound on the tiles within `reach` of the origin: cells along U and V, and wavelengths.
    pub(crate) fn count_within(&self, level: TileLevel, reach: [f64; 3]) -> f64 {
        let (stride, thickness) = match level {
            TileLevel::Leaf => (self.leaf_stride as f64, self.leaf_thickness),
            TileLevel::Branch if self.whole_sky => (f64::MAX, self.leaf_thickness),
            TileLevel::Branch => (
                (self.leaf_stride * LEAVES_PER_BRANCH) as f64,
                self.branch_thickness(),
            ),
        };
        let a_side = |axis: usize| (reach[axis] / stride).floor() + 1.0;
        2.0 * a_side(0) * a_side(1) * (2.0 * (reach[2] / thickness).round() + 1.0)
    }
}
