//! What a column's keywords say about its numbers: their frame and their units.

use std::f64::consts::PI;

use wtile_tables::{Table, Value};

use crate::reference::name_of_code;
use crate::{Error, Result};

pub(super) fn first_text(value: &Value) -> Option<String> {
    value.texts().first().cloned()
}

/// Numbers of any real type.
pub(super) fn reals(value: &Value) -> Option<Vec<f64>> {
    fn widened<T: Into<f64>>(numbers: Vec<T>) -> Vec<f64> {
        numbers.into_iter().map(T::into).collect()
    }
    (value.numbers::<f64>())
        .or_else(|| value.numbers::<f32>().map(widened))
        .or_else(|| value.numbers::<i32>().map(widened))
        .or_else(|| value.numbers::<u32>().map(widened))
}

/// The number in a cell, unless the cell or its column is lacking.
pub(super) fn optional_number(table: &Table, column: &str, row: u64) -> Result<Option<f64>> {
    let cell = table.column(column).map(|_| table.cell(column, row));
    Ok((cell.transpose()?.flatten()).and_then(|cell| reals(&cell)?.first().copied()))
}

fn keyword<'a>(table: &'a Table, column: &str, name: &str) -> Option<&'a Value> {
    table.column(column)?.keywords.get(name)
}

pub(super) fn measure_key<'a>(table: &'a Table, column: &str, name: &str) -> Option<&'a Value> {
    keyword(table, column, "MEASINFO")?.get(name)
}

/// The name of the frame of a whole column, if it has one.
pub(super) fn column_frame(table: &Table, column: &str) -> Option<String> {
    measure_key(table, column, "Ref").and_then(first_text)
}

/// The name of the frame of the direction in a cell, if the table gives it. It is one for the
/// whole column, or another column has a name or a code for each row.
pub(super) fn direction_frame(table: &Table, column: &str, row: u64) -> Result<Option<String>> {
    let key = |name| measure_key(table, column, name);
    let Some(references) = key("VarRefCol").and_then(first_text) else {
        return Ok(column_frame(table, column));
    };
    let Some(reference) = table.cell(&references, row)? else {
        return Ok(None);
    };
    let coded = || {
        let code = *reals(&reference)?.first()?;
        let name = match key("TabRefCodes").and_then(reals).zip(key("TabRefTypes")) {
            Some((codes, names)) => (codes.iter().zip(names.texts()))
                .find_map(|(&its, name)| (its == code).then_some(name.as_str())),
            None => name_of_code(code as i32),
        };
        Some(name.map_or(format!("code {code}"), str::to_owned))
    };
    Ok(first_text(&reference).or_else(coded))
}

/// The radians in a unit of each of the two angles of a cell. They are in `usual` units unless
/// the table says otherwise.
pub(super) fn angle_units(table: &Table, column: &str, row: u64, usual: &str) -> Result<[f64; 2]> {
    let key = |name| keyword(table, column, name);
    let units = match key("VariableUnits").and_then(first_text) {
        Some(units) => table.cell(&units, row)?,
        None => key("QuantumUnits").or(key("UNIT")).cloned(),
    };
    let names = units.as_ref().map_or(&[][..], Value::texts);
    let radians = |name: Option<&String>| {
        let name = name.map(|name| name.trim()).filter(|name| !name.is_empty());
        Ok(match name.unwrap_or(usual) {
            "rad" | "RAD" | "radian" | "radians" => 1.0,
            "mrad" => 1e-3,
            "urad" => 1e-6,
            "deg" => PI / 180.0,
            "arcmin" | "'" => PI / 10_800.0,
            "arcsec" | "as" | "''" | "\"" => PI / 648_000.0,
            "mas" | "marcsec" => PI / 648e6,
            "uas" | "uarcsec" => PI / 648e9,
            "h" => PI / 12.0,
            other => {
                let problem = format!("{column} is in {other:?}, which is no known unit of angle");
                return Err(Error::content(table.path(), problem));
            }
        })
    };
    Ok([radians(names.first())?, radians(names.last())?])
}

/// Refuses a column that is labelled with another unit than the one that the format prescribes.
pub(super) fn check_unit(table: &Table, column: &str, unit: &str) -> Result<()> {
    let names = keyword(table, column, "QuantumUnits").map_or(&[][..], Value::texts);
    let mut names = names.iter().map(|name| name.trim());
    match names.find(|name| !name.is_empty() && !name.eq_ignore_ascii_case(unit)) {
        Some(name) => {
            let problem =
                format!("the QuantumUnits of {column} are {name:?}, and must be {unit:?}");
            Err(Error::content(table.path(), problem))
        }
        None => Ok(()),
    }
}
