//! Fills one column of existing tables, so that a stop at any moment harms nothing else.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::Target;
use super::draft::{Draft, NextTableFile, remove_unlisted};
use crate::cells::{Cells, Shapes};
use crate::file::Meter;
use crate::format::column::Column;
use crate::kind::{Element, Kind};
use crate::lock::Locking;
use crate::managers::tiled::{self, Tiled};
use crate::managers::{Site, dysco};
use crate::open::Opener;
use crate::plain::{Plain, all_shapes};
use crate::table::{Body, Table, assert_fits};
use crate::{Error, Result};

/// The column to write.
#[derive(Clone, Copy, Debug)]
pub struct Wanted<'a> {
    /// Its name.
    pub name: &'a str,
    /// The kind of a new one. An old one keeps its precision.
    pub kind: Kind,
    /// The column whose shapes its cells take.
    pub like: &'a str,
}

/// One column of some tables, which any thread may write. It holds their write locks.
///
/// A tiled column whose cells have the right shapes is written where it lies, and no other byte
/// changes. Any other is written to new files, with a copy of the old cells that are to stay, and
/// the tables have it only after [`ColumnWriter::finish`].
pub struct ColumnWriter {
    name: String,
    /// By the path of the plain table. Drafts are dropped before the locks are.
    parts: HashMap<PathBuf, Part>,
    /// For the reference tables that lack the column.
    listings: Vec<NextTableFile>,
    tables: Vec<Table>,
}

struct Part {
    target: Target,
    draft: Option<Draft>,
}

/// What is asked of one plain table.
struct Order {
    /// Its own names for the wanted column and for the one that gives the shapes.
    name: String,
    like: String,
    /// Whether each row will be wholly written. Empty until that is needed.
    overwritten: Vec<bool>,
}

impl ColumnWriter {
    /// Locks the tables, and claims the disk space for the column in all of them.
    ///
    /// `overwritten` gives the rows of the table with some index whose cells will be wholly
    /// written. It is called only if an old column must be replaced.
    pub fn open<E: From<Error>>(
        paths: &[&Path],
        wanted: Wanted,
        meter: &Meter,
        mut overwritten: impl FnMut(usize) -> std::result::Result<Vec<u64>, E>,
    ) -> std::result::Result<Self, E> {
        let mut opener = Opener::new(Locking::Write, meter);
        let tables = paths.iter().map(|path| opener.open(path));
        let mut writer = Self {
            name: wanted.name.to_owned(),
            tables: tables.collect::<Result<_>>()?,
            parts: HashMap::new(),
            listings: Vec::new(),
        };
        let mut orders = HashMap::new();
        for table in &writer.tables {
            place_orders(table, [wanted.name, wanted.like], &mut orders)?;
        }
        let all = Table::with_sources(&writer.tables, &|column| column == wanted.name);
        let mut to_replace = Vec::new();
        let behind = Table::with_sources(&writer.tables, &|_| true);
        for plain in plain_ones(&behind).filter(|plain| orders.contains_key(&plain.path)) {
            match in_place(plain, &orders[&plain.path], wanted.kind)? {
                Some(part) => _ = writer.parts.insert(plain.path.clone(), part),
                None => to_replace.push(plain),
            }
        }
        let has_old = |plain: &&Plain| plain.header.position(&orders[&plain.path].name).is_some();
        if to_replace.iter().any(has_old) {
            for (index, table) in writer.tables.iter().enumerate() {
                table.each_holder(wanted.name, &overwritten(index)?, &mut |held| {
                    let order = orders.get_mut(&held.plain.path).expect("it has an order");
                    (order.overwritten).resize(held.plain.header.rows as usize, false);
                    (held.rows.iter()).for_each(|&row| order.overwritten[row as usize] = true);
                    Ok(())
                })?;
            }
        }
        for plain in to_replace {
            let part = in_draft(plain, &orders[&plain.path], wanted.kind)?;
            writer.parts.insert(plain.path.clone(), part);
        }
        for table in &all {
            match table.body() {
                Body::Plain(plain) => announce_change(plain)?,
                Body::Reference { header, .. } if table.column(wanted.name).is_none() => {
                    let mut header = header.clone();
                    header.names.retain(|[own, _]| own != wanted.name);
                    header.names.push([wanted.name; 2].map(str::to_owned));
                    let next = NextTableFile::write(table.path(), &header.encode())?;
                    writer.listings.push(next);
                }
                _ => {}
            }
        }
        Ok(writer)
    }

