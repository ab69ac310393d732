//! The files of one term, joined along time, and whether they cover the data.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ndarray::{Array3, Axis, Zip};
use wtile::aterm::{ATermQuery, ATerms, JonesKind, PlaneIndex, Screen, ScreenAxes, TecScreen};
use wtile::{BoxError, Complex32};
use wtile_io::aterm_config::Term;
use wtile_io::fits::{ScreenFile, ScreenKind, SkyGrid};

use super::regrid::{Regridder, placed};
use crate::doppler;
use crate::selection::Observation;

/// The step of an axis whose header states none.
const DEFAULT_STEP: f64 = 1.0;

pub struct Joined {
    files: Vec<ScreenFile>,
    pub axes: ScreenAxes,
    /// For each of the axes' times, its file and its index there.
    time_planes: Vec<[usize; 2]>,
    /// For each of the axes' frequencies, its index in the files.
    frequency_planes: Vec<usize>,
    /// For files whose pixels are not those of `axes`.
    regridder: Option<Regridder>,
}

/// The values in ascending order, and their labels in that order.
fn ascending<T>(mut labelled: Vec<(f64, T)>) -> (Vec<f64>, Vec<T>) {
    labelled.sort_by(|a, b| a.0.total_cmp(&b.0));
    labelled.into_iter().unzip()
}

fn date(time: f64) -> String {
    wtile_io::utc_text(time).unwrap_or(time.to_string())
}

fn check_antennas(file: &ScreenFile, observation: &Observation) -> Result<()> {
    for set in observation.sets.iter().map(|selected| &selected.set) {
        let (covered, antennas) = (file.antennas, set.diameters.len());
        ensure!(
            covered == 1 || covered == antennas,
            "{} has {covered} antennas, but {} has {antennas}",
            file.path().display(),
            set.path.display()
        );
    }
    Ok(())
}

/// One plane serves every frequency. Several reach one step beyond their ends, as in time.
fn check_band(file: &ScreenFile, observation: &Observation) -> Result<()> {
    let axis = file.frequencies;
    if axis.len == 1 {
        return Ok(());
    }
    for selected in &observation.sets {
        for &window in selected.survey.windows.keys() {
            let mut used = selected.frequencies(window).iter();
            if let Some(hz) = used.find(|&&hz| axis.distance(hz) > axis.step.abs()) {
                bail!(
                    "{} has planes from {} to {} Hz, but {} has a channel at {hz} Hz",
                    file.path().display(),
                    axis.first,
                    axis.at(axis.len - 1),
                    selected.set.path.display()
                );
            }
        }
    }
    file.spectral_frame.as_ref().map_or(Ok(()), |system| {
        doppler::check(observation, file.path(), system, |hz| axis.nearest(hz))
    })
}

impl Joined {
    pub fn open(term: &Term, observation: &Observation, image: &SkyGrid) -> Result<Self> {
        let files = term
            .images
            .iter()
            .map(|path| ScreenFile::open(path, term.kind))
            .collect::<Result<Vec<_>, _>>()?;
        let (first, name) = (&files[0], term.images[0].display());
        for file in &files[1..] {
            let same_band = term.kind == ScreenKind::Tec || file.frequencies == first.frequencies;
            ensure!(
                file.sky().has_pixels_of(first.sky())
                    && file.antennas == first.antennas
                    && same_band,
                "{} differs from {name} in its pixels, antennas or frequencies",
                file.path().display()
            );
        }
        check_antennas(first, observation)?;
        check_band(first, observation)?;
        let (geometry, regridder) = placed(first.sky(), observation, image)
            .with_context(|| format!("{name} does not cover the image"))?;

        let planes = files.iter().enumerate().flat_map(|(index, file)| {
            file.times
                .values()
                .zip(0..)
                .map(move |(time, plane)| (time, [index, plane]))
        });
        let (times, time_planes) = ascending(planes.collect());
        let path_of = |plane: usize| files[time_planes[plane][0]].path().display();
        if let Some(plane) = times.windows(2).position(|pair| pair[0] == pair[1]) {
            bail!(
                "{} and {} both have a plane at {}",
                path_of(plane),
                path_of(plane + 1),
                date(times[plane])
            );
        }
        if let Some(timeless) = files
            .iter()
            .find(|file| files.len() > 1 && file.times.step == 0.0 && file.times.first == 0.0)
        {
            bail!(
                "{} has no TIME axis, so it cannot be joined to other files",
                timeless.path().display()
            );
        }
        let (frequencies, frequency_planes) =
            ascending(first.frequencies.values().zip(0..).collect());
        let axes = ScreenAxes {
            geometry,
            antennas: first.antennas,
            times,
            frequencies,
        };
        Ok(Self {
            files,
            axes,
            time_planes,
            frequency_planes,
            regridder,
        })
    }

