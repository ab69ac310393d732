//! Holds a table against what casacore reads from it, bit for bit.

use std::collections::BTreeMap;
use std::convert::identity;
use std::error::Error;

use num_complex::{Complex32, Complex64};
use rand::prelude::*;
use wtile_tables::{Cells, Element, Kind, Record, Table, Value};

use crate::report::{self, ColumnContents, Contents};

type Outcome = Result<(), Box<dyn Error>>;

/// What has been compared.
#[derive(Debug, Default)]
pub struct Tally {
    pub tables: usize,
    pub subtables: usize,
    pub columns: usize,
    pub cells: usize,
    /// By both readers.
    pub refused_columns: usize,
}

struct Comparison {
    tally: Tally,
    faults: Vec<String>,
    rng: StdRng,
}

/// Compares all the tables in the output of `report.py`, and panics if any differs.
pub fn assert_equal(reports: &[u8]) -> Tally {
    let mut comparison = Comparison {
        tally: Tally::default(),
        faults: Vec::new(),
        rng: StdRng::seed_from_u64(1),
    };
    for (path, contents) in report::parse(reports) {
        comparison.tally.tables += 1;
        comparison.table(Table::open(path.as_ref()), &contents);
    }
    let Comparison { tally, faults, .. } = comparison;
    println!("{tally:?}");
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    tally
}

impl Comparison {
    fn table(&mut self, table: wtile_tables::Result<Table>, expected: &Contents) {
        let table = match table {
            Ok(table) => table,
            Err(error) => return self.faults.push(error.to_string()),
        };
        let path = table.path().display();
        if let Err(fault) = heading(&table, expected) {
            return self.faults.push(format!("{path}: {fault}"));
        }
        for column in &expected.columns {
            if !column.refusal.is_empty() {
                self.tally.refused_columns += 1;
                if (0..table.rows()).all(|row| table.cell(&column.name, row).is_ok()) {
                    (self.faults).push(format!("{path}, {}: {}", column.name, column.refusal));
                }
                continue;
            }
            self.tally.columns += 1;
            self.tally.cells += column.cells.len();
            let outcome = (single_cells(&table, column))
                .and_then(|()| shapes(&table, column))
                .and_then(|()| bulk(&table, column, &mut self.rng));
            if let Err(fault) = outcome {
                (self.faults).push(format!("{path}, {}: {fault}", column.name));
            }
        }
        for (name, contents) in &expected.subtables {
            self.tally.subtables += 1;
            self.table(table.subtable(name), contents);
        }
    }
}

fn same<T: PartialEq + std::fmt::Debug>(what: &str, ours: T, theirs: T) -> Outcome {
    if ours == theirs {
        return Ok(());
    }
    let [ours, theirs] = [ours, theirs].map(|its| format!("{its:?}"));
    Err(format!("{what} is {ours:.200}, and in casacore {theirs:.200}").into())
}

fn heading(table: &Table, expected: &Contents) -> Outcome {
    same("the row count", table.rows(), expected.rows)?;
    same("keywords", &widest(table.keywords()), &expected.keywords)?;
    let ours = (table.columns().iter()).map(|its| (&its.name, format!("{:?}", its.kind)));
    let theirs = (expected.columns.iter()).map(|its| (&its.name, its.kind.clone()));
    same("columns", Vec::from_iter(ours), Vec::from_iter(theirs))?;
    (table.columns().iter().zip(&expected.columns))
        .try_for_each(|(ours, theirs)| same(&ours.name, &widest(&ours.keywords), &theirs.keywords))
}

/// A record as Python sees it: with the widest types, and no paths of tables.
fn widest(record: &Record) -> Value {
    fn widen<T: Element, U: Element>(value: &Value, wide: fn(T) -> U) -> Option<Value> {
        let numbers = Vec::from_iter(value.numbers()?.into_iter().map(wide));
        Some(Value::array(value.shape(), &numbers))
    }
    let field = |value: &Value| match value {
        Value::Record(record) => widest(record),
        Value::Table(_) => Value::Table(String::new()),
        _ => (widen::<u8, i64>(value, From::from))
            .or_else(|| widen::<i16, i64>(value, From::from))
            .or_else(|| widen::<u16, i64>(value, From::from))
            .or_else(|| widen::<i32, i64>(value, From::from))
            .or_else(|| widen::<u32, i64>(value, From::from))
            .or_else(|| widen::<f32, f64>(value, From::from))
            .or_else(|| widen(value, double))
            .unwrap_or_else(|| value.clone()),
    };
    let fields = (record.0.iter()).map(|(name, value)| (name.clone(), field(value)));
    Value::Record(Record(fields.collect()))
}

fn double(value: Complex32) -> Complex64 {
    Complex64::new(value.re.into(), value.im.into())
}

