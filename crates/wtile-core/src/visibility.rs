//! Views of the caller's rows, in the order of a Measurement Set.

use ndarray::{ArrayBase, Axis, Ix1, Ix2, Ix3, ShapeBuilder, ViewRepr};
use rayon::prelude::*;

use crate::error::check_shape;
use crate::{Complex32, Error, LIGHT_SPEED, Result};

/// The same type as [`ndarray::ArrayView`], spelled so that a struct that holds it can shorten its
/// lifetime.
pub type View<'a, T, D> = ArrayBase<ViewRepr<&'a T>, D, T>;

/// Where the samples lie. Rows and channels may come in any order.
#[derive(Clone, Copy, Debug)]
pub struct Coordinates<'a> {
    /// `[row, 3]`, in metres.
    pub uvw: View<'a, f64, Ix2>,
    /// `[channel]`, in Hz.
    pub frequencies: View<'a, f64, Ix1>,
    /// Who measured each row and when. A-terms need it, and it tells the autocorrelations.
    pub baselines: Option<Baselines<'a>>,
}

/// The antennas and the time of each row.
#[derive(Clone, Copy, Debug)]
pub struct Baselines<'a> {
    /// `[row]`: the antenna whose A-term multiplies on the left.
    pub antenna1: View<'a, i32, Ix1>,
    /// `[row]`: the antenna whose A-term is conjugated.
    pub antenna2: View<'a, i32, Ix1>,
    /// `[row]`, in seconds, on the same clock as the A-terms.
    pub times: View<'a, f64, Ix1>,
}

impl<'a> Coordinates<'a> {
    /// Rows with no antennas or times.
    pub fn new(uvw: View<'a, f64, Ix2>, frequencies: View<'a, f64, Ix1>) -> Self {
        Self {
            uvw,
            frequencies,
            baselines: None,
        }
    }

    /// The same rows with their antennas and times.
    pub fn with_baselines(
        self,
        antenna1: View<'a, i32, Ix1>,
        antenna2: View<'a, i32, Ix1>,
        times: View<'a, f64, Ix1>,
    ) -> Self {
        let baselines = Some(Baselines {
            antenna1,
            antenna2,
            times,
        });
        Self { baselines, ..self }
    }

    /// The same rows with their antennas, which tell the autocorrelations. A-terms need
    /// [`Coordinates::with_baselines`].
    pub fn with_antennas(self, antenna1: View<'a, i32, Ix1>, antenna2: View<'a, i32, Ix1>) -> Self {
        let unknown = View::<f64, Ix1>::from_shape(Ix1(self.rows()).strides(Ix1(0)), &[f64::NAN]);
        self.with_baselines(
            antenna1,
            antenna2,
            unknown.expect("one value serves every row"),
        )
    }

    /// The rows as A-terms see them: those of [`Coordinates::with_antennas`] have no baselines.
    pub fn for_aterms(mut self) -> Self {
        let lacks_times = |baselines: &mut Baselines| {
            baselines.times.strides() == [0] && baselines.times.first().is_some_and(|t| t.is_nan())
        };
        self.baselines.take_if(lacks_times);
        self
    }

