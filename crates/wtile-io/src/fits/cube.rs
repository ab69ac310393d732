//! What images and screens share: a primary array whose first two axes are a SIN projection.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use fitsio_pure::hdu::{Hdu, HduInfo};
use fitsio_pure::header::Card;
use fitsio_pure::image_writer::ImageWriter;
use fitsio_pure::io::{AtomicFile, Durability};
use fitsio_pure::stream::FitsReader;
use fitsio_pure::value::Value;
use rustix::fs::{FallocateFlags, fallocate};

use crate::{Direction, Error, Result};

/// Pixels on the sky, in the tangent plane at `centre`.
///
/// From zero, pixel (x, y) lies at l = (width/2 − x)·pixel\[0\] + shift\[0\] and
/// m = (y − height/2)·pixel\[1\] + shift\[1\]. The halves round down.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SkyGrid {
    /// Pixels along right ascension.
    pub width: usize,
    /// Pixels along declination.
    pub height: usize,
    /// The size of a pixel in x and y, in radians.
    pub pixel: [f64; 2],
    /// The direction cosines (l, m) of the middle pixel.
    pub shift: [f64; 2],
    /// The tangent point.
    pub centre: Direction,
}

/// Headers round their numbers, so positions agree if they are this many pixels apart.
const SAME_POSITION: f64 = 0.01;

impl SkyGrid {
    /// Whether its tangent point is `centre`, to within a header's rounding.
    pub fn is_centred_on(&self, centre: Direction) -> bool {
        self.centre.separation(centre) <= SAME_POSITION * self.pixel[0]
    }

    /// Whether both have the same pixels, to within a header's rounding.
    pub fn has_pixels_of(&self, other: &Self) -> bool {
        let corners =
            |grid: &Self| [grid.cosines(0, 0), grid.cosines(grid.width, grid.height)].concat();
        let mut pairs = corners(self).into_iter().zip(corners(other));
        (self.width, self.height) == (other.width, other.height)
            && self.is_centred_on(other.centre)
            && pairs.all(|(own, other)| (own - other).abs() <= SAME_POSITION * self.pixel[0])
    }

    /// The direction cosines (l, m) of a pixel.
    pub fn cosines(&self, x: usize, y: usize) -> [f64; 2] {
        [
            ((self.width / 2) as f64 - x as f64) * self.pixel[0] + self.shift[0],
            (y as f64 - (self.height / 2) as f64) * self.pixel[1] + self.shift[1],
        ]
    }
}

/// Evenly spaced values along an axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LinearAxis {
    /// The first value.
    pub first: f64,
    /// The step to the next.
    pub step: f64,
    /// The number of values.
    pub len: usize,
}

impl LinearAxis {
    /// An axis of one value.
    pub fn single(value: f64, step: f64) -> Self {
        Self {
            first: value,
            step,
            len: 1,
        }
    }

    /// The index of the value nearest to `value`. Halfway between two, it is the lower index.
    pub fn nearest(self, value: f64) -> usize {
        (((value - self.first) / self.step - 0.5).ceil() as usize).min(self.len - 1)
    }

    /// All the values.
    pub fn values(self) -> impl Iterator<Item = f64> {
        (0..self.len).map(move |index| self.first + index as f64 * self.step)
    }
}

/// A header being put together.
pub(super) struct Header {
    cards: Vec<(String, Value)>,
    lengths: Vec<usize>,
}

impl Header {
    pub(super) fn new(grid: &SkyGrid) -> Self {
        // WSClean gives right ascensions between −180° and 180°.
        let ra = grid.centre.ra.sin().atan2(grid.centre.ra.cos());
        let mut header = Self {
            cards: Vec::new(),
            lengths: Vec::new(),
        };
        let x = (grid.width / 2 + 1) as f64 + grid.shift[0] / grid.pixel[0];
        let y = (grid.height / 2 + 1) as f64 - grid.shift[1] / grid.pixel[1];
        for (name, len, reference, value, step) in [
            ("RA---SIN", grid.width, x, ra, -grid.pixel[0]),
            ("DEC--SIN", grid.height, y, grid.centre.dec, grid.pixel[1]),
        ] {
            header.push_axis(
                name,
                "deg",
                len,
                [reference, value.to_degrees(), step.to_degrees()],
            );
        }
        header
    }

