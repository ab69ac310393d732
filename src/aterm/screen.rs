//! Terms that are given on a grid of the sky.

use std::sync::Arc;

use ndarray::{Array2, Array3, Array4, Array6, ArrayViewMut2, ArrayViewMut3, Axis, Zip};
use wtile_core::error::check_shape;

use super::resample::Resampler;
use super::{ATermQuery, ATermSettings, ATerms, JonesKind, Product};
use crate::{BoxError, Complex32, Error, ImageGeometry, Result};

/// The phase in radians of one TEC unit, times the frequency in Hz.
pub const TEC_PHASE: f64 = -8.447_972_45e9;

/// Where and when a screen has values. A query takes the nearest time and the nearest frequency.
#[derive(Clone, Debug)]
pub struct ScreenAxes {
    /// The screen's pixels. They must cover the image, to within one of them. Along an axis with a
    /// single pixel the screen is constant.
    pub geometry: ImageGeometry,
    /// The antennas that have planes. A single one serves all.
    pub antennas: usize,
    /// Ascending, in seconds. A single one serves all. Several each reach one step, so a row in a
    /// longer gap is refused.
    pub times: Vec<f64>,
    /// Ascending, in Hz.
    pub frequencies: Vec<f64>,
}

/// One plane of a screen, by its place along each of the [`ScreenAxes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PlaneIndex {
    /// Into `times`.
    pub time: usize,
    /// Into `frequencies`.
    pub frequency: usize,
    /// Below `antennas`.
    pub antenna: usize,
}

/// Checked axes. They find their planes by the rule by which a plan finds its slots.
#[derive(Clone)]
struct Axes {
    geometry: ImageGeometry,
    slots: ATermSettings,
    /// The median time from one plane to the next. A single plane serves all times.
    usual_step: f64,
}

impl Axes {
    fn new(axes: ScreenAxes) -> Result<Self> {
        let slots = ATermSettings::new(
            Product::default(),
            axes.antennas,
            axes.times,
            axes.frequencies,
        );
        slots.check()?;
        axes.geometry.check()?;
        let mut steps = Vec::from_iter(slots.times.windows(2).map(|pair| pair[1] - pair[0]));
        steps.sort_by(f64::total_cmp);
        Ok(Self {
            geometry: axes.geometry,
            usual_step: (steps.get(steps.len().saturating_sub(1) / 2))
                .map_or(f64::INFINITY, |&step| step),
            slots,
        })
    }

    /// A plane serves times up to one step away: the usual one, or that to its nearer neighbour.
    fn check_time(&self, time: f64) -> Result<(), BoxError> {
        let (times, nearest) = (&self.slots.times, self.slots.time_slot(time));
        let neighbours = [nearest.checked_sub(1), Some(nearest + 1)]
            .into_iter()
            .flatten();
        let gaps = neighbours.filter_map(|index| Some((times.get(index)? - times[nearest]).abs()));
        let step = gaps.fold(f64::INFINITY, f64::min).max(self.usual_step);
        let distance = (time - times[nearest]).abs();
        match distance <= step {
            true => Ok(()),
            false => Err(format!(
                "the screen's nearest plane is {distance:.0} s away, and its step there is {step:.0} s"
            )
            .into()),
        }
    }

    /// Along an axis with a single pixel the screen is constant.
    fn pixel_size(&self) -> [f64; 2] {
        let pixels = [self.geometry.width, self.geometry.height];
        [0, 1].map(|axis| match pixels[axis] {
            1 => f64::INFINITY,
            _ => self.geometry.pixel_size[axis],
        })
    }

    fn locate(&self, query: &ATermQuery) -> Result<(PlaneIndex, Resampler), BoxError> {
        let ATermSettings {
            antennas, times, ..
        } = &self.slots;
        if *antennas > 1 && query.antenna >= *antennas {
            return Err(format!("the screen has only {antennas} antennas").into());
        }
        if let ([first, second, ..], [.., before, last]) = (&times[..], &times[..])
            && !(2.0 * first - second..=2.0 * last - before).contains(&query.time)
        {
            return Err(format!("the screen covers only {first} to {last} s").into());
        }
        let index = PlaneIndex {
            time: self.slots.time_slot(query.time),
            frequency: self.slots.frequency_slot(query.frequency),
            antenna: query.antenna.min(antennas - 1),
        };
        Ok((index, Resampler::new(&self.geometry, query.l, query.m)?))
    }
}

