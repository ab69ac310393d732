//! Polarisations as options, file names and FITS headers spell them.

use std::str::FromStr;

use anyhow::{Context, Result};
use wtile::Correlation;
use wtile::Polarization::{self, I, LL, Q, RR, U, V, XX, YY};

/// Each polarisation with its value on a FITS STOKES axis, in the order of the outputs.
const FITS_CODES: [(Polarization, i32); 8] = [
    (I, 1),
    (Q, 2),
    (U, 3),
    (V, 4),
    (RR, -1),
    (LL, -2),
    (XX, -5),
    (YY, -6),
];

pub fn all() -> impl Iterator<Item = Polarization> {
    FITS_CODES.into_iter().map(|(polarization, _)| polarization)
}

pub fn fits_code(polarization: Polarization) -> i32 {
    FITS_CODES
        .into_iter()
        .find(|&(other, _)| other == polarization)
        .map_or(0, |(_, code)| code)
}

/// The correlations that CORR_TYPE codes stand for.
pub fn correlations(codes: &[i32]) -> Result<Vec<Correlation>> {
    let correlation = |&code| {
        Correlation::from_corr_type(code)
            .with_context(|| format!("the CORR_TYPE {code} is not supported"))
    };
    codes.iter().map(correlation).collect()
}

/// The value of `--pol`.
#[derive(Clone, Debug, PartialEq)]
pub struct Polarizations(pub Vec<Polarization>);

impl FromStr for Polarizations {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let letters = text.to_uppercase().replace([',', ' '], "");
        let found: Vec<_> = all()
            .filter(|polarization| letters.contains(&polarization.to_string()))
            .collect();
        let spelled: usize = found
            .iter()
            .map(|polarization| polarization.to_string().len())
            .sum();
        let goes_together =
            found.len() == 1 || found.iter().all(|polarization| polarization.is_stokes());
        match spelled > 0 && spelled == letters.len() && goes_together {
            true => Ok(Self(found)),
            false => {
                Err("expected any of I, Q, U and V, such as iquv, or one of xx, yy, rr and ll")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_take_any_case_and_order_but_no_repeats() {
        assert_eq!("v,I".parse(), Ok(Polarizations(vec![I, V])));
        assert_eq!("Ll".parse(), Ok(Polarizations(vec![LL])));
        for text in ["", "ii", "x", "xy", "xx,yy", "ixx", "iw"] {
            assert!(text.parse::<Polarizations>().is_err(), "{text}");
        }
    }
}
