//! Finding a model's files, and matching their planes to frequencies.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use ndarray::{Array3, Axis, Zip};
use wtile::Polarization;
use wtile_io::Direction;
use wtile_io::fits::{FluxUnit, ImageFile, SkyGrid};

use crate::doppler;
use crate::polarization::{self, fits_code};
use crate::selection::Observation;
use crate::units::DAY;

/// Where one plane lies: a file, and indices on its frequency and Stokes axes.
#[derive(Clone, Copy, Debug)]
struct Plane {
    file: usize,
    frequency: usize,
    stokes: usize,
}

/// The planes at one frequency.
#[derive(Debug)]
struct Channel {
    centre: f64,
    half_width: f64,
    planes: Vec<(Polarization, Plane)>,
}

#[derive(Debug)]
pub struct Model {
    pub files: Vec<ImageFile>,
    /// The unit of each file.
    units: Vec<FluxUnit>,
    pub grid: SkyGrid,
    /// What every channel has planes of.
    pub pols: Vec<Polarization>,
    channels: Vec<Channel>,
    /// The channels' indices in the order of their centres, and the largest of their half widths.
    ascending: Vec<usize>,
    widest: f64,
}

/// Which of the files that carry a name make the model.
#[derive(Clone, Copy, Debug)]
pub struct Wanted<'a> {
    pub channels: Option<usize>,
    pub pols: Option<&'a [Polarization]>,
    /// Whether to take `-model-pb.fits`, the true fluxes, where such files exist.
    pub beam_corrected: bool,
}

/// A file called NAME[-0000][-I]-model.fits[.gz].
struct Found {
    path: PathBuf,
    channel: Option<usize>,
    pol: Option<Polarization>,
}

fn files_named(name: &str, ending: &str) -> Result<Vec<Found>> {
    let pattern = PathBuf::from(format!("{name}{ending}"));
    let folder = pattern.with_file_name("");
    let prefix = name.rsplit(std::path::is_separator).next().unwrap_or(name);
    let parse = |file: &str| {
        let mut parts = file
            .strip_prefix(prefix)?
            .trim_end_matches(".gz")
            .strip_suffix(ending)?
            .split('-')
            .peekable();
        parts.next_if_eq(&"")?;
        let is_channel =
            |part: &&str| part.len() >= 4 && part.bytes().all(|byte| byte.is_ascii_digit());
        let channel = parts.next_if(is_channel).and_then(|part| part.parse().ok());
        let pol = match parts.next() {
            Some(part) => Some(polarization::all().find(|pol| pol.to_string() == part)?),
            None => None,
        };
        parts.next().is_none().then(|| Found {
            path: folder.join(file),
            channel,
            pol,
        })
    };
    let entries = std::fs::read_dir(Path::new(".").join(&folder))
        .with_context(|| format!("cannot look for {}", pattern.display()))?;
    let mut found: Vec<_> = entries
        .flatten()
        .filter_map(|entry| parse(entry.file_name().to_str()?))
        .collect();
    found.sort_by_key(|file| (file.channel, file.pol.map(fits_code), file.path.clone()));
    Ok(found)
}

/// Earlier runs may have left other files of the same name, so any doubt is an error.
fn find(name: &str, wanted: Wanted) -> Result<Vec<PathBuf>> {
    let mut found = files_named(name, "-model-pb.fits")?;
    if found.is_empty() || !wanted.beam_corrected {
        found = files_named(name, "-model.fits")?;
    }
    if let Some(count) = wanted.channels {
        found.retain(|file| {
            file.channel
                .map_or(count == 1, |channel| count > 1 && channel < count)
        });
    }
    if let Some(pols) = wanted.pols {
        found.retain(|file| file.pol.is_none_or(|pol| pols.contains(&pol)));
        // Where both forms exist, a name has a Stokes part only if there are several.
        let usual = |file: &Found| file.pol.is_some() == (pols.len() > 1);
        if found.iter().any(usual) {
            found.retain(usual);
        }
    }
    let Some(first) = found.first() else {
        bail!(
            "there is no {name}-model.fits, and no file like {name}-0000-model.fits or {name}-I-model.fits that fits the options"
        );
    };
    let form = |file: &Found| (file.channel.is_some(), file.pol.is_some());
    if let Some(other) = found.iter().find(|file| form(file) != form(first)) {
        bail!(
            "both {} and {} exist; choose with --channels-out and --pol",
            first.path.display(),
            other.path.display()
        );
    }
    let is_twice =
        |pair: &&[Found]| (pair[0].channel, pair[0].pol) == (pair[1].channel, pair[1].pol);
    if let Some([one, other]) = found.windows(2).find(is_twice) {
        bail!(
            "both {} and {} exist; remove one",
            one.path.display(),
            other.path.display()
        );
    }
    let channels: BTreeSet<_> = found.iter().map(|file| file.channel.unwrap_or(0)).collect();
    let count = wanted
        .channels
        .or(channels.last().map(|last| last + 1))
        .unwrap_or(0);
    if let Some(missing) = (0..count).find(|channel| !channels.contains(channel)) {
        bail!("the model {name} has no file for its channel {missing:04}");
    }
    Ok(found.into_iter().map(|file| file.path).collect())
}