    pub(super) fn axis(&mut self, name: &str, unit: &str, axis: LinearAxis) {
        self.push_axis(name, unit, axis.len, [1.0, axis.first, axis.step]);
    }

    fn push_axis(&mut self, name: &str, unit: &str, len: usize, values: [f64; 3]) {
        self.lengths.push(len);
        let number = self.lengths.len();
        self.text(&format!("CTYPE{number}"), name);
        for (key, value) in ["CRPIX", "CRVAL", "CDELT"].into_iter().zip(values) {
            self.number(&format!("{key}{number}"), value);
        }
        self.text(&format!("CUNIT{number}"), unit);
    }

    pub(super) fn number(&mut self, key: &str, value: f64) {
        self.cards.push((key.to_owned(), Value::Float(value)));
    }

    /// A header holds only printable ASCII, so other characters are written as escapes.
    pub(super) fn text(&mut self, key: &str, value: &str) {
        let printable = |c: char| match c {
            ' '..='~' => c.to_string(),
            _ => c.escape_default().to_string(),
        };
        let text = value.chars().map(printable).collect();
        self.cards.push((key.to_owned(), Value::String(text)));
    }

    /// Writes the file from the runs of its values. It takes its name only once it is whole.
    pub(super) fn write(
        self,
        path: &Path,
        runs: impl IntoIterator<Item: AsRef<[f32]>>,
    ) -> Result<()> {
        let write = || -> fitsio_pure::Result<()> {
            let cards = self
                .cards
                .into_iter()
                .map(|(key, value)| Card::new(&key, value));
            let cards = cards.collect::<fitsio_pure::Result<Vec<_>>>()?;
            let file = AtomicFile::with_durability(path, Durability::Atomic)?;
            claim(file.temp_path(), 4 * self.lengths.iter().product::<usize>());
            let mut writer = ImageWriter::primary(file, -32, &self.lengths, &cards)?;
            for run in runs {
                writer.write_samples(run.as_ref())?;
            }
            Ok(writer.finish()?.commit()?)
        };
        write().map_err(|error| Error::content(path, format!("cannot write it: {error}")))
    }
}

/// Claims the disk space of a file with so many bytes of values, where the file system can. Otherwise
/// ext4 would write the file out before it lets it replace another, which takes longer than all else.
fn claim(path: &Path, bytes: usize) {
    const HEADER_ROOM: u64 = 1 << 16;
    if let Ok(file) = File::options().write(true).open(path) {
        let _ = fallocate(
            file,
            FallocateFlags::KEEP_SIZE,
            0,
            bytes as u64 + HEADER_ROOM,
        );
    }
}

/// A FITS file whose header has been read.
#[derive(Clone, Debug)]
pub(super) struct Cube {
    pub path: PathBuf,
    /// The length of each axis, fastest first.
    pub lengths: Vec<usize>,
    cards: Vec<Card>,
    /// The primary array, with only the cards that scale its values.
    array: Hdu,
}

