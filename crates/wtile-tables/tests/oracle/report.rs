//! What casacore reads from a table, as `report.py` writes it.

use wtile_tables::{Kind, Record, Value};

const NUMBERS: [Kind; 11] = [
    Kind::Bool,
    Kind::U8,
    Kind::I16,
    Kind::U16,
    Kind::I32,
    Kind::U32,
    Kind::I64,
    Kind::F32,
    Kind::F64,
    Kind::Complex32,
    Kind::Complex64,
];

pub struct Contents {
    pub rows: u64,
    pub keywords: Value,
    pub columns: Vec<ColumnContents>,
    pub subtables: Vec<(String, Contents)>,
}

pub struct ColumnContents {
    pub name: String,
    pub kind: String,
    pub keywords: Value,
    /// Why casacore cannot read it, or nothing.
    pub refusal: String,
    pub cells: Vec<Option<Value>>,
}

/// Each table's path and contents.
pub fn parse(mut bytes: &[u8]) -> impl Iterator<Item = (String, Contents)> {
    std::iter::from_fn(move || {
        let mut report = counted(Some(&mut bytes).filter(|its| !its.is_empty())?);
        Some((text(&mut report), contents(&mut report)))
    })
}

fn count(rest: &mut &[u8]) -> usize {
    u32::from_le_bytes(rest.split_off(..4).unwrap().try_into().unwrap()) as usize
}

fn counted<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let length = count(rest);
    rest.split_off(..length).unwrap()
}

fn text(rest: &mut &[u8]) -> String {
    String::from_utf8(counted(rest).to_vec()).unwrap()
}

fn listed<T>(rest: &mut &[u8], item: impl Fn(&mut &[u8]) -> T) -> Vec<T> {
    (0..count(rest)).map(|_| item(rest)).collect()
}

fn value(rest: &mut &[u8]) -> Option<Value> {
    Some(match &text(rest)[..] {
        "undefined" => return None,
        "Table" => Value::Table(String::new()),
        "Record" => Value::Record(Record(listed(rest, |rest| {
            (text(rest), value(rest).unwrap())
        }))),
        "Text" => Value::Texts {
            shape: listed(rest, count),
            texts: listed(rest, text),
        },
        name => Value::Numbers {
            kind: (NUMBERS.into_iter().find(|kind| format!("{kind:?}") == name)).unwrap(),
            shape: listed(rest, count),
            bytes: counted(rest).to_vec(),
        },
    })
}

fn contents(rest: &mut &[u8]) -> Contents {
    Contents {
        rows: count(rest) as u64,
        keywords: value(rest).unwrap(),
        columns: listed(rest, |rest| ColumnContents {
            name: text(rest),
            kind: text(rest),
            keywords: value(rest).unwrap(),
            refusal: text(rest),
            cells: listed(rest, value),
        }),
        subtables: listed(rest, |rest| (text(rest), contents(rest))),
    }
}
