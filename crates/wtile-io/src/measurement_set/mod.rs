//! Measurement Sets: their description, their rows in blocks, model columns, and new sets.

mod create;
mod description;
mod ephemeris;
mod fields;
mod joined;
mod measures;
mod model_column;
mod rows;
mod samples;
mod schema;
mod subtables;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wtile_tables::{Locking, Meter, Table};

pub use create::{NewRows, NewSet, SetWriter};
pub use fields::{Field, PhaseCentre};
pub use model_column::ModelColumns;
pub use rows::{Block, Row, RowReader};
pub use samples::Samples;

use crate::{Error, Result};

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
    /// Counts the bytes that this process has read from its files.
    #[serde(skip)]
    pub meter: Meter,
    /// The tables on disk that hold its rows: itself, or those that it selects from or joins.
    pub tables: Vec<String>,
    /// The rows of its main table.
    pub rows: u64,
    /// The columns that hold visibilities, such as DATA.
    pub data_columns: Vec<String>,
    /// The columns that hold anything else.
    pub other_columns: Vec<String>,
    /// The fields, by FIELD_ID.
    pub fields: Vec<Field>,
    /// The windows, by DATA_DESC_ID.
    pub windows: Vec<Window>,
    /// The MEAS_FREQ_REF code of each window, if it has one.
    pub frequency_frames: Vec<Option<i32>>,
    /// The (l, m) to which `chgcentre -shiftback` has moved the phases, with w left as it was.
    pub shift: [f64; 2],
    /// The diameter of each antenna, in metres.
    pub diameters: Vec<f64>,
    /// The telescope of the first observation, or nothing.
    pub telescope: String,
    /// The observer of the first observation, or nothing.
    pub observer: String,
    astrometry: fields::Astrometry,
    #[serde(skip)]
    joined: Vec<joined::Joined>,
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
        let meter = Meter::default();
        let table = Table::open_with(path, Locking::Read, &meter)?;
        if table.column("UVW").is_none() {
            return Err(Error::content(
                path,
                "not a Measurement Set: the table has no UVW column",
            ));
        }
        let [telescope, observer] = description::observation(&table)?;
        let names = |is_complex: bool| {
            let columns = table.columns().iter();
            let chosen = columns.filter(|column| column.kind.is_complex() == is_complex);
            chosen.map(|column| column.name.clone()).collect()
        };
        let holders = table.holders();
        let (fields, astrometry, shift) = fields::read(&table, &meter)?;
        let (windows, frequency_frames) = description::windows(&table)?.into_iter().unzip();
        Ok(Self {
            path: path.to_owned(),
            meter,
            tables: Vec::from_iter(holders.iter().map(|path| path.display().to_string())),
            rows: table.rows(),
            data_columns: names(true),
            other_columns: names(false),
            fields,
            windows,
            frequency_frames,
            shift,
            diameters: description::diameters(&table)?,
            telescope,
            observer,
            astrometry,
            joined: Vec::new(),
        })
    }

    /// Whether `column` exists.
    pub fn has_column(&self, column: &str) -> bool {
        self.has_data_column(column) || self.other_columns.iter().any(|name| name == column)
    }

    /// Whether `column` exists and holds visibilities.
    pub fn has_data_column(&self, column: &str) -> bool {
        self.data_columns.iter().any(|name| name == column)
    }
}