impl Model {
    /// Finds the files and reads their headers.
    pub fn open(name: &str, wanted: Wanted) -> Result<Self> {
        let files = find(name, wanted)?
            .iter()
            .map(|path| ImageFile::open(path))
            .collect::<Result<Vec<_>, _>>()?;
        let units = files
            .iter()
            .map(ImageFile::flux_unit)
            .collect::<Result<_, _>>()?;
        let grid = files[0].grid;
        let (mut channels, mut by_centre) = (Vec::<Channel>::new(), HashMap::new());
        for (index, file) in files.iter().enumerate() {
            let path = file.path().display();
            ensure!(
                file.grid.has_pixels_of(&grid),
                "{path} has other pixels than {}",
                files[0].path().display()
            );
            let centres = file
                .frequencies
                .map_or(vec![0.0], |axis| axis.values().collect());
            let half_width = file.frequencies.map_or(0.0, |axis| axis.step.abs() / 2.0);
            for (frequency, centre) in centres.into_iter().enumerate() {
                let at = *by_centre.entry(centre.to_bits()).or_insert_with(|| {
                    channels.push(Channel {
                        centre,
                        half_width,
                        planes: Vec::new(),
                    });
                    channels.len() - 1
                });
                for (stokes, &code) in file.stokes.iter().enumerate() {
                    let pol = polarization::all().find(|pol| fits_code(*pol) == code);
                    let pol = pol.with_context(|| {
                        format!(
                            "{path}: the STOKES value {code} is not I, Q, U, V or a parallel hand"
                        )
                    })?;
                    let planes = &mut channels[at].planes;
                    ensure!(
                        planes.iter().all(|&(other, _)| other != pol),
                        "{path} repeats the plane {pol} at {centre} Hz"
                    );
                    planes.push((
                        pol,
                        Plane {
                            file: index,
                            frequency,
                            stokes,
                        },
                    ));
                }
            }
        }

        let is_held = |pol: &Polarization| {
            channels
                .iter()
                .flat_map(|channel| &channel.planes)
                .any(|(other, _)| other == pol)
        };
        let pols = wanted
            .pols
            .map_or(polarization::all().filter(is_held).collect(), <[_]>::to_vec);
        ensure!(
            pols.iter()
                .all(|pol| pol.is_stokes() == pols[0].is_stokes()),
            "the model {name} holds both Stokes parameters and parallel hands; choose with --pol"
        );
        for channel in &mut channels {
            let centre = channel.centre;
            let plane = |pol: &Polarization| {
                let plane = channel
                    .planes
                    .iter()
                    .find(|(other, _)| other == pol)
                    .copied();
                plane.with_context(|| format!("the model {name} has no plane {pol} at {centre} Hz"))
            };
            channel.planes = pols.iter().map(plane).collect::<Result<_>>()?;
        }
        let overlap = |pair: &[Channel]| {
            pair[1].centre - pair[0].centre <= pair[0].half_width.max(pair[1].half_width)
                && pair[0].planes[0].1.file != pair[1].planes[0].1.file
        };
        ensure!(
            wanted.channels.is_some() || !channels.windows(2).any(overlap),
            "the bands of the model {name} overlap or are out of order, as when an earlier run had more channels; give --channels-out"
        );
        let mut ascending = Vec::from_iter(0..channels.len());
        ascending.sort_by(|&a, &b| channels[a].centre.total_cmp(&channels[b].centre));
        Ok(Self {
            files,
            units,
            grid,
            pols,
            ascending,
            widest: channels
                .iter()
                .fold(0.0, |most, its| its.half_width.max(most)),
            channels,
        })
    }

