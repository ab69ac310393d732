//! The values that Dysco's symbols stand for: quantiles of the distribution that it assumed.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

/// The level of each symbol of so many bits, unless the settings are impossible. The last is NaN.
pub(super) fn levels(bits: u32, distribution: u8, degrees: f64, limit: f64) -> Option<Vec<f64>> {
    let (normal, scale) = (Normal::standard(), f64::from(3f32.sqrt()));
    let quantile: Box<dyn Fn(f64) -> f64> = match distribution {
        0 => Box::new(move |share| scale * normal.inverse_cdf(share)),
        1 => Box::new(move |share| scale * (2.0 * share - 1.0)),
        2 if (0.1..=1e6).contains(&degrees) => {
            let student = StudentsT::new(0.0, 1.0, degrees).ok()?;
            Box::new(move |share| student.inverse_cdf(share))
        }
        3 if limit > 0.0 => {
            let tail = normal.cdf(-limit);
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
