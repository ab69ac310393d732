//! The keywords of a header, whichever way they are spelt.

use std::path::{Path, PathBuf};

use fitsio_pure::header::Card;
use fitsio_pure::value::Value;

use crate::{Error, Result};

/// Older names, each with the one that replaced it.
const RENAMED: [(&str, &str); 2] = [("RADECSYS", "RADESYS"), ("RESTFREQ", "RESTFRQ")];

/// A header that has been read. Keys are asked for in the standard's present spelling.
#[derive(Clone, Debug)]
pub(super) struct Keywords {
    pub path: PathBuf,
    entries: Vec<Entry>,
    /// AIPS gives the beam only in HISTORY cards.
    pub has_beam_in_history: bool,
}

#[derive(Clone, Debug)]
struct Entry {
    key: String,
    spelling: String,
    value: Value,
}

/// The two numbers of a key such as PC1_2, PC01_02 or PC001002.
pub(super) fn indices(key: &str, stem: &str) -> Option<[usize; 2]> {
    let digits = key.strip_prefix(stem)?;
    let (first, second) = match digits.split_once(['_', '-']) {
        Some(pair) => pair,
        None if matches!(digits.len(), 4 | 6) => digits.split_at_checked(digits.len() / 2)?,
        None => return None,
    };
    Some([first.parse().ok()?, second.parse().ok()?])
}

fn standard_spelling(key: &str) -> String {
    let indexed = |stem| indices(key, stem).map(|[i, j]| format!("{stem}{i}_{j}"));
    let renamed = RENAMED.iter().find(|(old, _)| *old == key);
    (["PC", "CD", "PV"].into_iter().find_map(indexed))
        .unwrap_or_else(|| renamed.map_or(key, |(_, new)| new).to_owned())
}

fn as_number(value: &Value) -> Option<f64> {
    match *value {
        Value::Float(value) => Some(value).filter(|value| value.is_finite()),
        Value::Integer(value) => Some(value as f64),
        _ => None,
    }
}

fn as_text(value: &Value) -> Option<&str> {
    match value {
        Value::String(text) => Some(text.trim()),
        _ => None,
    }
}

impl Keywords {
    pub fn new(path: &Path, cards: &[Card]) -> Self {
        let entry = |card: &Card| {
            Some(Entry {
                key: standard_spelling(&card.keyword_str().to_uppercase()),
                spelling: card.keyword_str().to_owned(),
                value: card.value.clone()?,
            })
        };
        let history = cards.iter().filter(|card| card.keyword_str() == "HISTORY");
        let mut remarks = history.filter_map(|card| card.comment.as_deref());
        Self {
            path: path.to_owned(),
            entries: cards.iter().filter_map(entry).collect(),
            has_beam_in_history: remarks.any(|remark| remark.contains("CLEAN BMAJ")),
        }
    }

    /// Takes over the keys that this header lacks.
    pub fn inherit(&mut self, mut primary: Self) {
        primary.entries.retain(|entry| !self.has(&entry.key));
        self.entries.extend(primary.entries);
    }

    pub fn problem(&self, problem: impl ToString) -> Error {
        Error::content(&self.path, problem)
    }

    /// An error that begins with a key and its value.
    pub fn refusal(&self, key: &str, reason: impl std::fmt::Display) -> Error {
        self.problem(format!("{}: {reason}", self.quote(key)))
    }

    /// A key as the file spells it, with its value.
    pub fn quote(&self, key: &str) -> String {
        let entry = self.entries.iter().find(|entry| entry.key == key);
        entry.map_or(format!("no {key}"), Entry::quote)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| &entry.key[..])
    }

    pub fn has(&self, key: &str) -> bool {
        self.keys().any(|other| other == key)
    }

    /// Readers differ on which of two cards counts, so they must agree.
    fn get<'a, T: PartialEq>(
        &'a self,
        key: &str,
        expected: &str,
        convert: impl Fn(&'a Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let mut entries = self.entries.iter().filter(|entry| entry.key == key);
        let Some(first) = entries.next() else {
            return Ok(None);
        };
        let value = convert(&first.value);
        match entries.find(|other| convert(&other.value) != value) {
            Some(other) => Err(self.refusal(key, format!("it also has {}", other.quote()))),
            None if value.is_none() => Err(self.refusal(key, format!("expected {expected}"))),
            None => Ok(value),
        }
    }

    pub fn number(&self, key: &str) -> Result<Option<f64>> {
        self.get(key, "a number", as_number)
    }

    pub fn required(&self, key: &str) -> Result<f64> {
        (self.number(key)?).ok_or_else(|| self.problem(format!("it has no {key}")))
    }

    pub fn text(&self, key: &str) -> Result<Option<&str>> {
        self.get(key, "text", as_text)
    }

    /// Text in upper case, which is empty if the key is absent.
    pub fn name(&self, key: &str) -> Result<String> {
        Ok(self.text(key)?.unwrap_or_default().to_uppercase())
    }

    pub fn is_true(&self, key: &str) -> bool {
        let truth = |value: &Value| Some(*value == Value::Logical(true));
        matches!(self.get(key, "T or F", truth), Ok(Some(true)))
    }

    /// A year, which some programs write as text such as J2000.
    pub fn year(&self, key: &str) -> Result<Option<f64>> {
        let from_text = |value| as_text(value)?.trim_start_matches(['J', 'B']).parse().ok();
        self.get(key, "a year", |value| as_number(value).or(from_text(value)))
    }

    /// Refuses a key that has another value than this.
    pub fn expect(&self, key: &str, expected: f64, reason: &str) -> Result<()> {
        match self.number(key)? {
            Some(value) if (value - expected).abs() > 1e-12 => Err(self.refusal(key, reason)),
            _ => Ok(()),
        }
    }

    /// Such headers say TOPOCENT of any frequencies and J2000 of an ICRS field, and have the data's
    /// north up even at the pole.
    pub fn follows_wsclean(&self) -> bool {
        self.is_from("WSClean") || self.is_from("wtile")
    }

    /// Whether a version of this program that names no RADESYS wrote the header.
    pub fn is_from(&self, program: &str) -> bool {
        !self.has("RADESYS")
            && matches!(self.text("ORIGIN"), Ok(Some(origin)) if origin.starts_with(program))
    }
}

impl Entry {
    fn quote(&self) -> String {
        match (as_number(&self.value), as_text(&self.value)) {
            (Some(number), _) => format!("{} = {number:?}", self.spelling),
            (_, Some(text)) => format!("{} = {text:?}", self.spelling),
            _ => self.spelling.clone(),
        }
    }
}