    /// Checks its frames against the data's, lays its pixels about their phase centre, and notes
    /// whatever was not taken literally.
    pub fn align(&mut self, observation: &Observation, notes: &mut Vec<String>) -> Result<()> {
        let (centre, frame) = (observation.centre, observation.frame);
        let offset = |file: &ImageFile| {
            // An image that follows a moving field is centred where that was at the image's own time.
            let day = file.number("MJD-OBS");
            let then = day.and_then(|day| observation.centre_at(day * DAY));
            let distance = |its: &Direction| its.separation(file.sky().centre);
            let nearest = then.filter(|then| distance(then) < distance(&centre));
            file.sky().offset_from(nearest.unwrap_or(centre), frame).with_context(|| {
                format!(
                    "{} is centred on {} in {:?} ({}, {}), but the phase centre of the data is {centre} in {frame:?}; regrid it to that point and frame",
                    file.path().display(),
                    file.sky().centre,
                    file.sky().frame,
                    file.quote("RADESYS"),
                    file.quote(if file.number("EPOCH").is_some() { "EPOCH" } else { "EQUINOX" }),
                )
            })
        };
        let offsets = self.files.iter().map(offset).collect::<Result<Vec<_>>>()?;
        self.grid.shift = [0, 1].map(|axis| self.grid.shift[axis] + offsets[0][axis]);
        self.grid.centre = centre;
        let mut systems = BTreeSet::new();
        for file in &self.files {
            if let Some(system) = file
                .spectral_frame
                .as_ref()
                .filter(|&its| systems.insert(its))
            {
                doppler::check(observation, file.path(), system, |hz| self.channel_at(hz))?;
            }
        }

        if let Some(file) = self.files.iter().find(|file| file.sky().frame != frame) {
            notes.push(format!(
                "{} is in {:?} and the data in {frame:?}; its tangent point is taken for their phase centre",
                file.path().display(),
                file.sky().frame
            ));
        }
        if let Some((file, _)) = self
            .files
            .iter()
            .zip(&self.units)
            .find(|(_, unit)| unit.per_beam)
        {
            notes.push(format!(
                "{} has {}, but was not restored with a beam; each pixel is taken for a point source",
                file.path().display(),
                file.quote("BUNIT")
            ));
        }
        Ok(())
    }

    /// The memory of one channel, with one plane twice more while it is decoded.
    pub fn bytes(&self) -> u64 {
        ((self.pols.len() + 2) * self.grid.width * self.grid.height * size_of::<f32>()) as u64
    }

    pub fn channel_count(&self) -> usize {
        self.channels.len()
    }

    /// The channel whose band holds a frequency, or else the one whose band is nearest.
    pub fn channel_at(&self, frequency: f64) -> usize {
        let distance = |&index: &usize| {
            let Channel {
                centre, half_width, ..
            } = self.channels[index];
            let from_centre = (frequency - centre).abs();
            // Neither is negative, so their bits sort as they do.
            [(from_centre - half_width).max(0.0), from_centre].map(f64::to_bits)
        };
        let up_to = |limit: f64| {
            (self.ascending).partition_point(|&index| self.channels[index].centre < limit)
        };
        let next = self.ascending[up_to(frequency).min(self.ascending.len() - 1)];
        let previous = self.ascending[up_to(frequency).saturating_sub(1)];
        let gap = |index: usize| (frequency - self.channels[index].centre).abs();
        // No band whose centre is farther than this can be nearer than those two.
        let reach = gap(next).min(gap(previous)) + self.widest;
        let near = &self.ascending[up_to(frequency - reach)..up_to(frequency + reach)];
        let candidates = near.iter().copied().chain([previous, next]);
        candidates
            .min_by_key(|index| (distance(index), *index))
            .unwrap_or(next)
    }

    /// One channel's pixels as [polarisation, y, x]. Blank pixels are zero.
    pub fn read(&self, channel: usize) -> Result<Array3<f32>> {
        let mut pixels = Array3::zeros((self.pols.len(), self.grid.height, self.grid.width));
        for (out, (_, plane)) in pixels
            .axis_iter_mut(Axis(0))
            .zip(&self.channels[channel].planes)
        {
            let file = &self.files[plane.file];
            let values = file.plane(plane.frequency, plane.stokes)?;
            ensure!(
                !values.iter().any(|value| value.is_infinite()),
                "{} has an infinite pixel",
                file.path().display()
            );
            let janskys = self.units[plane.file].janskys as f32;
            Zip::from(out).and(&values).par_for_each(|out, &value| {
                *out = if value.is_nan() { 0.0 } else { value * janskys }
            });
        }
        Ok(pixels)
    }
}
