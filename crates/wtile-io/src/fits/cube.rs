//! Reads a primary array whose first two axes are a SIN projection.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use fitsio_pure::hdu::{Hdu, HduInfo};
use fitsio_pure::header::Card;
use fitsio_pure::stream::FitsReader;
use fitsio_pure::value::Value;

use super::{LinearAxis, SkyGrid};
use crate::{Direction, Error, Result};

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
