//! Point sources.

use std::str::FromStr;

use num_complex::Complex64;

use super::Feeds;
use crate::units;

#[derive(Clone, Copy, Debug)]
pub struct Source {
    /// The direction cosines l (east) and m (north).
    pub cosines: [f64; 2],
    /// I, Q, U and V in Jy.
    pub stokes: [f64; 4],
}

impl Source {
    pub const UNIT: Self = Self {
        cosines: [0.0; 2],
        stokes: [1.0, 0.0, 0.0, 0.0],
    };

    /// The four correlations of the source at the phase centre.
    pub(super) fn brightness(&self, feeds: Feeds) -> [Complex64; 4] {
        let [i, q, u, v] = self.stokes;
        let (difference, cross) = match feeds {
            Feeds::Linear => (q, Complex64::new(u, v)),
            Feeds::Circular => (v, Complex64::new(q, u)),
        };
        [
            (i + difference).into(),
            cross,
            cross.conj(),
            (i - difference).into(),
        ]
    }
}

impl FromStr for Source {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts: Vec<_> = text.split(',').collect();
        let (3 | 6, [l, m, fluxes @ ..]) = (parts.len(), &parts[..]) else {
            return Err("expected L,M,I or L,M,I,Q,U,V, such as 90asec,-2amin,1.5".into());
        };
        let cosines = [units::angle(l)?, units::angle(m)?];
        if cosines[0].hypot(cosines[1]) >= 1.0 {
            return Err("the source lies beyond the horizon: l² + m² must be less than 1".into());
        }
        let mut stokes = [0.0; 4];
        for (flux, text) in stokes.iter_mut().zip(fluxes) {
            let parsed = text
                .trim()
                .parse::<f64>()
                .ok()
                .filter(|flux| flux.is_finite());
            *flux = parsed.ok_or(format!("{text:?} is not a flux in Jy"))?;
        }
        Ok(Self { cosines, stokes })
    }
}
