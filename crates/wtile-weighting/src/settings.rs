use crate::cells::Cells;

/// How a cell's value follows from D, the sum of the data weights in it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scheme {
    /// 1: the least noise.
    Natural,
    /// 1/D: the finest resolution.
    Uniform,
    /// 1/(1 + D·f²) with f² = (5·10^−R)² / (ΣD²/ΣD). The robustness R runs from about −2 (near
    /// uniform) to 2 (near natural).
    Briggs(f64),
}

/// The choice of imaging weights. The default is uniform, with a rank filter of 3.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weighting {
    /// The scheme.
    pub scheme: Scheme,
    /// Makes the uv cells this many times as wide.
    pub super_weight: f64,
    /// Caps a cell at this many times the mean of its occupied neighbours. 0 turns that off.
    pub rank_filter: f64,
    /// The full width at half maximum on the sky, in radians, of a Gaussian taper. 0 for none.
    pub taper_gaussian: f64,
    /// Cells nearer to the origin than this many wavelengths get weight zero.
    pub min_uv: f64,
    /// Cells farther from the origin than this many wavelengths get weight zero.
    pub max_uv: f64,
}

impl Default for Weighting {
    fn default() -> Self {
        Self {
            scheme: Scheme::Uniform,
            super_weight: 1.0,
            rank_filter: 3.0,
            taper_gaussian: 0.0,
            min_uv: 0.0,
            max_uv: f64::INFINITY,
        }
    }
}

impl Weighting {
    /// Whether the weights depend on the data, so that [`crate::Density::add`] must see them all.
    pub fn needs_density(&self) -> bool {
        self.scheme != Scheme::Natural
    }

    /// Checks the settings, and gives the most memory in bytes that they take for an image of
    /// `size` pixels in x and y, each `pixel` radians wide.
    pub fn memory(&self, size: [usize; 2], pixel: [f64; 2]) -> Result<u64, Error> {
        let cells = Cells::new(self, size, pixel)?;
        let cell_bytes = size_of::<f64>() + size_of::<f32>();
        Ok(if self.needs_density() {
            (cells.count() * cell_bytes) as u64
        } else {
            0
        })
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if let Scheme::Briggs(robustness) = self.scheme {
            require(
                "Briggs robustness",
                robustness,
                "between -10 and 10",
                robustness.abs() <= 10.0,
            )?;
        }
        positive("super weight", self.super_weight)?;
        for (name, value) in [
            ("rank filter level", self.rank_filter),
            ("taper width", self.taper_gaussian),
            ("minimum uv distance", self.min_uv),
        ] {
            require(
                name,
                value,
                "zero or more",
                value.is_finite() && value >= 0.0,
            )?;
        }
        require(
            "maximum uv distance",
            self.max_uv,
            "more than the minimum",
            self.max_uv > self.min_uv,
        )
    }
}

pub(crate) fn positive(name: &'static str, value: f64) -> Result<(), Error> {
    require(
        name,
        value,
        "more than zero",
        value.is_finite() && value > 0.0,
    )
}

fn require(
    name: &'static str,
    value: f64,
    allowed: &'static str,
    holds: bool,
) -> Result<(), Error> {
    holds.then_some(()).ok_or(Error::Setting {
        name,
        value,
        allowed,
    })
}

/// Why weights could not be made.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// A setting is out of range.
    #[error("the {name} is {value}, but must be {allowed}")]
    Setting {
        /// The setting.
        name: &'static str,
        /// Its value.
        value: f64,
        /// What it may be.
        allowed: &'static str,
    },
    /// The weight grid would be too large.
    #[error("the weight grid would be {cells} cells across, and the limit is {limit}")]
    TooLarge {
        /// The cells on one axis.
        cells: f64,
        /// The most that an axis may have.
        limit: usize,
    },
    /// The data weights differ among themselves by more than single precision can hold.
    #[error("the data weights span too many decades for single precision; flag the outliers")]
    Range,
    /// The arrays of one chunk do not fit together.
    #[error("weights of {weights:?} do not fit uvw of {uvw:?} and {channels} frequencies")]
    Shape {
        /// The shape of uvw, which must be [row, 3].
        uvw: [usize; 2],
        /// The number of frequencies.
        channels: usize,
        /// The rows and channels of the weights.
        weights: [usize; 2],
    },
}
