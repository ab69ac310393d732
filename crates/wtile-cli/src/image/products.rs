//! The files of a run: their names and headers, and the mean over the output channels.

use std::path::PathBuf;

use anyhow::Result;
use ndarray::{Array3, ArrayView2, Axis, Zip, s};
use wtile::aterm::{AverageBeam, Blanking};
use wtile::{Polarization, Report};
use wtile_io::fits::{Beam, ImageHeader, Provenance, SkyGrid, write_image};

use super::Args;
use super::beam_fit::fit_beam;
use super::preview::write_preview;
use super::provenance::{frequency_frame, of_plane};
use crate::bands::Band;
use crate::polarization::fits_code;
use crate::ranks::Ranks;
use crate::selection::Observation;
use crate::stream::Request;
use crate::summary::{Summary, timed};
use crate::system::joined;
use crate::tally::Tally;

const FLUX_UNIT: &str = "JY/BEAM";

/// Planes as [plane, y, x], each with the sum of its weights.
pub struct Weighted {
    pixels: Array3<f32>,
    weights: Vec<f64>,
}

impl Weighted {
    /// The gridder's weights were `scale` times the true ones.
    pub fn new(pixels: Array3<f32>, report: &Report, scale: f64) -> Self {
        Self {
            pixels,
            weights: report
                .samples
                .iter()
                .map(|plane| plane.weight_sum / scale)
                .collect(),
        }
    }

    /// Takes the last plane away.
    fn split_off_last(&mut self) -> Self {
        let kept = self.weights.len() - 1;
        let pixels = self.pixels.slice(s![kept.., .., ..]).to_owned();
        self.pixels.slice_collapse(s![..kept, .., ..]);
        Self {
            pixels,
            weights: self.weights.split_off(kept),
        }
    }

    fn zeros(planes: usize, grid: &SkyGrid) -> Self {
        Self {
            pixels: Array3::zeros((planes, grid.height, grid.width)),
            weights: vec![0.0; planes],
        }
    }

    /// The leader's becomes the weighted mean of those of all `ranks`.
    fn join(&mut self, ranks: &Ranks) {
        let own = self.weights.clone();
        ranks.sum(&mut self.weights);
        for ((mut plane, own), &total) in self.pixels.outer_iter_mut().zip(own).zip(&self.weights) {
            if own < total {
                let share = (own / total) as f32;
                plane.par_mapv_inplace(|value| share * value);
            }
        }
        ranks.sum_at_leader(
            self.pixels
                .as_slice_mut()
                .expect("it was made in standard layout"),
        );
    }

    /// Becomes the weighted mean of itself and `other`.
    fn merge(&mut self, other: &Self) {
        let planes = self.pixels.outer_iter_mut().zip(other.pixels.outer_iter());
        for ((mean, plane), (total, &weight)) in
            planes.zip(self.weights.iter_mut().zip(&other.weights))
        {
            *total += weight;
            let share = if weight > 0.0 {
                (weight / *total) as f32
            } else {
                0.0
            };
            Zip::from(mean)
                .and(plane)
                .par_for_each(|mean, &value| *mean += share * (value - *mean));
        }
    }
}

/// What one band gives.
pub struct Images {
    pub dirty: Weighted,
    pub psf: Option<Weighted>,
    pub beam: Option<AverageBeam>,
    /// One for each plane of `dirty`.
    pub tallies: Vec<Tally>,
}

impl Images {
    pub fn planes_of_band(args: &Args) -> usize {
        args.planes() + usize::from(args.make_psf)
    }

    /// The planes that a run holds at one time.
    pub fn planes_held(args: &Args) -> usize {
        let one_band = Self::planes_of_band(args);
        let for_beams = if args.gridder.aterm_config.is_some() {
            args.planes()
        } else {
            0
        };
        for_beams
            + if args.channels_out.get() > 1 {
                2 * one_band
            } else {
                one_band
            }
    }

    fn has_weight(&self) -> bool {
        self.dirty.weights.iter().any(|&weight| weight > 0.0)
    }

