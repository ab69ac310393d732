//! The values that Dysco's symbols stand for: quantiles of the distribution that it assumed.

use std::f64::consts::SQRT_2;

use statrs::distribution::{ContinuousCDF, Normal};
use statrs::function::beta::inv_beta_reg;

/// The level of each symbol of so many bits, unless the settings are out of range. The last is NaN.
pub(super) fn levels(bits: u32, distribution: u8, degrees: f64, limit: f64) -> Option<Vec<f64>> {
    let (normal, scale) = (Normal::standard(), f64::from(3f32.sqrt()));
    let quantile: Box<dyn Fn(f64) -> f64> = match distribution {
        0 => Box::new(move |share| scale * normal.inverse_cdf(share)),
        1 => Box::new(move |share| scale * (2.0 * share - 1.0)),
        // Outside these degrees the quantiles lose more than their last bit.
        2 if (1.0..=100.0).contains(&degrees) => Box::new(move |share| student(degrees, share)),
        3 if limit > 0.0 => {
            // The function in statrs is too coarse to give every level to the bit.
            let tail = 0.5 * libm::erfc(limit / SQRT_2);
            Box::new(move |share| normal.inverse_cdf(tail + share * (1.0 - 2.0 * tail)))
        }
        _ => return None,
    };
    let count = (1u32 << bits) - 1;
    let level = |symbol: u32| match 2 * symbol + 1 == count {
        // The median, which rounding must not move.
        true => 0.0,
        false => f64::from(quantile((f64::from(symbol) + 0.5) / f64::from(count)) as f32),
    };
    Some((0..count).map(level).chain([f64::NAN]).collect())
}

/// A quantile of Student's t. That of statrs loses digits near the median. Above 10 degrees, a few
/// levels can still differ from casacore's in their last digits.
fn student(degrees: f64, share: f64) -> f64 {
    let inner = (2.0 * share - 1.0).abs();
    // This is t² / (t² + ν), and the other form gives what that lacks of one.
    let near = inv_beta_reg(0.5, 0.5 * degrees, inner);
    let ratio = match near < 0.5 {
        true => near / (1.0 - near),
        false => inv_beta_reg(0.5 * degrees, 0.5, 2.0 * share.min(1.0 - share)).recip() - 1.0,
    };
    (degrees * ratio).sqrt().copysign(share - 0.5)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_settings_give_the_known_levels() {
        let levels = levels(10, 3, 0.0, 2.5).unwrap();
        let found = [0, 1, 511].map(|symbol| levels[symbol] as f32);
        assert_eq!(found, [-2.473_365_8, -2.424_832_3, 0.0]);
        assert!(levels[1023].is_nan());
    }
}
