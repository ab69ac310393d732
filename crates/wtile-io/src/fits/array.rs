//! Finds the image in a FITS file, which may be compressed, and reads its values.

use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fitsio_pure::hdu::{Hdu, HduInfo};
use fitsio_pure::image::{image_dimensions, read_image_physical_f32};
use fitsio_pure::stream::FitsReader;
use flate2::read::MultiGzDecoder;
use ndarray::{ArrayD, IxDyn};

use super::keywords::Keywords;
use crate::{Error, Result};

/// The values of an image, as they lie on disk.
#[derive(Clone, Debug)]
pub(super) struct StoredArray {
    path: PathBuf,
    /// The length of each axis, fastest first.
    pub lengths: Vec<usize>,
    /// A temporary copy, where planes cannot be read from the file itself. That is opened anew for
    /// each read, since a model may have more files than a process may hold open.
    unpacked: Option<Arc<File>>,
    hdu: Hdu,
}

fn gunzipped(path: &Path) -> std::io::Result<Option<File>> {
    let (file, mut magic) = (File::open(path)?, [0; 2]);
    file.read_at(&mut magic, 0)?;
    if !fitsio_pure::gzip::is_gzip(&magic) {
        return Ok(None);
    }
    let mut copy = tempfile::tempfile()?;
    std::io::copy(&mut MultiGzDecoder::new(file), &mut copy)?;
    copy.rewind()?;
    Ok(Some(copy))
}

fn holds_image(hdu: &Hdu) -> bool {
    image_dimensions(hdu).is_ok_and(|lengths| lengths.len() >= 2 && !lengths.contains(&0))
}

/// The primary array if it holds an image, and otherwise every header.
fn headers(file: &File, length: u64) -> fitsio_pure::Result<Vec<Hdu>> {
    let (mut reader, mut found) = (FitsReader::with_len(file, length), Vec::new());
    while !found.first().is_some_and(holds_image)
        && let Some(hdu) = reader.next_hdu()?
    {
        found.push(hdu.clone());
    }
    Ok(found)
}

impl StoredArray {
    /// The primary array, or else the only image among the extensions.
    pub fn open(path: &Path) -> Result<(Self, Keywords)> {
        let unpacked = gunzipped(path).map_err(Error::system(path))?.map(Arc::new);
        let file = Self::file(path, &unpacked)?;
        let length = file.metadata().map_err(Error::system(path))?.len();
        let all = headers(&file, length)
            .map_err(|error| Error::content(path, format!("not a whole FITS file: {error}")))?;
        let hdu = match Vec::from_iter(all.iter().filter(|hdu| holds_image(hdu)))[..] {
            [only] => only.clone(),
            [] => return Err(Error::content(path, "it holds no image")),
            _ => {
                let problem = "several extensions (XTENSION) hold an image; keep only one";
                return Err(Error::content(path, problem));
            }
        };
        let mut keywords = Keywords::new(path, &hdu.cards);
        // The decoder would pass over values that it cannot use.
        for key in ["BSCALE", "BZERO", "BLANK"] {
            keywords.number(key)?;
        }
        if keywords.is_true("INHERIT") {
            keywords.inherit(Keywords::new(path, &all[0].cards));
        }
        let array = Self {
            path: path.to_owned(),
            lengths: image_dimensions(&hdu).unwrap_or_default(),
            unpacked,
            hdu,
        };
        Ok((array, keywords))
    }

    fn file(path: &Path, unpacked: &Option<Arc<File>>) -> Result<Arc<File>> {
        match unpacked {
            Some(file) => Ok(file.clone()),
            None => File::open(path).map(Arc::new).map_err(Error::system(path)),
        }
    }

    /// The same values, in planes that can be read singly and have these two axes, fastest first.
    /// The other axes keep their order.
    pub fn in_planes_of(mut self, axes: [usize; 2]) -> Result<Self> {
        let is_tiled = matches!(self.hdu.info, HduInfo::CompressedImage { .. });
        if axes == [0, 1] && !is_tiled {
            let scales = |key: &str| ["BSCALE", "BZERO", "BLANK"].contains(&key);
            self.hdu.cards.retain(|card| scales(card.keyword_str()));
            return Ok(self);
        }
        let values = self.decode(self.hdu.clone())?;
        let slowest_first = Vec::from_iter(self.lengths.iter().rev().copied());
        let values = ArrayD::from_shape_vec(IxDyn(&slowest_first), values)
            .map_err(|error| Error::content(&self.path, error))?;
        let others = (0..self.lengths.len()).filter(|axis| !axes.contains(axis));
        let order = Vec::from_iter(axes.into_iter().chain(others));
        let values = values.reversed_axes().permuted_axes(order);
        let lengths = values.shape().to_vec();
        let write = || {
            let mut copy = BufWriter::new(tempfile::tempfile()?);
            (values.t().iter()).try_for_each(|value| copy.write_all(&value.to_be_bytes()))?;
            Ok(copy.into_inner()?)
        };
        Ok(Self {
            unpacked: Some(Arc::new(write().map_err(Error::system(&self.path))?)),
            hdu: Hdu {
                info: HduInfo::Primary {
                    bitpix: -32,
                    naxes: lengths.clone(),
                },
                header_start: 0,
                data_start: 0,
                data_len: values.len() * size_of::<f32>(),
                cards: Vec::new(),
            },
            lengths,
            path: self.path,
        })
    }

    /// Reads one plane. Blank pixels are NaN.
    pub fn read_plane(&self, index: usize) -> Result<Vec<f32>> {
        // The plane is presented to the decoder as a file of its own, so that a cube need not fit
        // in memory.
        let mut hdu = self.hdu.clone();
        hdu.data_len /= self.lengths[2..].iter().product::<usize>();
        hdu.data_start += index * hdu.data_len;
        if let HduInfo::Primary { naxes, .. } | HduInfo::Image { naxes, .. } = &mut hdu.info {
            naxes.truncate(2);
        }
        self.decode(hdu)
    }

    fn decode(&self, mut hdu: Hdu) -> Result<Vec<f32>> {
        let mut bytes = vec![0; hdu.data_len];
        (Self::file(&self.path, &self.unpacked)?)
            .read_exact_at(&mut bytes, hdu.data_start as u64)
            .map_err(Error::system(&self.path))?;
        hdu.data_start = 0;
        read_image_physical_f32(&bytes, &hdu).map_err(|error| Error::content(&self.path, error))
    }
}