type FetchJones =
    dyn Fn(PlaneIndex, ArrayViewMut3<Complex32>) -> Result<(), BoxError> + Send + Sync;
type FetchTec = dyn Fn(PlaneIndex, ArrayViewMut2<f32>) -> Result<(), BoxError> + Send + Sync;

/// Jones matrices on a grid, interpolated smoothly between its pixels.
///
/// ```
/// use wtile::aterm::{Screen, ScreenAxes};
/// use wtile::ndarray::Array6;
/// use wtile::{Complex32, ImageGeometry, Settings};
///
/// let axes = ScreenAxes {
///     geometry: ImageGeometry::new(16, 16, 1e-3),
///     antennas: 1,
///     times: vec![0.0, 60.0],
///     frequencies: vec![1.4e9],
/// };
/// let screen = Screen::new(axes, Array6::from_elem((2, 1, 1, 2, 16, 16), Complex32::ONE))?;
/// let settings = Settings { aterms: Some(screen.into_settings(64)), ..Settings::default() };
/// # Ok::<(), wtile::Error>(())
/// ```
#[derive(Clone)]
pub struct Screen {
    axes: Axes,
    kind: JonesKind,
    fetch: Arc<FetchJones>,
}

impl Screen {
    /// A screen of `values`, which are `[time, frequency, antenna, element, y, x]`. There is 1
    /// element for a scalar term, 2 for a diagonal one, and 4 for a full matrix, row by row.
    pub fn new(axes: ScreenAxes, values: Array6<Complex32>) -> Result<Self> {
        let kind = axes.kind_of(values.shape())?;
        Self::lazy(axes, kind, move |at, mut plane| {
            let slot = values
                .index_axis(Axis(0), at.time)
                .index_axis_move(Axis(0), at.frequency);
            plane.assign(&slot.index_axis(Axis(0), at.antenna));
            Ok(())
        })
    }

    /// A screen that holds no planes. Whenever one is needed, `fetch` writes it as
    /// `[element, y, x]`. It is called from many threads at once.
    pub fn lazy(
        axes: ScreenAxes,
        kind: JonesKind,
        fetch: impl Fn(PlaneIndex, ArrayViewMut3<Complex32>) -> Result<(), BoxError>
        + Send
        + Sync
        + 'static,
    ) -> Result<Self> {
        Ok(Self {
            axes: Axes::new(axes)?,
            kind,
            fetch: Arc::new(fetch),
        })
    }

    /// Settings for an array of this many antennas, whose slots are the screen's own.
    pub fn into_settings(self, antennas: usize) -> ATermSettings {
        let slots = self.axes.slots.clone();
        ATermSettings::new(self, antennas, slots.times, slots.frequencies)
    }
}

impl ScreenAxes {
    /// The kind of Jones matrix in an array of this shape, which must fit the axes:
    /// `[time, frequency, antenna, element, y, x]`.
    pub fn kind_of(&self, shape: &[usize]) -> Result<JonesKind> {
        let elements = shape.get(3).copied().unwrap_or(1);
        let expected = [
            self.times.len(),
            self.frequencies.len(),
            self.antennas,
            elements,
            self.geometry.height,
            self.geometry.width,
        ];
        check_shape("the screen", shape, &expected)?;
        [JonesKind::Scalar, JonesKind::Diagonal, JonesKind::Full]
            .into_iter()
            .find(|kind| kind.elements() == elements)
            .ok_or_else(|| Error::invalid("the screen's number of elements", elements, "1, 2 or 4"))
    }
}

impl ATerms for Screen {
    fn kind(&self) -> JonesKind {
        self.kind
    }

    fn pixel_size(&self) -> Option<[f64; 2]> {
        Some(self.axes.pixel_size())
    }

    fn check_time(&self, time: f64) -> Result<(), BoxError> {
        self.axes.check_time(time)
    }

