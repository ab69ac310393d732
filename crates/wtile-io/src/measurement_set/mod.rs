//! Measurement Sets: their description, their rows in blocks, model columns, and new sets.

mod create;
mod model_column;
mod rows;
mod schema;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use create::{NewRows, NewSet, SetWriter};
pub use model_column::ModelColumn;
pub use rows::{Block, Row, RowReader, Samples};

use crate::casacore::Table;
use crate::{Direction, Error, Frame, Result};

/// A pointing of the telescope.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// Its name.
    pub name: String,
    /// The phase centre.
    pub centre: Direction,
    /// casacore's name for the frame of `centre`.
    pub frame_name: String,
}

impl Field {
    /// The centre in a frame that a FITS header can name, if it is in an equatorial one.
    pub fn equatorial_centre(&self) -> Option<(Frame, Direction)> {
        match self.frame_name.to_ascii_uppercase().as_str() {
            "J2000" => Some((Frame::J2000, self.centre)),
            "ICRS" => Some((Frame::J2000, self.centre.icrs_to_j2000())),
            "B1950" | "B1950_VLA" => Some((Frame::B1950, self.centre)),
            _ => None,
        }
    }
}

/// A spectral window with its correlations: what a row's DATA_DESC_ID stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    /// The row of the SPECTRAL_WINDOW table.
    pub spectral_window: usize,
    /// The centre of each channel, in Hz.
    pub frequencies: Vec<f64>,
    /// The width of each channel, in Hz. It is never negative.
    pub widths: Vec<f64>,
    /// The CORR_TYPE code of each correlation.
    pub correlations: Vec<i32>,
}

impl Window {
    /// The shape of a cell of visibilities: [channel, correlation].
    pub fn shape(&self) -> [usize; 2] {
        [self.frequencies.len(), self.correlations.len()]
    }
}

/// The description of a Measurement Set. It holds no file open.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MeasurementSet {
    /// Where it lies. It is not serialised, since it need not be UTF-8.
    #[serde(skip)]
    pub path: PathBuf,
    /// The tables on disk that hold its rows: itself, or those that it selects from or joins.
    pub tables: Vec<String>,
    /// The rows of its main table.
    pub rows: u64,
    /// The columns that hold visibilities, such as DATA.
    pub data_columns: Vec<String>,
    /// Whether it has a WEIGHT_SPECTRUM column.
    pub has_weight_spectrum: bool,
    /// The fields, by FIELD_ID.
    pub fields: Vec<Field>,
    /// The windows, by DATA_DESC_ID.
    pub windows: Vec<Window>,
    /// The diameter of each antenna, in metres.
    pub diameters: Vec<f64>,
    /// The telescope of the first observation, or nothing.
    pub telescope: String,
    /// The observer of the first observation, or nothing.
    pub observer: String,
}

impl MeasurementSet {
    /// Reads a set's description. This needs no write access.
    pub fn open(path: &Path) -> Result<Self> {
        std::fs::metadata(path).map_err(Error::system(path))?;
        if let Err(cause) = std::fs::metadata(path.join("table.dat")) {
            return Err(Error::content(
                path,
                format!("not a Measurement Set: table.dat: {cause}"),
            ));
        }
        let table = Table::open(path)?;
        let columns = table.columns()?;
        let has = |name: &str| columns.iter().any(|column| column == name);
        if !has("UVW") {
            return Err(Error::content(
                path,
                "not a Measurement Set: the table has no UVW column",
            ));
        }
        let observation = table.subtable("OBSERVATION")?;
        let observation_text = |column| match observation.rows() {
            0 => Ok(String::new()),
            _ => observation.read_text(column, 0),
        };
        Ok(Self {
            path: path.to_owned(),
            tables: table.parts().to_vec(),
            rows: table.rows(),
            data_columns: table.complex_columns()?,
            has_weight_spectrum: has("WEIGHT_SPECTRUM"),
            fields: read_fields(&table.subtable("FIELD")?)?,
            windows: read_windows(&table)?,
            diameters: table.subtable("ANTENNA")?.read_column("DISH_DIAMETER")?,
            telescope: observation_text("TELESCOPE_NAME")?,
            observer: observation_text("OBSERVER")?,
        })
    }

    /// Whether `column` exists and holds visibilities.
    pub fn has_data_column(&self, column: &str) -> bool {
        self.data_columns.iter().any(|name| name == column)
    }
}

fn read_fields(table: &Table) -> Result<Vec<Field>> {
    let read_field = |row| {
        let [ra, dec, ..] = table.read_cell::<f64, 2>("PHASE_DIR", row)?[..] else {
            return Err(Error::content(
                table.path(),
                format!("field {row} has no PHASE_DIR"),
            ));
        };
        Ok(Field {
            name: table.read_text("NAME", row)?,
            centre: Direction { ra, dec },
            frame_name: table
                .frame("PHASE_DIR", row)?
                .unwrap_or_else(|| "J2000".into()),
        })
    };
    (0..table.rows()).map(read_field).collect()
}

fn read_windows(main: &Table) -> Result<Vec<Window>> {
    let descriptions = main.subtable("DATA_DESCRIPTION")?;
    let (bands, polarizations) = (
        main.subtable("SPECTRAL_WINDOW")?,
        main.subtable("POLARIZATION")?,
    );
    let band_rows = descriptions.read_column::<i32>("SPECTRAL_WINDOW_ID")?;
    let polarization_rows = descriptions.read_column::<i32>("POLARIZATION_ID")?;
    let read_window = |(band, polarization): (i32, i32)| {
        let frequencies = bands.read_cell::<f64, 1>("CHAN_FREQ", band as u64)?;
        let widths = bands.read_cell::<f64, 1>("CHAN_WIDTH", band as u64)?;
        if widths.len() != frequencies.len() {
            let problem = format!("CHAN_FREQ and CHAN_WIDTH of window {band} differ in length");
            return Err(Error::content(bands.path(), problem));
        }
        Ok(Window {
            spectral_window: band as usize,
            frequencies,
            widths: widths.into_iter().map(f64::abs).collect(),
            correlations: polarizations.read_cell::<i32, 1>("CORR_TYPE", polarization as u64)?,
        })
    };
    band_rows
        .into_iter()
        .zip(polarization_rows)
        .map(read_window)
        .collect()
}
