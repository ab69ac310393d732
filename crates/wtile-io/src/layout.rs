//! Antenna layouts, as CSV files of geocentric metres.

use std::path::Path;

use crate::text::read_text;
use crate::{Error, Result};

/// The diameter, in metres, of an antenna whose layout gives none.
pub const DEFAULT_DIAMETER: f64 = 25.0;

/// Distances from the geocentre, in metres, that lie near the Earth's surface.
const SURFACE: std::ops::Range<f64> = 6.34e6..6.40e6;

/// One antenna or station.
#[derive(Clone, Debug, PartialEq)]
pub struct Antenna {
    /// Its name.
    pub name: String,
    /// Its geocentric (ITRF) position, in metres.
    pub position: [f64; 3],
    /// Its diameter, in metres.
    pub diameter: f64,
}

/// Reads a table with the columns `x`, `y` and `z`, and optionally `name` and `diameter`.
///
/// Columns may come in any order and letter case, separated by commas, semicolons or tabs. Lines
/// above the header, blank lines and `#` comments are passed over.
pub fn read_layout(path: &Path) -> Result<Vec<Antenna>> {
    let text = read_text(path)?;
    [b',', b';', b'\t']
        .into_iter()
        .find_map(|delimiter| parse(&text, delimiter))
        .unwrap_or_else(|| Err("no header line with the columns x, y and z".into()))
        .map_err(|problem| Error::content(path, problem))
}

/// `None` if no line is a header under this delimiter.
fn parse(text: &str, delimiter: u8) -> Option<std::result::Result<Vec<Antenna>, String>> {
    let mut records = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .comment(Some(b'#'))
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes())
        .into_records()
        .filter(|record| !matches!(record, Ok(cells) if cells.iter().all(str::is_empty)));
    let (width, axes, name, diameter) = records.by_ref().flatten().find_map(|header| {
        let column = |name| {
            header
                .iter()
                .position(|cell| cell.eq_ignore_ascii_case(name))
        };
        let axes = [column("x")?, column("y")?, column("z")?];
        Some((header.len(), axes, column("name"), column("diameter")))
    })?;

    let antenna = |(index, record): (usize, csv::Result<csv::StringRecord>)| {
        let record = record.map_err(|error| error.to_string())?;
        let line = record.position().map_or(0, csv::Position::line);
        if record.iter().skip(width).any(|cell| !cell.is_empty()) {
            return Err(format!("line {line} has more cells than the header"));
        }
        let cell = |column| record.get(column).unwrap_or_default();
        let number = |column| {
            // Spreadsheets separate by semicolons where the comma is the decimal mark.
            let decimal_mark = if delimiter == b';' { ',' } else { '.' };
            (cell(column).replace(decimal_mark, ".").parse::<f64>())
                .map_err(|_| format!("line {line}: {:?} is not a number", cell(column)))
        };
        let position = [number(axes[0])?, number(axes[1])?, number(axes[2])?];
        let radius = position
            .iter()
            .map(|metres| metres * metres)
            .sum::<f64>()
            .sqrt();
        if !SURFACE.contains(&radius) {
            return Err(format!(
                "line {line}: the antenna lies {radius:.0} m from the Earth's centre; \
                 x, y and z must be geocentric metres"
            ));
        }
        Ok(Antenna {
            name: name.map_or_else(|| format!("A{index:03}"), |column| cell(column).to_owned()),
            position,
            diameter: diameter.map_or(Ok(DEFAULT_DIAMETER), number)?,
        })
    };
    Some(records.enumerate().map(antenna).collect())
}
