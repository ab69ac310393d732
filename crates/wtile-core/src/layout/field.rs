//! The padded field, and the part of the phase that is not linear over it.
//!
//! With ξ and η running over [-½, ½) across the padded field, the phase of a sample in turns is
//! `u·l + v·m + w·(n − 1) = φ + U·ξ + V·η + w·ν(ξ, η)`. U and V are in grid cells, and ν has
//! neither value nor slope at the image's centre.

use bytemuck::{Pod, Zeroable};

use crate::geometry::ImageGeometry;

/// Beyond this l² + m², n is too steep for subgrids and the image takes the whole-sky path.
const WHOLE_SKY_RADIUS_SQUARED: f64 = 0.6;

/// The function ν.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Curvature {
    /// The (l, m) of the image's centre.
    pub centre: [f64; 2],
    /// The change in l and m across the padded field. That in l is negative.
    pub span: [f64; 2],
    /// Minus the slope of n at the centre.
    pub tilt: [f64; 2],
    /// The n that φ takes out.
    pub n_reference: f64,
    /// `1 − n_reference²`.
    pub reference_radius_squared: f64,
    /// The image's largest l² + m². Beyond it, n continues as its Taylor polynomial.
    pub max_radius_squared: f64,
    /// That polynomial's first and second coefficients.
    pub continuation: [f64; 2],
}

impl Curvature {
    /// ν at (ξ, η).
    #[inline(always)]
    pub fn at(&self, xi: f64, eta: f64) -> f64 {
        let (dl, dm) = (xi * self.span[0], eta * self.span[1]);
        let (l, m) = (self.centre[0] + dl, self.centre[1] + dm);
        let radius_squared = l * l + m * m;
        let inside = match radius_squared < self.max_radius_squared {
            true => radius_squared,
            false => self.max_radius_squared,
        };
        let beyond = radius_squared - inside;
        // This form of n − n_reference does not cancel on narrow fields.
        let n_offset =
            (self.reference_radius_squared - inside) / ((1.0 - inside).sqrt() + self.n_reference);
        n_offset
            + beyond * (self.continuation[0] + beyond * self.continuation[1])
            + self.tilt[0] * dl
            + self.tilt[1] * dm
    }
}

/// The image inside its padded field.
#[derive(Clone, Debug)]
pub struct Field {
    /// The caller's image.
    pub image: ImageGeometry,
    /// Cells of the uv grid along u and v. Both are even.
    pub grid: [usize; 2],
    /// The image covers |ξ| and |η| up to these.
    pub half_extent: [f64; 2],
    /// ν.
    pub curvature: Curvature,
    /// The range of n over the image, if that reaches too near the horizon for W-tiles.
    pub whole_sky_depth: Option<f64>,
    /// φ for each unit of U, V and w.
    pub phase_slopes: [f64; 3],
    /// The largest |ν| in the image.
    max_curvature: f64,
}

impl Field {
    pub(super) fn new(image: ImageGeometry, padding: f64) -> Self {
        let pixels = [image.width, image.height];
        let grid = pixels.map(|pixels| fft_size((pixels as f64 * padding).ceil() as usize));
        let half_pixels = pixels.map(|pixels| ((pixels / 2) as f64).max(0.5));
        let radius_squared = |sign: f64| -> f64 {
            let reach = |axis: usize| {
                image.shift[axis].abs() + sign * half_pixels[axis] * image.pixel_size[axis]
            };
            reach(0).max(0.0).powi(2) + reach(1).max(0.0).powi(2)
        };
        let n = |radius_squared: f64| (1.0 - radius_squared).sqrt();
        let max_radius_squared = radius_squared(1.0).min(1.0);
        let (n_low, n_high) = (n(max_radius_squared), n(radius_squared(-1.0)));
        let whole_sky = max_radius_squared > WHOLE_SKY_RADIUS_SQUARED;
        let mut curvature = Curvature {
            centre: image.shift,
            span: [
                -(grid[0] as f64) * image.pixel_size[0],
                grid[1] as f64 * image.pixel_size[1],
            ],
            max_radius_squared,
            ..Curvature::zeroed()
        };
        if whole_sky {
            curvature.n_reference = (n_low + n_high) / 2.0;
            curvature.reference_radius_squared = 1.0 - curvature.n_reference.powi(2);
        } else {
            curvature.reference_radius_squared = radius_squared(0.0);
            curvature.n_reference = n(radius_squared(0.0));
            curvature.tilt = image.shift.map(|shift| shift / curvature.n_reference);
            curvature.continuation = [-0.5 / n_low, -0.125 / n_low.powi(3)];
        }
        let half_extent = [0, 1].map(|axis| half_pixels[axis] / grid[axis] as f64);
        let at_corners = [[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]]
            .map(|[x, y]| curvature.at(x * half_extent[0], y * half_extent[1]).abs());
        let Curvature {
            centre, span, tilt, ..
        } = curvature;
        let n_minus_one = -curvature.reference_radius_squared / (1.0 + curvature.n_reference);
        Self {
            image,
            grid,
            half_extent,
            phase_slopes: [
                centre[0] / span[0],
                centre[1] / span[1],
                tilt[0] * centre[0] + tilt[1] * centre[1] + n_minus_one,
            ],
            max_curvature: match whole_sky {
                true => (n_high - n_low) / 2.0,
                false => at_corners.into_iter().fold(0.0, f64::max),
            },
            curvature,
            whole_sky_depth: whole_sky.then_some(n_high - n_low),
        }
    }