impl Cube {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(Error::system(path))?;
        let length = file.metadata().map_err(Error::system(path))?.len();
        let mut array = match FitsReader::with_len(file, length).next_hdu() {
            Ok(Some(hdu)) => hdu.clone(),
            Ok(None) => return Err(Error::content(path, "not a whole FITS file")),
            Err(error) => {
                return Err(Error::content(
                    path,
                    format!("not a whole FITS file: {error}"),
                ));
            }
        };
        let lengths = fitsio_pure::image::image_dimensions(&array).unwrap_or_default();
        if lengths.len() < 2 || lengths.contains(&0) {
            return Err(Error::content(path, "its primary array holds no image"));
        }
        let cards = array.cards.clone();
        array
            .cards
            .retain(|card| ["BSCALE", "BZERO", "BLANK"].contains(&card.keyword_str()));
        Ok(Self {
            path: path.to_owned(),
            lengths,
            cards,
            array,
        })
    }

    pub(super) fn problem(&self, problem: impl ToString) -> Error {
        Error::content(&self.path, problem)
    }

    fn value(&self, key: &str) -> Option<&Value> {
        self.cards
            .iter()
            .find(|card| card.keyword_str() == key)?
            .value
            .as_ref()
    }

    pub(super) fn number(&self, key: &str) -> Option<f64> {
        match *self.value(key)? {
            Value::Float(value) => Some(value),
            Value::Integer(value) => Some(value as f64),
            _ => None,
        }
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        match self.value(key)? {
            Value::String(text) => Some(text.trim()),
            _ => None,
        }
    }

    /// CTYPE of an axis counted from zero, in upper case.
    pub(super) fn axis_name(&self, axis: usize) -> String {
        self.text(&format!("CTYPE{}", axis + 1))
            .unwrap_or_default()
            .to_uppercase()
    }

    /// The values along an axis counted from zero, with the standard's defaults, in degrees, Hz
    /// or seconds.
    pub(super) fn axis(&self, axis: usize) -> Result<LinearAxis> {
        let number = axis + 1;
        let unit = self.text(&format!("CUNIT{number}")).unwrap_or_default();
        let scale = match unit.to_lowercase().as_str() {
            "" | "deg" | "degree" | "degrees" | "hz" | "s" => 1.0,
            "khz" => 1e3,
            "mhz" => 1e6,
            "ghz" => 1e9,
            _ => return Err(self.problem(format!("CUNIT{number} is {unit:?}, not deg, Hz or s"))),
        };
        let key = |name: &str| self.number(&format!("{name}{number}"));
        let matrix = |name: &str| self.number(&format!("{name}{number}_{number}"));
        let step =
            matrix("CD").unwrap_or(key("CDELT").unwrap_or(1.0) * matrix("PC").unwrap_or(1.0));
        let first = key("CRVAL").unwrap_or(0.0) + (1.0 - key("CRPIX").unwrap_or(0.0)) * step;
        Ok(LinearAxis {
            first: first * scale,
            step: step * scale,
            len: self.lengths[axis],
        })
    }

    pub(super) fn grid(&self) -> Result<SkyGrid> {
        let names = [self.axis_name(0), self.axis_name(1)];
        if names != ["RA---SIN", "DEC--SIN"] {
            return Err(self.problem(format!(
                "its first axes are {names:?}, not RA---SIN and DEC--SIN"
            )));
        }
        let skews = [
            "CROTA2", "PC1_2", "PC2_1", "CD1_2", "CD2_1", "PV2_1", "PV2_2",
        ];
        if let Some(key) = skews
            .iter()
            .find(|key| self.number(key).is_some_and(|value| value.abs() > 1e-12))
        {
            return Err(self.problem(format!(
                "{key} is not zero; rotated and slanted images are not supported"
            )));
        }
        let required = |key| {
            self.number(key)
                .ok_or_else(|| self.problem(format!("it has no {key}")))
        };
        let pixel = [
            -self.axis(0)?.step.to_radians(),
            self.axis(1)?.step.to_radians(),
        ];
        if !(pixel[0] > 0.0 && pixel[1] > 0.0) {
            return Err(self.problem("east must be left and north up: CDELT1 < 0 and CDELT2 > 0"));
        }
        let (width, height) = (self.lengths[0], self.lengths[1]);
        Ok(SkyGrid {
            width,
            height,
            pixel,
            shift: [
                (required("CRPIX1")? - (width / 2 + 1) as f64) * pixel[0],
                ((height / 2 + 1) as f64 - required("CRPIX2")?) * pixel[1],
            ],
            centre: Direction {
                ra: required("CRVAL1")?.to_radians(),
                dec: required("CRVAL2")?.to_radians(),
            },
        })
    }

    /// Reads `count` of the [y, x] planes, from the plane `first` on. Blank pixels are NaN.
    pub(super) fn read_planes(&self, first: usize, count: usize) -> Result<Vec<f32>> {
        // The planes are presented to the decoder as a file of their own, so that a cube need
        // not fit in memory.
        let mut hdu = self.array.clone();
        let plane_bytes = hdu.data_len / self.lengths[2..].iter().product::<usize>();
        let mut bytes = vec![0; count * plane_bytes];
        let mut file = File::open(&self.path).map_err(Error::system(&self.path))?;
        (file.seek(SeekFrom::Start(
            (hdu.data_start + first * plane_bytes) as u64,
        )))
        .and_then(|_| file.read_exact(&mut bytes))
        .map_err(Error::system(&self.path))?;
        if let HduInfo::Primary { naxes, .. } = &mut hdu.info {
            *naxes = vec![self.lengths[0], self.lengths[1], count];
        }
        (hdu.data_start, hdu.data_len) = (0, bytes.len());
        fitsio_pure::image::read_image_physical_f32(&bytes, &hdu)
            .map_err(|error| self.problem(error))
    }
}