    /// The term, if it has values all over the image and at each of these ascending times.
    pub fn into_term_for(
        self,
        image: &SkyGrid,
        times: &[f64],
        notes: &mut Vec<String>,
    ) -> Result<Arc<dyn ATerms>> {
        let joined = Arc::new(self);
        let name = joined.files[0].path().display();
        let term = joined
            .clone()
            .into_term()
            .with_context(|| name.to_string())?;
        joined.check_times(&*term, times, notes)?;

        let corners = [
            image.cosines(0, 0),
            image.cosines(image.width - 1, image.height - 1),
        ];
        let query = ATermQuery {
            antenna: 0,
            time: joined.axes.times[0],
            frequency: joined.axes.frequencies[0],
            l: &corners.map(|[l, _]| l),
            m: &corners.map(|[_, m]| m),
        };
        let mut values = Array3::zeros((term.kind().elements(), 2, 2));
        (term.evaluate(&query, values.view_mut())).map_err(|cause| anyhow!("{name}: {cause}"))?;
        Ok(term)
    }

    fn check_times(&self, term: &dyn ATerms, times: &[f64], notes: &mut Vec<String>) -> Result<()> {
        let planes = &self.axes.times;
        for &time in times {
            let later = planes
                .partition_point(|&plane| plane < time)
                .min(planes.len() - 1);
            let earlier = later.saturating_sub(1);
            let nearest = if time - planes[earlier] <= planes[later] - time {
                earlier
            } else {
                later
            };
            let file = &self.files[self.time_planes[nearest][0]];
            let (distance, step) = (file.times.distance(time), file.times.step.abs());
            // The planes' spacing cannot tell a gap from a step where each file has only one.
            let cause = match term.check_time(time) {
                Err(cause) => cause.to_string(),
                Ok(()) if step > DEFAULT_STEP && distance > step => {
                    format!(
                        "the screen's nearest plane is {distance:.0} s away, and its step is {step:.0} s"
                    )
                }
                Ok(()) => continue,
            };
            let name = file.path().display();
            ensure!(
                planes.len() == 1,
                "{name} runs from {} to {}, but the data from {} to {} have rows at {}: {cause}",
                date(file.times.first),
                date(file.times.at(file.times.len - 1)),
                date(times[0]),
                date(times[times.len() - 1]),
                date(time)
            );
            notes.push(format!(
                "{name} has one plane, at {}, which serves all times, {} among them",
                date(planes[0]),
                date(time)
            ));
            break;
        }
        Ok(())
    }

    /// [part, y, x].
    fn read(&self, at: PlaneIndex) -> Result<Array3<f32>, BoxError> {
        let [file, time] = self.time_planes[at.time];
        let parts =
            self.files[file].planes(time, self.frequency_planes[at.frequency], at.antenna)?;
        match &self.regridder {
            Some(regridder) => regridder.apply(parts.view()),
            None => Ok(parts),
        }
    }

    fn into_term(self: Arc<Self>) -> Result<Arc<dyn ATerms>> {
        let axes = self.axes.clone();
        Ok(match self.files[0].kind {
            ScreenKind::Tec => Arc::new(TecScreen::lazy(
                axes.geometry,
                axes.times,
                axes.antennas,
                move |at, mut tec| {
                    tec.assign(&self.read(at)?.index_axis(Axis(0), 0));
                    Ok(())
                },
            )?),
            ScreenKind::Diagonal => Arc::new(Screen::lazy(
                axes,
                JonesKind::Diagonal,
                move |at, mut gains| {
                    let parts = self.read(at)?;
                    for (feed, gains) in gains.outer_iter_mut().enumerate() {
                        let [re, im] =
                            [0, 1].map(|part| parts.index_axis(Axis(0), 2 * feed + part));
                        Zip::from(gains)
                            .and(re)
                            .and(im)
                            .for_each(|gain, &re, &im| *gain = Complex32::new(re, im));
                    }
                    Ok(())
                },
            )?),
        })
    }
}