    /// The leader's become the images of the samples of all `ranks`.
    pub fn join(&mut self, ranks: &Ranks) -> Result<()> {
        self.dirty.join(ranks);
        let all = ranks.gather(&self.tallies)?;
        self.tallies.fill(Tally::default());
        (all.iter()).for_each(|tallies| Tally::add_each(&mut self.tallies, tallies));
        if let Some(psf) = &mut self.psf {
            psf.join(ranks);
        }
        if let Some(beam) = &mut self.beam {
            let order = ranks.gather(&beam.order())?.into_iter().fold(0, usize::max);
            for sums in beam.sums_mut(order) {
                ranks.sum(sums);
            }
        }
        Ok(())
    }

    /// Makes the PSF's middle pixel 1, which it is only to the gridder's accuracy.
    fn level_psf(&mut self) {
        if let Some(Weighted { pixels, .. }) = &mut self.psf {
            let (_, height, width) = pixels.dim();
            let peak = pixels[[0, height / 2, width / 2]];
            if peak > 0.0 {
                pixels.par_mapv_inplace(|value| value / peak);
            }
        }
    }

    fn merge(&mut self, other: Self) {
        self.dirty.merge(&other.dirty);
        Tally::add_each(&mut self.tallies, &other.tallies);
        if let (Some(psf), Some(other)) = (&mut self.psf, &other.psf) {
            psf.merge(other);
        }
        if let (Some(beam), Some(mut other)) = (&mut self.beam, other.beam) {
            let order = beam.order().max(other.order());
            let others = other.sums_mut(order).into_iter().flatten();
            beam.sums_mut(order)
                .into_iter()
                .flatten()
                .zip(others)
                .for_each(|(sum, other)| *sum += *other);
        }
    }
}

pub struct Products<'a> {
    args: &'a Args,
    observation: &'a Observation,
    polarizations: &'a [Polarization],
    grid: SkyGrid,
    provenance: Provenance,
    /// The mean of the bands so far. Only the leader of a team has any.
    mean: Option<Images>,
    /// Bands with no weight. They are written last, so that a run with no data writes nothing.
    empty: Vec<(String, Band, Option<AverageBeam>)>,
    /// What has been written, in how long, and remarks on it.
    account: Summary,
}

impl<'a> Products<'a> {
    pub fn new(
        args: &'a Args,
        request: Request<'a>,
        grid: SkyGrid,
        provenance: Provenance,
    ) -> Self {
        Self {
            args,
            observation: request.observation,
            polarizations: request.polarizations,
            grid,
            provenance,
            mean: None,
            empty: Vec::new(),
            account: Summary::default(),
        }
    }

    fn has_channels(&self) -> bool {
        self.args.channels_out.get() > 1
    }

    pub fn has_weight(&self) -> bool {
        self.mean.as_ref().is_some_and(Images::has_weight)
    }

    /// Writes one band's files, unless it is the only band.
    pub fn add(&mut self, index: usize, band: &Band, mut images: Images) -> Result<()> {
        if images.dirty.weights.len() > self.args.planes() {
            images.psf = Some(images.dirty.split_off_last());
        }
        images.level_psf();
        let label = format!("-{index:04}");
        if !images.has_weight() {
            self.empty.push((label, band.clone(), images.beam.clone()));
        } else if self.has_channels() {
            self.write(&label, band, &images, false)?;
        }
        match &mut self.mean {
            Some(mean) => mean.merge(images),
            None => self.mean = Some(images),
        }
        Ok(())
    }

    /// Writes the files of the whole band, and those of the bands that had no weight. The mean
    /// is taken over the `leaders` of the teams.
    pub fn finish(mut self, leaders: &Ranks, whole: &Band, summary: &mut Summary) -> Result<()> {
        if let Some(mean) = &mut self.mean {
            mean.join(leaders)?;
        }
        if let Some(mean) = self.mean.take().filter(|_| leaders.leads()) {
            self.write(
                if self.has_channels() { "-MFS" } else { "" },
                whole,
                &mean,
                self.args.preview,
            )?;
        }
        for (label, band, beam) in std::mem::take(&mut self.empty) {
            let zeros = |planes| Weighted::zeros(planes, &self.grid);
            let images = Images {
                dirty: zeros(self.args.planes()),
                psf: self.args.make_psf.then(|| zeros(1)),
                beam,
                tallies: vec![Tally::default(); self.polarizations.len()],
            };
            self.write(&label, &band, &images, false)?;
        }
        summary.seconds.writing += self.account.seconds.writing;
        summary.written.extend(self.account.written);
        summary.notes.extend(self.account.notes);
        Ok(())
    }