    /// Writes cells of the table with that index from `values`, row after row.
    ///
    /// # Panics
    ///
    /// If the cells are of another column, and as [`Table::read_into`] does.
    pub fn write<T: Element>(&self, table: usize, cells: &Cells, values: &[T]) -> Result<()> {
        assert_eq!(cells.column, self.name);
        assert_fits(cells, values.len());
        self.tables[table].each_holder(cells.column, cells.rows, &mut |held| {
            let (own, place) = held.share(cells);
            (self.parts[&held.plain.path].target).write(&own, &values[place])
        })
    }

    /// Makes the column part of each table.
    pub fn finish(mut self) -> Result<()> {
        let all = Table::with_sources(&self.tables, &|_| true);
        let mut drafts = Vec::from_iter(plain_ones(&all).filter_map(|plain| {
            let draft = self.parts.remove(&plain.path)?.draft?;
            Some((plain, draft))
        }));
        // The parts of a concatenation must agree in their columns, so nothing slow comes between
        // the commits: neither a wait nor the removal of old files.
        (drafts.iter()).try_for_each(|(plain, draft)| draft.wait_for_commit(plain))?;
        (drafts.iter_mut()).try_for_each(|(plain, draft)| draft.commit(plain))?;
        (self.listings.drain(..)).try_for_each(NextTableFile::make_current)
    }
}

fn plain_ones(tables: &[Table]) -> impl Iterator<Item = &Plain> {
    tables.iter().filter_map(|table| match table.body() {
        Body::Plain(plain) => Some(&**plain),
        _ => None,
    })
}

/// Finds what each plain table behind `table` calls the two columns.
fn place_orders(
    table: &Table,
    names: [&str; 2],
    orders: &mut HashMap<PathBuf, Order>,
) -> Result<()> {
    match table.body() {
        Body::Plain(plain) if let Some(other) = plain.forwards.get(names[0]) => {
            place_orders(other, names, orders)
        }
        Body::Plain(plain) => {
            let order = orders.entry(plain.path.clone()).or_insert_with(|| Order {
                name: names[0].to_owned(),
                like: names[1].to_owned(),
                overwritten: Vec::new(),
            });
            match order.name == names[0] {
                true => Ok(()),
                false => {
                    Err(plain.mismatch("the tables that select from it mean different columns"))
                }
            }
        }
        Body::Reference { parent, header } => {
            let theirs = |name| header.names.iter().find(|[own, _]| own == name);
            if theirs(names[0]).is_none() && header.names.iter().any(|[_, its]| its == names[0]) {
                let problem = format!("it shows its parent's {} under another name", names[0]);
                return Err(Error::mismatch(table.path(), problem));
            }
            let names = names.map(|name| theirs(name).map_or(name, |[_, theirs]| theirs));
            place_orders(parent, names, orders)
        }
        Body::Concatenation { parts, .. } => {
            (parts.iter()).try_for_each(|part| place_orders(part, names, orders))
        }
    }
}

/// Makes other processes that have the table open drop what they remember of its cells. They
/// look when they next get the lock, so this comes first and holds wherever the writing stops.
fn announce_change(plain: &Plain) -> Result<()> {
    let header = &plain.header;
    (plain.lock).renew_state(&plain.state, header.columns.len(), header.managers.len())
}