    /// (U, V, w) of a sample at `uvw` wavelengths.
    #[inline]
    pub fn project(&self, [u, v, w]: [f64; 3]) -> [f64; 3] {
        let Curvature { span, tilt, .. } = &self.curvature;
        [(u - w * tilt[0]) * span[0], (v - w * tilt[1]) * span[1], w]
    }

    /// φ of a sample at (U, V, w).
    #[inline(always)]
    pub fn centre_phase(&self, [u, v, w]: [f64; 3]) -> f64 {
        let [per_u, per_v, per_w] = self.phase_slopes;
        u * per_u + v * per_v + w * per_w
    }

    /// A bound on the phase of a sample at (U, V, w), in turns, over all pixels.
    #[inline(always)]
    pub(crate) fn most_turns(&self, place: [f64; 3]) -> f64 {
        let ([u, v, w], [xi, eta]) = (place.map(f64::abs), self.half_extent);
        self.centre_phase(place).abs() + u * xi + v * eta + w * self.max_curvature
    }

    /// The direction cosine (l for axis 0, m for axis 1) at `position` across the padded field.
    pub fn direction_cosine(&self, axis: usize, position: f64) -> f64 {
        self.curvature.centre[axis] + self.curvature.span[axis] * position
    }

    /// ν as subgrids see it, at `position` on `axis` and `across` on the other axis. On the whole
    /// sky they see none: w is spread over planes instead.
    pub(super) fn seen_by_subgrids(&self, axis: usize, position: f64, across: f64) -> f64 {
        match (self.whole_sky_depth, axis) {
            (Some(_), _) => 0.0,
            (None, 0) => self.curvature.at(position, across),
            (None, _) => self.curvature.at(across, position),
        }
    }

    /// The part of ν that depends on this axis alone.
    pub fn separable(&self, axis: usize, position: f64) -> f64 {
        // Cuts here balance the rms and the peak of what is left over.
        const CUT: f64 = 0.62;
        let cut = self.half_extent.map(|extent| extent * CUT);
        let on_cuts = |position: f64| {
            let side = |sign: f64| self.seen_by_subgrids(axis, position, sign * cut[1 - axis]);
            (side(1.0) + side(-1.0)) / 2.0
        };
        on_cuts(position) - (on_cuts(cut[axis]) + on_cuts(-cut[axis])) / 4.0
    }

    /// What is left of ν after both separable parts.
    pub fn cross_term(&self, axis: usize, position: f64, across: f64) -> f64 {
        self.seen_by_subgrids(axis, position, across)
            - self.separable(axis, position)
            - self.separable(1 - axis, across)
    }

    /// The most cells by which one wavelength of w moves anything along an axis, within the image and
    /// a share of its padding: the first along that axis, and the second across it.
    pub(super) fn slope(&self, padding: [f64; 2]) -> f64 {
        let extent = |axis: usize, share: f64| {
            self.half_extent[axis] + share * (0.5 - self.half_extent[axis])
        };
        const STEP: f64 = 1e-3;
        let mut steepest = f64::MIN_POSITIVE;
        for (axis, position, across) in (0..2).flat_map(|axis| {
            let across = move |side: f64| (-4..=4).map(move |i| (axis, side, f64::from(i) / 4.0));
            across(-1.0).chain(across(1.0))
        }) {
            let at = |scale: f64| {
                let position = position * scale * extent(axis, padding[0]);
                self.seen_by_subgrids(axis, position, across * extent(1 - axis, padding[1]))
            };
            steepest =
                steepest.max((at(1.0) - at(1.0 - STEP)).abs() / (STEP * extent(axis, padding[0])));
        }
        steepest
    }
}

/// The smallest even size from `least` up that FFT libraries transform fast.
fn fft_size(least: usize) -> usize {
    let is_fast = |&size: &usize| {
        let mut rest = size;
        // One factor of 7 costs little and closes the widest gaps.
        if rest % 7 == 0 {
            rest /= 7;
        }
        for prime in [2, 3, 5] {
            while rest % prime == 0 {
                rest /= prime;
            }
        }
        rest == 1
    };
    // Vector FFTs want several factors of two.
    let step = if least > 256 { 16 } else { 2 };
    let mut sizes = (least.next_multiple_of(step)..).step_by(step);
    sizes.find(is_fast).expect("some power of two is larger")
}