    /// Whether a row's antennas are equal or, if none are given, its uvw is zero.
    #[inline(always)]
    pub fn is_autocorrelation(&self, row: usize) -> bool {
        match &self.baselines {
            Some(baselines) => baselines.antenna1[row] == baselines.antenna2[row],
            None => (0..3).all(|axis| self.uvw[[row, axis]] == 0.0),
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.uvw.nrows()
    }

    /// The number of channels.
    pub fn channels(&self) -> usize {
        self.frequencies.len()
    }

    /// Checks that the shapes agree and that the frequencies are positive.
    pub fn check(&self) -> Result<()> {
        let rows = self.rows();
        check_shape("uvw", self.uvw.shape(), &[rows, 3])?;
        if let Some(baselines) = &self.baselines {
            check_shape("antenna1", baselines.antenna1.shape(), &[rows])?;
            check_shape("antenna2", baselines.antenna2.shape(), &[rows])?;
            check_shape("times", baselines.times.shape(), &[rows])?;
        }
        match self
            .frequencies
            .iter()
            .find(|hz| !(hz.is_finite() && **hz > 0.0))
        {
            Some(hz) => Err(Error::invalid("a frequency", hz, "positive and finite")),
            None => Ok(()),
        }
    }

    /// The uvw of a row, unless it is not finite.
    #[inline(always)]
    pub fn finite_uvw(&self, row: usize) -> Option<[f64; 3]> {
        let uvw = [self.uvw[[row, 0]], self.uvw[[row, 1]], self.uvw[[row, 2]]];
        uvw.iter().all(|metres| metres.is_finite()).then_some(uvw)
    }

    /// For u, v and w: the largest magnitude in wavelengths among the finite rows that
    /// `counts`, and a row that has it.
    pub(crate) fn farthest(&self, counts: impl Fn(usize) -> bool + Sync) -> [(f64, usize); 3] {
        const BLOCK: usize = 1 << 15;
        let per_metre = self.frequencies.fold(0.0, |top, &hz| hz.max(top)) / LIGHT_SPEED;
        let farther = |a: [(f64, usize); 3], b: [(f64, usize); 3]| {
            [0, 1, 2].map(|axis| {
                if b[axis].0 > a[axis].0 {
                    b[axis]
                } else {
                    a[axis]
                }
            })
        };
        let within = |first: usize| {
            let mut far = [(0.0, 0); 3];
            for row in first..self.rows().min(first + BLOCK) {
                let reach = [0, 1, 2].map(|axis| self.uvw[[row, axis]].abs() * per_metre);
                if (0..3).any(|axis| reach[axis] > far[axis].0)
                    && self.finite_uvw(row).is_some()
                    && counts(row)
                {
                    far = farther(far, reach.map(|wavelengths| (wavelengths, row)));
                }
            }
            far
        };
        let firsts = (0..self.rows()).into_par_iter().step_by(BLOCK);
        firsts.map(within).reduce(Default::default, farther)
    }
}

/// The samples to image. Every view is `[row, channel, correlation]`, with any strides.
#[derive(Clone, Copy, Debug)]
pub struct Visibilities<'a> {
    /// The measured values.
    pub data: View<'a, Complex32, Ix3>,
    /// The weight of each value; 1 if absent.
    pub weights: Option<View<'a, f32, Ix3>>,
    /// True for each value to leave out.
    pub flags: Option<View<'a, bool, Ix3>>,
}

impl<'a> Visibilities<'a> {
    /// Values of weight 1, none of them flagged.
    pub fn new(data: View<'a, Complex32, Ix3>) -> Self {
        Self {
            data,
            weights: None,
            flags: None,
        }
    }

    /// The same values with weights.
    pub fn with_weights(self, weights: View<'a, f32, Ix3>) -> Self {
        Self {
            weights: Some(weights),
            ..self
        }
    }

    /// The same values with flags.
    pub fn with_flags(self, flags: View<'a, bool, Ix3>) -> Self {
        Self {
            flags: Some(flags),
            ..self
        }
    }

    /// Checks that every view has this shape.
    pub fn check(&self, shape: [usize; 3]) -> Result<()> {
        check_shape("the data", self.data.shape(), &shape)?;
        if let Some(weights) = &self.weights {
            check_shape("the weights", weights.shape(), &shape)?;
        }
        if let Some(flags) = &self.flags {
            check_shape("the flags", flags.shape(), &shape)?;
        }
        Ok(())
    }

    /// Whether any value of the row would be imaged.
    pub(crate) fn has_usable_sample(&self, row: usize) -> bool {
        let values = self.data.index_axis(Axis(0), row);
        values
            .indexed_iter()
            .any(|((channel, correlation), &value)| {
                let index = [row, channel, correlation];
                let weight = self.weights.map_or(1.0, |weights| weights[index]);
                let flagged = self.flags.is_some_and(|flags| flags[index]);
                !flagged && value.is_finite() && weight.is_finite() && weight > 0.0
            })
    }
}