    fn write(&mut self, label: &str, band: &Band, images: &Images, preview: bool) -> Result<()> {
        let mut common = self.header(band);
        let header = |common: &ImageHeader, plane: usize, weight: f64| {
            let mut header = ImageHeader {
                stokes: fits_code(self.polarizations[plane]),
                beam: if weight > 0.0 {
                    common.beam
                } else {
                    Beam::default()
                },
                weight,
                ..common.clone()
            };
            (header.provenance.numbers).extend(of_plane(weight, images.tallies[plane]));
            header
        };
        let Summary {
            seconds,
            written,
            notes,
            ..
        } = &mut self.account;
        let name = format!("{}{label}", self.args.name);
        timed(&mut seconds.writing, || {
            let mut psf_file = None;
            if let Some(psf) = &images.psf {
                let path = PathBuf::from(format!("{name}-psf.fits"));
                let pixels = psf.pixels.index_axis(Axis(0), 0);
                match fit_beam(pixels, self.grid.pixel) {
                    _ if psf.weights[0] == 0.0 => {}
                    Some(beam) => common.beam = beam,
                    None => notes.push(format!(
                        "{} has no main lobe to fit, so BMAJ is zero",
                        path.display()
                    )),
                }
                psf_file = Some((path, header(&common, 0, psf.weights[0]), pixels));
            }

            let Weighted {
                pixels: dirty,
                weights,
            } = &images.dirty;
            let polarizations = self.polarizations;
            let path = |plane: usize, ending: &str| match polarizations.len() {
                1 => PathBuf::from(format!("{name}-{ending}")),
                _ => PathBuf::from(format!("{name}-{}-{ending}", polarizations[plane])),
            };
            let mut write = |ending: &str, unit: &'static str, planes: &Array3<f32>| {
                let mut files = Vec::from_iter(psf_file.take());
                for (plane, pixels) in planes.outer_iter().enumerate() {
                    let header = ImageHeader {
                        unit,
                        ..header(&common, plane, weights[plane])
                    };
                    files.push((path(plane, ending), header, pixels));
                }
                write_together(&files)?;
                written.extend(files.into_iter().map(|file| file.0));
                anyhow::Ok(())
            };
            write("dirty.fits", FLUX_UNIT, dirty)?;
            if let Some(beam) = &images.beam {
                let mut planes = dirty.clone();
                beam.correct(
                    planes.view_mut(),
                    Blanking {
                        value: f32::NAN,
                        ..Blanking::default()
                    },
                )?;
                write("dirty-pb.fits", FLUX_UNIT, &planes)?;
                beam.power(planes.view_mut())?;
                write("beam.fits", "", &planes)?;
            }

            for (plane, pixels) in dirty.outer_iter().enumerate() {
                if weights[plane] == 0.0 {
                    notes.push(format!(
                        "{} has no samples, so it is zero and has weight zero",
                        path(plane, "dirty.fits").display()
                    ));
                }
                if preview {
                    write_preview(&path(plane, "dirty.png"), pixels)?;
                    written.push(path(plane, "dirty.png"));
                }
            }
            Ok(())
        })
    }

    fn header(&self, band: &Band) -> ImageHeader {
        let (first, edges) = (&self.observation.sets[0].set, &band.edges);
        ImageHeader {
            grid: self.grid,
            frame: self.observation.frame,
            frequency: edges.start.midpoint(edges.end),
            bandwidth: edges.end - edges.start,
            stokes: fits_code(self.polarizations[0]),
            unit: FLUX_UNIT,
            beam: Beam::default(),
            weight: 0.0,
            start_time: self.observation.times()[0],
            telescope: first.telescope.clone(),
            observer: first.observer.clone(),
            object: self.observation.object.clone(),
            provenance: Provenance {
                frequency_frame: frequency_frame(self.observation, band),
                ..self.provenance.clone()
            },
        }
    }
}

/// Each file has a thread, since a file system takes several files faster than one.
fn write_together(files: &[(PathBuf, ImageHeader, ArrayView2<f32>)]) -> Result<()> {
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(files.iter().map(|(path, header, pixels)| {
            scope.spawn(move || write_image(path, header, pixels.view()))
        }));
        threads
            .into_iter()
            .try_for_each(|thread| Ok(joined(thread)?))
    })
}
