//! What a set's subtables say about its fields, windows and antennas.

use wtile_tables::{Cells, Element, Table, Value};

use super::{Field, Window};
use crate::{Direction, Error, Result};

/// Subtables are read whole. Values that repeat take no room, so their files do not bound them.
const MAX_SUBTABLE_ROWS: u64 = 1 << 20;
/// The channels times the correlations, of all windows together. Several may share their lists.
const MAX_VALUES: usize = 1 << 26;

fn subtable(main: &Table, name: &str) -> Result<Table> {
    let table = main.subtable(name)?;
    if table.rows() > MAX_SUBTABLE_ROWS {
        let problem = format!(
            "it has {} rows, and the limit is {MAX_SUBTABLE_ROWS}",
            table.rows()
        );
        return Err(Error::content(table.path(), problem));
    }
    Ok(table)
}

fn scalars<T: Element>(table: &Table, column: &str) -> Result<Vec<T>> {
    let rows = Vec::from_iter(0..table.rows());
    Ok(table.read(&Cells::whole(column, &rows, &[]))?)
}

fn text(table: &Table, column: &str, row: u64) -> Result<String> {
    let cell = table.cell(column, row)?;
    Ok(cell.map_or(String::new(), |cell| cell.texts().concat()))
}

/// The name of the reference frame of the measure in a cell, if the table gives it. It is one for
/// the whole column, or another column has a name or a code for each row.
fn frame(table: &Table, column: &str, row: u64) -> Result<Option<String>> {
    let key = |name| table.column(column)?.keywords.get("MEASINFO")?.get(name);
    let name_in = |value: &Value| value.texts().first().cloned();
    let Some(references) = key("VarRefCol").and_then(name_in) else {
        return Ok(key("Ref").and_then(name_in));
    };
    let Some(reference) = table.cell(&references, row)? else {
        return Ok(None);
    };
    let coded = || {
        let (code, codes) = (*reference.numbers::<i32>()?.first()?, key("TabRefCodes")?);
        let unsigned = || {
            Some(
                codes
                    .numbers::<u32>()?
                    .into_iter()
                    .map(|its| its as i32)
                    .collect(),
            )
        };
        let codes = codes.numbers::<i32>().or_else(unsigned)?;
        let index = codes.iter().position(|&its| its == code)?;
        key("TabRefTypes")?.texts().get(index).cloned()
    };
    Ok(name_in(&reference).or_else(coded))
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

pub(super) fn fields(main: &Table) -> Result<Vec<Field>> {
    let table = &subtable(main, "FIELD")?;
    let field = |row| {
        let [ra, dec, ..] = table.read_cell::<f64>("PHASE_DIR", row)?[..] else {
            let problem = format!("field {row} has no PHASE_DIR");
            return Err(Error::content(table.path(), problem));
        };
        Ok(Field {
            name: text(table, "NAME", row)?,
            centre: Direction { ra, dec },
            frame_name: frame(table, "PHASE_DIR", row)?.unwrap_or_else(|| "J2000".into()),
        })
    };
    (0..table.rows()).map(field).collect()
}

pub(super) fn windows(main: &Table) -> Result<Vec<Window>> {
    let descriptions = subtable(main, "DATA_DESCRIPTION")?;
    let bands = main.subtable("SPECTRAL_WINDOW")?;
    let polarizations = main.subtable("POLARIZATION")?;
    let band_rows = scalars::<i32>(&descriptions, "SPECTRAL_WINDOW_ID")?;
    let polarization_rows = scalars::<i32>(&descriptions, "POLARIZATION_ID")?;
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
        Ok(Window {
            spectral_window: band as usize,
            frequencies,
            widths: widths.into_iter().map(f64::abs).collect(),
            correlations,
        })
    };
    (band_rows.into_iter().zip(polarization_rows).map(window)).collect()
}