fn single(value: Complex64) -> Complex32 {
    Complex32::new(value.re as f32, value.im as f32)
}

fn single_cells(table: &Table, expected: &ColumnContents) -> Outcome {
    (0..).zip(&expected.cells).try_for_each(|(row, theirs)| {
        let ours = table.cell(&expected.name, row)?.map(|cell| match &cell {
            Value::Record(record) => widest(record),
            _ => cell,
        });
        same(&format!("row {row}"), &ours, theirs)
    })
}

fn shapes(table: &Table, expected: &ColumnContents) -> Outcome {
    if expected.kind == "Record" {
        return Ok(());
    }
    let (rows, mut ours) = (Vec::from_iter(0..table.rows()), Vec::new());
    table.shapes(&expected.name, &rows, |run, shape| {
        ours.resize(run.end, shape.map(<[_]>::to_vec))
    })?;
    let theirs = (expected.cells.iter()).map(|cell| Some(cell.as_ref()?.shape().to_vec()));
    same("the list of shapes", ours, theirs.collect())
}

/// Reads rows of each shape together: all, a run, strided, shuffled and repeated ones.
fn bulk(table: &Table, expected: &ColumnContents, rng: &mut StdRng) -> Outcome {
    let mut by_shape = BTreeMap::<_, Vec<u64>>::new();
    for (row, cell) in (0..).zip(&expected.cells) {
        if let Some(Value::Numbers { shape, .. }) = cell {
            by_shape.entry(shape).or_default().push(row);
        }
    }
    for (shape, all) in by_shape {
        let whole = Cells::whole(&expected.name, &all, shape);
        in_each_precision(table, &whole, expected)?;
        let run = &all[random_range(rng, all.len())];
        let strided = Vec::from_iter(run.iter().copied().step_by(rng.random_range(2..9)));
        let mut shuffled = run.to_vec();
        shuffled.shuffle(rng);
        let repeated = Vec::from_iter(run.iter().flat_map(|&row| [row, row, run[0]]).take(300));
        for rows in [&all, run, &strided, &shuffled, &repeated] {
            let mut cells = Cells::whole(&expected.name, rows, shape);
            if rng.random_bool(0.7) {
                cells.part = random_range(rng, cells.part.end);
            }
            in_each_precision(table, &cells, expected)?;
        }
    }
    Ok(())
}

/// It is empty only if `length` is zero.
fn random_range(rng: &mut StdRng, length: usize) -> std::ops::Range<usize> {
    let [a, b] = [(); 2].map(|()| rng.random_range(0..length.max(1)));
    a.min(b)..length.min(a.max(b) + 1)
}

fn in_each_precision(table: &Table, cells: &Cells, expected: &ColumnContents) -> Outcome {
    let request = Request {
        table,
        cells,
        expected,
    };
    match table.column(cells.column).unwrap().kind {
        Kind::Bool => request.read_as(identity::<bool>),
        Kind::U8 => request.read_as(identity::<u8>),
        Kind::I16 => request.read_as(identity::<i16>),
        Kind::U16 => request.read_as(identity::<u16>),
        Kind::I32 => request.read_as(identity::<i32>),
        Kind::U32 => request.read_as(identity::<u32>),
        Kind::I64 => request.read_as(identity::<i64>),
        Kind::F32 => request.read_as_both(|value: f32| f64::from(value)),
        Kind::F64 => request.read_as_both(|value: f64| value as f32),
        Kind::Complex32 => request.read_as_both(double),
        Kind::Complex64 => request.read_as_both(single),
        Kind::Text | Kind::Record => unreachable!("only numbers are read in bulk"),
    }
}

struct Request<'a> {
    table: &'a Table,
    cells: &'a Cells<'a>,
    expected: &'a ColumnContents,
}

impl Request<'_> {
    fn read_as_both<T: Element, U: Element>(&self, convert: fn(T) -> U) -> Outcome {
        (self.read_as(identity::<T>)).and_then(|()| self.read_as(convert))
    }

    fn read_as<T: Element, U: Element>(&self, convert: fn(T) -> U) -> Outcome {
        let Cells { rows, part, .. } = self.cells;
        let stride: usize = self.cells.shape.iter().skip(1).product();
        let mut theirs = Vec::new();
        for &row in *rows {
            let cell = self.expected.cells[row as usize].as_ref().unwrap();
            let values = &cell.numbers().unwrap()[part.start * stride..part.end * stride];
            theirs.extend(values.iter().copied().map(convert));
        }
        let ours = self.table.read::<U>(self.cells)?;
        let [ours, theirs] = [&ours, &theirs].map(|its| bytemuck::cast_slice::<U, u8>(its));
        same(&format!("part {part:?} as {:?}", U::KIND), ours, theirs)
    }
}