/// The old column, if it can be written where it lies.
fn in_place(plain: &Plain, order: &Order, kind: Kind) -> Result<Option<Part>> {
    let Some(index) = plain.header.position(&order.name) else {
        return Ok(None);
    };
    let mut site = Site::new(&plain.path, &plain.header, index, &plain.meter)?;
    let like = &plain.header.columns[plain.position(&order.like)?].column;
    if !site.column.kind.converts_to(kind) || site.column.is_scalar() != like.is_scalar() {
        let (name, held) = (&order.name, site.column.kind);
        let like = &like.name;
        return Err(plain.mismatch(format!(
            "its column {name} holds {held:?}, not {kind:?} in the shapes of {like}"
        )));
    }
    if !tiled::CLASSES.contains(&&site.manager.class[..]) {
        return Ok(None);
    }
    site.writable = true;
    // One that has lost part of its files is replaced, which fails only if a lost cell must stay.
    let store = match Tiled::open(site) {
        Ok(store) if store.is_whole() => store,
        Ok(_) | Err(Error::Damaged { .. }) => return Ok(None),
        Err(error) => return Err(error),
    };
    if all_shapes(&store, plain.header.rows)? != plain.all_shapes(&order.like)? {
        return Ok(None);
    }
    remove_unlisted(&plain.path, &plain.header.managers);
    store.claim()?;
    let target = Target {
        folder: plain.path.clone(),
        column: site.column.clone(),
        store: Box::new(store),
    };
    Ok(Some(Part {
        target,
        draft: None,
    }))
}

/// A new column, with the cells of any old one that are not to be overwritten.
fn in_draft(plain: &Plain, order: &Order, kind: Kind) -> Result<Part> {
    let (mut draft, shapes) = (Draft::new(plain), plain.all_shapes(&order.like)?);
    let target = match plain.header.position(&order.name) {
        None => draft.add(plain, Column::varying(&order.name, kind, 2), &shapes)?,
        Some(index) => {
            let kept = kept_rows(plain, order, &shapes)?;
            draft.unbind(plain, index)?;
            let target = draft.add(plain, plain.header.columns[index].column.clone(), &shapes)?;
            for (rows, shape) in kept.iter().zip(&shapes.distinct) {
                draft.copy(plain, &target, rows, shape)?;
            }
            target
        }
    };
    draft.stage(plain)?;
    Ok(Part {
        target,
        draft: Some(draft),
    })
}

/// For each of the new shapes, the rows whose old cells must stay.
fn kept_rows(plain: &Plain, order: &Order, shapes: &Shapes) -> Result<Vec<Vec<u64>>> {
    let mut kept = vec![Vec::new(); shapes.distinct.len()];
    let site = Site::new(
        &plain.path,
        &plain.header,
        plain.position(&order.name)?,
        &plain.meter,
    )?;
    let filled = match &site.manager.class[..] {
        // A header that cannot be read matters only if a cell must stay, and then fails again.
        dysco::CLASS => dysco::written_rows(site).unwrap_or(u64::MAX),
        _ => u64::MAX,
    };
    for ((rows, shape), &(_, index)) in shapes.iter().zip(&shapes.runs) {
        let stays =
            |&row: &usize| (row as u64) < filled && order.overwritten.get(row) != Some(&true);
        let (rows, mut old) = (
            Vec::from_iter(rows.filter(stays).map(|row| row as u64)),
            Shapes::default(),
        );
        if rows.is_empty() {
            continue;
        }
        plain.shapes(&order.name, &rows, &mut old)?;
        for (run, old_shape) in old.iter().filter(|(_, shape)| shape.is_some()) {
            match index.filter(|_| old_shape == shape) {
                Some(index) => kept[index].extend(&rows[run]),
                None => {
                    let (name, row) = (&order.name, rows[run.start]);
                    let (old, new) = (old_shape.unwrap_or_default(), shape.unwrap_or_default());
                    return Err(plain.mismatch(format!(
                        "{name} has the shape {old:?} in row {row}, which is not being written, and the data have {new:?}; remove that column or write another"
                    )));
                }
            }
        }
    }
    Ok(kept)
}