    fn evaluate(
        &self,
        query: &ATermQuery,
        mut values: ArrayViewMut3<Complex32>,
    ) -> Result<(), BoxError> {
        let (index, resampler) = self.axes.locate(query)?;
        let ImageGeometry { width, height, .. } = self.axes.geometry;
        let mut planes = Array3::zeros((self.kind.elements(), height, width));
        (self.fetch)(index, planes.view_mut())?;
        for (values, plane) in values.outer_iter_mut().zip(planes.outer_iter()) {
            let parts = plane.split_complex();
            let [re, im] =
                [parts.re, parts.im].map(|part| resampler.resample(part.mapv(f64::from).view()));
            Zip::from(values)
                .and(&re)
                .and(&im)
                .for_each(|value, &re, &im| *value = Complex32::new(re as f32, im as f32));
        }
        Ok(())
    }
}

/// The ionosphere's total electron content on a grid, in TEC units: a scalar term with the phase
/// [`TEC_PHASE`] × TEC / Hz. The TEC is interpolated, not the phase, so the phase may wrap between
/// pixels.
#[derive(Clone)]
pub struct TecScreen {
    axes: Axes,
    fetch: Arc<FetchTec>,
}

impl TecScreen {
    /// A screen of `tec`, which is `[time, antenna, y, x]`. The arguments are as in [`ScreenAxes`].
    pub fn new(geometry: ImageGeometry, times: Vec<f64>, tec: Array4<f32>) -> Result<Self> {
        let antennas = tec.dim().1;
        let expected = [times.len(), antennas, geometry.height, geometry.width];
        check_shape("the TEC screen", tec.shape(), &expected)?;
        Self::lazy(geometry, times, antennas, move |at, mut plane| {
            plane.assign(
                &tec.index_axis(Axis(0), at.time)
                    .index_axis(Axis(0), at.antenna),
            );
            Ok(())
        })
    }

    /// A screen that holds no planes. Whenever one is needed, `fetch` writes it as `[y, x]`. It is
    /// called from many threads at once.
    pub fn lazy(
        geometry: ImageGeometry,
        times: Vec<f64>,
        antennas: usize,
        fetch: impl Fn(PlaneIndex, ArrayViewMut2<f32>) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Result<Self> {
        let axes = ScreenAxes {
            geometry,
            antennas,
            times,
            frequencies: vec![0.0],
        };
        Ok(Self {
            axes: Axes::new(axes)?,
            fetch: Arc::new(fetch),
        })
    }

    /// Settings for an array of this many antennas, with the screen's own times. The phase is taken
    /// at the nearest of `frequencies`, so list enough of them, or every channel.
    pub fn into_settings(self, antennas: usize, frequencies: Vec<f64>) -> ATermSettings {
        let times = self.axes.slots.times.clone();
        ATermSettings::new(self, antennas, times, frequencies)
    }
}

impl ATerms for TecScreen {
    fn kind(&self) -> JonesKind {
        JonesKind::Scalar
    }

    fn pixel_size(&self) -> Option<[f64; 2]> {
        Some(self.axes.pixel_size())
    }

    fn check_time(&self, time: f64) -> Result<(), BoxError> {
        self.axes.check_time(time)
    }

    fn evaluate(
        &self,
        query: &ATermQuery,
        mut values: ArrayViewMut3<Complex32>,
    ) -> Result<(), BoxError> {
        let (index, resampler) = self.axes.locate(query)?;
        let mut plane = Array2::zeros((self.axes.geometry.height, self.axes.geometry.width));
        (self.fetch)(index, plane.view_mut())?;
        let turns_per_tec = TEC_PHASE / query.frequency / std::f64::consts::TAU;
        Zip::from(values.index_axis_mut(Axis(0), 0))
            .and(&resampler.resample(plane.mapv(f64::from).view()))
            .for_each(|value, tec| {
                // Whole turns are dropped in double precision.
                let turns = tec * turns_per_tec;
                *value = Complex32::cis(std::f32::consts::TAU * (turns - turns.round()) as f32);
            });
        Ok(())
    }
}
