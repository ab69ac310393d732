//! Writes a primary array whose first two axes are a SIN projection.

use std::fs::File;
use std::path::Path;

use fitsio_pure::header::Card;
use fitsio_pure::image_writer::ImageWriter;
use fitsio_pure::io::{AtomicFile, Durability};
use fitsio_pure::value::Value;
use rustix::fs::{FallocateFlags, fallocate};

use super::{LinearAxis, SkyGrid};
use crate::{Error, Result};

const HISTORY_WIDTH: usize = 72;

/// A header being put together.
pub(super) struct Header {
    cards: Vec<(String, Value)>,
    history: String,
    lengths: Vec<usize>,
}

impl Header {
    pub(super) fn new(grid: &SkyGrid) -> Self {
        // WSClean gives right ascensions between −180° and 180°.
        let ra = grid.centre.ra.sin().atan2(grid.centre.ra.cos());
        let mut header = Self {
            cards: Vec::new(),
            history: String::new(),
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
        // Without it, a reader turns a field at the north pole by 180°.
        header.number("LONPOLE", 180.0);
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

    pub(super) fn text(&mut self, key: &str, value: &str) {
        (self.cards).push((key.to_owned(), Value::String(printable(value))));
    }

    pub(super) fn history(&mut self, text: &str) {
        self.history = printable(text);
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
            let mut cards = cards.collect::<fitsio_pure::Result<Vec<_>>>()?;
            cards.extend(
                self.history
                    .as_bytes()
                    .chunks(HISTORY_WIDTH)
                    .map(|line| Card {
                        keyword: *b"HISTORY ",
                        value: None,
                        comment: Some(String::from_utf8_lossy(line).into_owned()),
                    }),
            );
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

/// A header holds only printable ASCII, so other characters are written as escapes.
fn printable(text: &str) -> String {
    let escaped = |c: char| match c {
        ' '..='~' => c.to_string(),
        _ => c.escape_default().to_string(),
    };
    text.chars().map(escaped).collect()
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
