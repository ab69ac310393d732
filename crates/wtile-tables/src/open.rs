//! Opens a table with all those that it selects from or joins, each only once.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use crate::file::{DataFile, Meter};
use crate::format::table_file::{TABLE_FILE, TableFile};
use crate::lock::{Lock, Locking};
use crate::managers::forward;
use crate::plain::Plain;
use crate::table::{Body, Table};
use crate::{Error, Result};

/// A longer chain of tables that refer to tables is taken for a circle.
const MAX_DEPTH: usize = 16;

pub(crate) struct Opener<'a> {
    locking: Locking,
    meter: &'a Meter,
    opened: HashMap<PathBuf, Table>,
}

impl<'a> Opener<'a> {
    pub fn new(locking: Locking, meter: &'a Meter) -> Self {
        Self {
            locking,
            meter,
            opened: HashMap::new(),
        }
    }

    pub fn open(&mut self, path: &Path) -> Result<Table> {
        self.open_at(path, 0)
    }

    fn open_at(&mut self, path: &Path, depth: usize) -> Result<Table> {
        let real_path = path.canonicalize().map_err(Error::read(path))?;
        if let Some(table) = self.opened.get(&real_path) {
            return Ok(table.clone());
        }
        let table_file = path.join(TABLE_FILE);
        if depth > MAX_DEPTH {
            return Err(Error::damaged(&table_file, "it refers to itself"));
        }
        // Checked first, so that no lock file is made in a folder that is no table.
        table_file.metadata().map_err(Error::read(&table_file))?;
        let lock = Lock::take(path, self.locking)?;
        let file = DataFile::open(table_file, false, self.meter)?;
        let mut part = |stored: &str| {
            let its = resolve(&real_path, stored);
            if let Err(cause) = its.join(TABLE_FILE).metadata() {
                let problem = format!("it takes its rows from {}: {cause}", its.display());
                return Err(Error::mismatch(&file.path, problem));
            }
            self.open_at(&its, depth + 1)
        };
        let body = match TableFile::decode(&file.read(0, file.length)?, &file.path)? {
            TableFile::Plain(header) => {
                let mut forwards = BTreeMap::new();
                for manager in header
                    .managers
                    .iter()
                    .filter(|its| its.class == forward::CLASS)
                {
                    for column in header.columns_of(manager.number) {
                        if let Some(stored) = forward::stored_path(column) {
                            forwards.insert(column.name.clone(), part(stored)?);
                        }
                    }
                }
                let plain = Plain::new(path, header, forwards, lock, self.meter)?;
                Body::Plain(Box::new(plain))
            }
            TableFile::Reference(header) => {
                let parent = part(&header.parent)?;
                if header.parent_rows > parent.rows()
                    || header.rows.iter().any(|&row| row >= parent.rows())
                {
                    let parent = parent.path().display();
                    return Err(file.damaged(format!("{parent} has lost rows that it selects")));
                }
                Body::Reference { parent, header }
            }
            TableFile::Concatenation { parts, subtables } => Body::Concatenation {
                parts: parts.iter().map(|its| part(its)).collect::<Result<_>>()?,
                subtables,
            },
        };
        let table = Table::new(path.to_owned(), real_path.clone(), body)?;
        self.opened.insert(real_path, table.clone());
        Ok(table)
    }
}

/// The path that the table in `folder` has stored.
pub(crate) fn resolve(folder: &Path, stored: &str) -> PathBuf {
    let above = |levels| folder.ancestors().nth(levels).unwrap_or(folder);
    if let Some(inside) = stored.strip_prefix("././") {
        folder.join(inside)
    } else if let Some(beside) = stored.strip_prefix("./") {
        above(1).join(beside)
    } else if let Some(own_name) = stored.strip_suffix("/.") {
        above(own_name.split('/').count()).to_owned()
    } else {
        stored.into()
    }
}
