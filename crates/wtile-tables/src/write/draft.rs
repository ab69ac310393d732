//! A new form of a plain table, built beside the old one and then made current in one step.
//!
//! New managers have new numbers, so no file that `table.dat` lists is touched. A draft that is
//! abandoned or killed leaves only files that nothing lists, and the next writer removes those.

use std::fs::File;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::{Target, tiled};
use crate::cells::{Cells, Shapes};
use crate::file::write_new;
use crate::format::column::Column;
use crate::format::table_file::{Manager, PlainFile, TABLE_FILE};
use crate::kind::Buffer;
use crate::managers::standard::Placement;
use crate::managers::tiled::{HYPERCOLUMN, Tiled};
use crate::managers::{Site, aipsio, dysco, incremental, standard};
use crate::plain::Plain;
use crate::{Error, Result};

/// Where the next `table.dat` is written.
const NEXT_TABLE_FILE: &str = "table.dat_next";
/// Values that a thread copies at a time.
const COPY_VALUES: usize = 1 << 16;

pub(super) struct Draft {
    folder: PathBuf,
    header: PlainFile,
    /// The managers that `table.dat` lists now.
    current: Vec<Manager>,
    /// Whether the old form has files that this one lacks.
    replaces: bool,
    /// Whether cells that existed before will lie only in new files.
    holds_old_cells: bool,
    next: Option<NextTableFile>,
}

impl Draft {
    pub fn new(plain: &Plain) -> Self {
        remove_unlisted(&plain.path, &plain.header.managers);
        Self {
            folder: plain.path.clone(),
            header: plain.header.clone(),
            current: plain.header.managers.clone(),
            replaces: false,
            holds_old_cells: false,
            next: None,
        }
    }

    /// Adds a column of zeros, in place of any that has been taken from its manager.
    pub fn add(&mut self, plain: &Plain, column: Column, shapes: &Shapes) -> Result<Target> {
        let name = column.name.clone();
        tiled::add(&self.folder, &mut self.header, column, shapes)?;
        let index = self.header.position(&name).expect("it was just added");
        let mut site = Site::new(&self.folder, &self.header, index, &plain.meter)?;
        site.writable = true;
        // Now, while there are no cells to wait for.
        self.sync(|number| number == site.manager.number)?;
        Ok(Target {
            folder: self.folder.clone(),
            column: site.column.clone(),
            store: Box::new(Tiled::open(site)?),
        })
    }

    /// Copies the old cells of these rows, which have this shape, to their new place.
    pub fn copy(
        &mut self,
        plain: &Plain,
        to: &Target,
        rows: &[u64],
        shape: &[usize],
    ) -> Result<()> {
        let (column, values) = (&to.column, shape.iter().product::<usize>());
        if values == 0 || rows.is_empty() {
            return Ok(());
        }
        self.holds_old_cells = true;
        rows.par_chunks(COPY_VALUES.div_ceil(values))
            .try_for_each(|rows| {
                let cells = Cells::whole(&column.name, rows, shape);
                let read = |out: Buffer| plain.read(&cells, column.kind, out);
                (to.store).write(&cells, &Buffer::collect(column.kind, cells.count(), read)?)
            })
    }

    /// Takes the column `index` from its manager, whose other columns keep their cells.
    pub fn unbind(&mut self, plain: &Plain, index: usize) -> Result<()> {
        plain.lock.wait_until_alone()?;
        self.replaces = true;
        let site = Site::new(&plain.path, &plain.header, index, &plain.meter)?;
        let (old, name) = (site.manager, &site.column.name);
        let others = Vec::from_iter(site.columns().filter(|column| &column.name != name));
        let copy_without = match &old.class[..] {
            _ if others.is_empty() => None,
            standard::CLASS => {
                let mut placement = Placement::of(site)?;
                placement.offsets.remove(site.ordinal);
                placement.indices.remove(site.ordinal);
                let managers = self.header.managers.iter_mut();
                for manager in managers.filter(|its| its.number == old.number) {
                    manager.private = placement.encode();
                }
                return Ok(());
            }
            incremental::CLASS => Some(incremental::copy_without as fn(Site, u32) -> Result<()>),
            aipsio::CLASS => Some(aipsio::copy_without as _),
            dysco::CLASS => Some(dysco::copy_without as _),
            _ => None,
        };
        match copy_without {
            Some(copy_without) => {
                let number = self.header.add_manager(&old.class, old.private.clone());
                copy_without(site, number)?;
                let bound = self.header.columns.iter_mut();
                (bound.filter(|its| its.manager == old.number))
                    .for_each(|its| its.manager = number);
                self.holds_old_cells = true;
            }
            None => others
                .iter()
                .try_for_each(|&other| self.move_to_tiles(plain, other))?,
        }
        self.header.managers.retain(|its| its.number != old.number);
        self.header.private_keywords.0.retain(|(key, definition)| {
            let listed = definition
                .get("data")
                .map_or(&[][..], |names| names.texts());
            !(key.starts_with(HYPERCOLUMN) && listed.contains(name))
        });
        Ok(())
    }

