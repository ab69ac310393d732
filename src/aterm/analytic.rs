//! Terms that are given by a formula.

use std::f64::consts::{LN_2, PI};

use ndarray::{ArrayViewMut3, Axis, Zip};

use super::{ATermQuery, ATerms, JonesKind};
use crate::{BoxError, Complex32, Error, LIGHT_SPEED, Result};

/// The same Gaussian beam for every antenna, narrowing in proportion to the wavelength.
#[derive(Clone, Copy, Debug)]
pub struct GaussianBeam {
    /// The power beam's FWHM times the frequency.
    fwhm_hz: f64,
    pointing: [f64; 2],
}

impl GaussianBeam {
    /// A beam whose power, the square of the term, is `fwhm` radians wide at `frequency` Hz.
    pub fn new(fwhm: f64, frequency: f64) -> Result<Self> {
        Ok(Self {
            fwhm_hz: positive("the beam's FWHM", fwhm)?
                * positive("the beam's frequency", frequency)?,
            pointing: [0.0; 2],
        })
    }

    /// The same beam with its peak at (l, m) from the phase centre.
    pub fn with_pointing(self, l: f64, m: f64) -> Self {
        let pointing = [l, m];
        Self { pointing, ..self }
    }
}

impl ATerms for GaussianBeam {
    fn kind(&self) -> JonesKind {
        JonesKind::Scalar
    }

    fn evaluate(
        &self,
        query: &ATermQuery,
        mut values: ArrayViewMut3<Complex32>,
    ) -> Result<(), BoxError> {
        let rate = -2.0 * LN_2 * (query.frequency / self.fwhm_hz).powi(2);
        let [along_l, along_m] = [0, 1].map(|axis| -> Vec<f32> {
            let offsets = [query.l, query.m][axis].iter();
            offsets
                .map(|cosine| (rate * (cosine - self.pointing[axis]).powi(2)).exp() as f32)
                .collect()
        });
        Zip::indexed(values.index_axis_mut(Axis(0), 0))
            .for_each(|(y, x), value| *value = (along_m[y] * along_l[x]).into());
        Ok(())
    }
}

/// The beam of an evenly lit dish, the same for every antenna: 2·J₁(x)/x, where x is π times the
/// diameter in wavelengths times the distance in (l, m) from the pointing.
#[derive(Clone, Copy, Debug)]
pub struct AiryBeam {
    diameter: f64,
    pointing: [f64; 2],
}

impl AiryBeam {
    /// The beam of a dish that is `diameter` metres across.
    pub fn new(diameter: f64) -> Result<Self> {
        Ok(Self {
            diameter: positive("the dish's diameter", diameter)?,
            pointing: [0.0; 2],
        })
    }

    /// The same beam with its peak at (l, m) from the phase centre.
    pub fn with_pointing(self, l: f64, m: f64) -> Self {
        let pointing = [l, m];
        Self { pointing, ..self }
    }
}

impl ATerms for AiryBeam {
    fn kind(&self) -> JonesKind {
        JonesKind::Scalar
    }

    fn evaluate(
        &self,
        query: &ATermQuery,
        mut values: ArrayViewMut3<Complex32>,
    ) -> Result<(), BoxError> {
        let scale = PI * self.diameter * query.frequency / LIGHT_SPEED;
        Zip::indexed(values.index_axis_mut(Axis(0), 0)).for_each(|(y, x), value| {
            let (l, m) = (query.l[x] - self.pointing[0], query.m[y] - self.pointing[1]);
            // The small offset keeps the peak from being 0/0.
            let radius = (scale * (l * l + m * m).sqrt() + 1e-10) as f32;
            *value = (2.0 * libm::j1f(radius) / radius).into();
        });
        Ok(())
    }
}

fn positive(name: &'static str, value: f64) -> Result<f64> {
    match value.is_finite() && value > 0.0 {
        true => Ok(value),
        false => Err(Error::invalid(name, value, "positive and finite")),
    }
}

/// One direction of an [`ATermQuery`].
#[derive(Clone, Copy, Debug)]
pub struct ATermPoint {
    /// The antenna's number.
    pub antenna: usize,
    /// In seconds.
    pub time: f64,
    /// In Hz.
    pub frequency: f64,
    /// The direction cosine towards the east, from the phase centre.
    pub l: f64,
    /// The direction cosine towards the north.
    pub m: f64,
}

/// A-terms from a function of one direction. It returns 1 value for a scalar term, 2 for a diagonal
/// one, or 4 for a full matrix, row by row.
///
/// ```
/// use wtile::Complex32;
/// use wtile::aterm::{ATerms, JonesKind, from_fn};
///
/// let gradient = from_fn(|at| [Complex32::cis((20.0 * at.antenna as f64 * at.l) as f32)]);
/// assert_eq!(gradient.kind(), JonesKind::Scalar);
/// ```
pub fn from_fn<const ELEMENTS: usize>(
    function: impl Fn(ATermPoint) -> [Complex32; ELEMENTS] + Send + Sync,
) -> impl ATerms {
    Function(function)
}

struct Function<const ELEMENTS: usize, F: Fn(ATermPoint) -> [Complex32; ELEMENTS]>(F);

impl<const ELEMENTS: usize, F> ATerms for Function<ELEMENTS, F>
where
    F: Fn(ATermPoint) -> [Complex32; ELEMENTS] + Send + Sync,
{
    fn kind(&self) -> JonesKind {
        const {
            match ELEMENTS {
                1 => JonesKind::Scalar,
                2 => JonesKind::Diagonal,
                4 => JonesKind::Full,
                _ => panic!("a Jones matrix has 1, 2 or 4 elements"),
            }
        }
    }

    fn evaluate(
        &self,
        query: &ATermQuery,
        mut values: ArrayViewMut3<Complex32>,
    ) -> Result<(), BoxError> {
        Zip::indexed(values.lanes_mut(Axis(0))).for_each(|(y, x), mut matrix| {
            let elements = self.0(ATermPoint {
                antenna: query.antenna,
                time: query.time,
                frequency: query.frequency,
                l: query.l[x],
                m: query.m[y],
            });
            for (index, element) in elements.into_iter().enumerate() {
                matrix[index] = element;
            }
        });
        Ok(())
    }
}
