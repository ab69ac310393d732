//! What a set's subtables say about its observation, windows and antennas.

use wtile_tables::{Cells, Element, Table};

use super::Window;
use super::measures::{check_unit, optional_number};
use crate::{Error, Result};

/// Subtables are read whole. Values that repeat take no room, so their files do not bound them.
const MAX_SUBTABLE_ROWS: u64 = 1 << 20;
/// The channels times the correlations, of all windows together. Several may share their lists.
const MAX_VALUES: usize = 1 << 26;

pub(super) fn subtable(main: &Table, name: &str) -> Result<Table> {
    bounded(main.subtable(name)?)
}

pub(super) fn bounded(table: Table) -> Result<Table> {
    if table.rows() > MAX_SUBTABLE_ROWS {
        let problem = format!(
            "it has {} rows, and the limit is {MAX_SUBTABLE_ROWS}",
            table.rows()
        );
        return Err(Error::content(table.path(), problem));
    }
    Ok(table)
}

pub(super) fn scalars<T: Element>(table: &Table, column: &str) -> Result<Vec<T>> {
    let rows = Vec::from_iter(0..table.rows());
    Ok(table.read(&Cells::whole(column, &rows, &[]))?)
}

pub(super) fn text(table: &Table, column: &str, row: u64) -> Result<String> {
    let cell = table.cell(column, row)?;
    Ok(cell.map_or(String::new(), |cell| cell.texts().concat()))
}

/// The telescope and the observer of the first observation.
pub(super) fn observation(main: &Table) -> Result<[String; 2]> {
    let table = main.subtable("OBSERVATION")?;
    if table.rows() == 0 {
        return Ok(Default::default());
    }
    Ok([
        text(&table, "TELESCOPE_NAME", 0)?,
        text(&table, "OBSERVER", 0)?,
    ])
}

pub(super) fn diameters(main: &Table) -> Result<Vec<f64>> {
    scalars(&subtable(main, "ANTENNA")?, "DISH_DIAMETER")
}

/// Each window with its MEAS_FREQ_REF.
pub(super) fn windows(main: &Table) -> Result<Vec<(Window, Option<i32>)>> {
    let descriptions = subtable(main, "DATA_DESCRIPTION")?;
    let bands = main.subtable("SPECTRAL_WINDOW")?;
    let polarizations = main.subtable("POLARIZATION")?;
    let band_rows = scalars::<i32>(&descriptions, "SPECTRAL_WINDOW_ID")?;
    let polarization_rows = scalars::<i32>(&descriptions, "POLARIZATION_ID")?;
    check_unit(main, "UVW", "m")?;
    check_unit(&bands, "CHAN_FREQ", "Hz")?;
    let mut listed = 0;
    let window = |(band, polarization): (i32, i32)| {
        let frequencies = bands.read_cell::<f64>("CHAN_FREQ", band as u64)?;
        let widths = bands.read_cell::<f64>("CHAN_WIDTH", band as u64)?;
        if widths.len() != frequencies.len() {
            let problem = format!("CHAN_FREQ and CHAN_WIDTH of window {band} differ in length");
            return Err(Error::content(bands.path(), problem));
        }
        let correlations = polarizations.read_cell("CORR_TYPE", polarization as u64)?;
        listed += frequencies.len().max(1) * correlations.len().max(1);
        if listed > MAX_VALUES {
            let problem =
                format!("its channels times its correlations pass the limit of {MAX_VALUES}");
            return Err(Error::content(descriptions.path(), problem));
        }
        let frame = optional_number(&bands, "MEAS_FREQ_REF", band as u64)?;
        let window = Window {
            spectral_window: band as usize,
            frequencies,
            widths: widths.into_iter().map(f64::abs).collect(),
            correlations,
        };
        Ok((window, frame.map(|code| code as i32)))
    };
    (band_rows.into_iter().zip(polarization_rows).map(window)).collect()
}