    fn move_to_tiles(&mut self, plain: &Plain, column: &Column) -> Result<()> {
        let shapes = plain.all_shapes(&column.name)?;
        let target = self.add(plain, column.clone(), &shapes)?;
        for (rows, shape) in shapes.iter() {
            if let Some(shape) = shape {
                let rows = Vec::from_iter(rows.map(|row| row as u64));
                self.copy(plain, &target, &rows, shape)?;
            }
        }
        Ok(())
    }

    /// Gives the files of some managers the permissions of the table, and waits for the disk.
    fn sync(&self, takes: impl Fn(u32) -> bool) -> Result<()> {
        let mut files = manager_files(&self.folder).filter(|&(_, number)| takes(number));
        files.try_for_each(|(path, _)| settle(&self.folder, &path))
    }

    /// Writes the new form's `table.dat` beside the old, so that a commit needs no more space.
    pub fn stage(&mut self, plain: &Plain) -> Result<()> {
        // A commit clears the lock file's state, and meanwhile this must have the true row count.
        if !is_current(&self.folder, &plain.header) {
            NextTableFile::write(&self.folder, &plain.header.encode())?.make_current()?;
        }
        self.next = Some(NextTableFile::write(&self.folder, &self.header.encode())?);
        Ok(())
    }

    /// Waits for all that a commit must: the disk, and those who have the old form open.
    pub fn wait_for_commit(&self, plain: &Plain) -> Result<()> {
        if self.holds_old_cells {
            self.sync(|number| !lists(&self.current, number))?;
        }
        if self.replaces {
            plain.lock.wait_until_alone()?;
        }
        Ok(())
    }

    /// casacore can use the table after each of these steps.
    pub fn commit(&mut self, plain: &Plain) -> Result<()> {
        // The lock file's state must go first, as it counts the columns and the managers.
        plain.lock.clear_state()?;
        let renamed = self.next.take().expect("it has been staged").make_current();
        // A rename that fails may yet have happened, so both forms keep their files unless it is sure.
        if renamed.is_err() && !is_current(&self.folder, &plain.header) {
            self.current.extend(self.header.managers.iter().cloned());
        }
        renamed?;
        self.current.clone_from(&self.header.managers);
        (plain.lock).renew_state(&plain.state, self.header.columns.len(), self.current.len())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        remove_unlisted(&self.folder, &self.current);
    }
}

fn is_current(folder: &Path, header: &PlainFile) -> bool {
    std::fs::read(folder.join(TABLE_FILE)).is_ok_and(|stored| stored == header.encode())
}

fn lists(managers: &[Manager], number: u32) -> bool {
    managers.iter().any(|manager| manager.number == number)
}

/// The files `table.fN`, `table.fNi` and `table.fN_TSMk`, each with its N.
fn manager_files(folder: &Path) -> impl Iterator<Item = (PathBuf, u32)> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let rest = name.strip_prefix("table.f")?;
        let number = match rest.split_once("_TSM") {
            Some((number, file)) => file.parse::<u32>().ok().and(Some(number))?,
            None => rest.strip_suffix('i').unwrap_or(rest),
        };
        Some((entry.path(), number.parse().ok()?))
    })
}

/// This only gives disk space back, so it may fail.
pub(super) fn remove_unlisted(folder: &Path, managers: &[Manager]) {
    let unlisted = manager_files(folder).filter(|&(_, number)| !lists(managers, number));
    for path in unlisted
        .map(|file| file.0)
        .chain([folder.join(NEXT_TABLE_FILE)])
    {
        let _ = std::fs::remove_file(path);
    }
}

/// Gives a new file the permissions of its table, which others may share, and waits for the disk.
fn settle(folder: &Path, path: &Path) -> Result<()> {
    let settle = || {
        let (file, model) = (File::open(path)?, folder.join(TABLE_FILE).metadata()?);
        // File systems without permissions refuse this.
        let _ = file.set_permissions(model.permissions());
        file.sync_all()
    };
    settle().map_err(Error::write(path))
}

/// The next `table.dat` of a table of any form. It is removed unless it is made current.
pub(super) struct NextTableFile {
    folder: PathBuf,
}

impl NextTableFile {
    pub fn write(folder: &Path, bytes: &[u8]) -> Result<Self> {
        let next = Self {
            folder: folder.to_owned(),
        };
        write_new(next.path(), bytes)?;
        settle(folder, &next.path()).map(|()| next)
    }

    fn path(&self) -> PathBuf {
        self.folder.join(NEXT_TABLE_FILE)
    }

    pub fn make_current(self) -> Result<()> {
        let path = self.folder.join(TABLE_FILE);
        let rename = || {
            let folder = File::open(&self.folder)?;
            // Some file systems cannot sync a folder.
            let _ = folder.sync_all();
            std::fs::rename(self.path(), &path).inspect(|()| _ = folder.sync_all())
        };
        rename().map_err(Error::write(&path))
    }
}

impl Drop for NextTableFile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(self.path());
    }
}
