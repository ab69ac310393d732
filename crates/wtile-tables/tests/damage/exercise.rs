//! Reads a bounded part of a table that may be damaged. The fuzzer shares this file.

use std::path::Path;

use num_complex::Complex32;
use wtile_tables::{Cells, Column, Kind, Locking, Meter, Result, Table};

const MAX_COLUMNS: usize = 16;
/// So many rows are read at each end.
const END_ROWS: u64 = 6;

/// The messages of all that fails.
///
/// # Panics
///
/// Unless each is one line that names a file in `folder`.
pub fn refusals(path: &Path, folder: &Path) -> Vec<String> {
    let outcomes = match Table::open_with(path, Locking::None, &Meter::default()) {
        Err(error) => vec![Err(error)],
        Ok(table) => {
            let last = table.rows().saturating_sub(END_ROWS)..table.rows();
            let rows = Vec::from_iter((0..END_ROWS.min(last.start)).chain(last));
            let columns = table.columns().iter().take(MAX_COLUMNS);
            let read = |its| [single_cells(&table, its, &rows), bulk(&table, its, &rows)];
            columns.flat_map(read).collect()
        }
    };
    let errors = outcomes.into_iter().filter_map(Result::err);
    let messages = Vec::from_iter(errors.map(|error| error.to_string()));
    for message in &messages {
        let names_file = message.starts_with(folder.to_str().unwrap());
        assert!(names_file && !message.contains('\n'), "{message:?}");
    }
    messages
}

fn single_cells(table: &Table, column: &Column, rows: &[u64]) -> Result<()> {
    (rows.iter()).try_for_each(|&row| table.cell(&column.name, row).map(drop))
}

/// Reads the later half of each cell.
fn bulk(table: &Table, column: &Column, rows: &[u64]) -> Result<()> {
    let mut runs = Vec::new();
    table.shapes(&column.name, rows, |run, shape| {
        runs.extend(shape.map(|shape| (run, shape.to_vec())))
    })?;
    runs.into_iter().try_for_each(|(run, shape)| {
        let mut cells = Cells::whole(&column.name, &rows[run], &shape);
        cells.part.start = cells.part.end / 2;
        match column.kind {
            Kind::Bool => table.read::<bool>(&cells).map(drop),
            Kind::I32 => table.read::<i32>(&cells).map(drop),
            Kind::F32 | Kind::F64 => table.read::<f32>(&cells).map(drop),
            Kind::Complex32 => table.read::<Complex32>(&cells).map(drop),
            _ => Ok(()),
        }
    })
}
