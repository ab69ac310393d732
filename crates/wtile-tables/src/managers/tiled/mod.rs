//! The tiled managers: cells stacked into cubes, and cubes cut into tiles along any axis.

mod cube;
mod header;
mod labels;

use std::cmp::Reverse;
use std::ops::Range;

use super::{Overwrite, Site, Store, entry_of};
use crate::Result;
use crate::cells::{Cells, Shapes};
use crate::file::DataFile;
use crate::format::column::Column;
use crate::kind::{Buffer, Kind, Order};
use crate::pieces::Pieces;
use crate::plain::Plain;
use crate::runs::each_run;
use cube::{Cube, Stripe};
use header::Header;
use labels::Labels;

pub(crate) const SHAPE_CLASS: &str = "TiledShapeStMan";
const COLUMN_CLASS: &str = "TiledColumnStMan";
const CELL_CLASS: &str = "TiledCellStMan";
const DATA_CLASS: &str = "TiledDataStMan";
pub(crate) const CLASSES: [&str; 4] = [SHAPE_CLASS, COLUMN_CLASS, CELL_CLASS, DATA_CLASS];
/// The start of the private keyword that lists a manager's columns.
pub(crate) const HYPERCOLUMN: &str = "Hypercolumn_";

/// The cube of some rows unless they are undefined, and what to add to a row for its place there.
type Location = (Option<usize>, u64);

pub(crate) struct Tiled {
    kind: Kind,
    order: Order,
    rows: u64,
    files: Vec<DataFile>,
    /// `None` for one that stands for undefined cells.
    cubes: Vec<Option<Cube>>,
    /// For each run of rows: the row after its last, and its cube with its first row's place there.
    ends: Vec<u64>,
    places: Vec<(usize, u64)>,
    /// For errors in the header.
    head: DataFile,
}

/// A column of data, of ids or of coordinates.
pub(super) fn open(site: Site) -> Result<Box<dyn Store>> {
    let (head, name) = (site.file("")?, &site.column.name);
    let header = Header::read(&head, &site.manager.class)?;
    let position = |role| {
        listed(site, &header.name, role)?
            .iter()
            .position(|its| its == name)
    };
    let axis = position("coord");
    let data = (tile_order(site, &header.name).pop()).filter(|_| axis.or(position("id")).is_some());
    let Some(column) = data else {
        return Ok(Box::new(Tiled::new(site, head, header)?));
    };
    let values = (header.cubes.iter()).map(|cube| cube.labels.get(name).cloned());
    let values = values.collect();
    let data = Tiled::new(Site { column, ..site }, head, header)?;
    Ok(Box::new(Labels::new(site, data, axis, values)))
}

impl Tiled {
    pub fn open(site: Site) -> Result<Self> {
        let head = site.file("")?;
        let header = Header::read(&head, &site.manager.class)?;
        Self::new(site, head, header)
    }

    fn new(site: Site, head: DataFile, header: Header) -> Result<Self> {
        let column = site.column;
        let sharers = tile_order(site, &header.name);
        let is_held = |its: &&Column| its.name == column.name;
        let place = (sharers.iter().position(is_held))
            .filter(|_| !matches!(column.kind, Kind::Text | Kind::Record))
            .ok_or_else(|| site.unsupported())?;
        let kinds = Vec::from_iter(sharers.iter().map(|its| its.kind));

        let files = (header.files.iter()).map(|number| site.file(&format!("_TSM{number}")));
        let files = files.collect::<Result<Vec<_>>>()?;
        let cube = |stored: &header::Cube| {
            let Some(file) = stored.file.filter(|_| !stored.shape.is_empty()) else {
                return Ok(None);
            };
            let axes = stored.shape.len();
            let cell_axes = match &site.manager.class[..] {
                CELL_CLASS => axes,
                DATA_CLASS => (column.shape.as_ref().map(Vec::len))
                    .or(column.axes)
                    .unwrap_or(axes - 1),
                _ => axes - 1,
            };
            let cube = Cube::new(stored, file, cell_axes, &kinds, place)
                .ok_or_else(|| head.damaged("a cube has an impossible shape"))?;
            let cell_bytes = column.kind.stored_bytes(cube.cell().iter().product());
            (files[file].check(0, cell_bytes * cube.cells().min(1))).map(|()| Some(cube))
        };
        let cubes = header.cubes.iter().map(cube).collect::<Result<Vec<_>>>()?;
        let place = |&(index, slab): &(usize, u64)| match cubes.get(index) {
            Some(Some(cube)) => (index, slab.saturating_mul(Cube::slab_cells(cube))),
            _ => (index, 0),
        };
        Ok(Self {
            places: header.places.iter().map(place).collect(),
            kind: column.kind,
            order: site.order(),
            rows: header.rows,
            files,
            cubes,
            ends: header.ends,
            head,
        })
    }

    /// Whether its files hold all their tiles.
    pub fn is_whole(&self) -> bool {
        (self.cubes.iter().flatten()).all(|cube| cube.end <= self.files[cube.file].length)
    }

    /// The run of rows that holds `row`, and where it lies.
    fn locate(&self, row: u64) -> Result<(Range<u64>, Location)> {
        let Some((run, entry)) = entry_of(&self.ends, row) else {
            return Ok((row..row + 1, (None, 0)));
        };
        let (index, place) = self.places[entry];
        match self.cubes.get(index) {
            Some(None) => Ok((run, (None, 0))),
            Some(Some(cube)) if place.saturating_add(run.end - run.start) <= cube.cells() => {
                Ok((run.clone(), (Some(index), place.wrapping_sub(run.start))))
            }
            _ => Err((self.head).damaged(format!("row {row} lies outside its cube"))),
        }
    }

    /// Calls `visit` for each run of rows in one cube: with its location, the index of the run's
    /// first row, and the run.
    fn each_run(&self, rows: &[u64], mut visit: impl FnMut(Location, usize, &[u64])) -> Result<()> {
        each_run(
            rows,
            |row| self.locate(row),
            |location, first, rows| {
                visit(location, first, rows);
                Ok(())
            },
        )
    }

    fn cube(&self, index: usize) -> &Cube {
        self.cubes[index].as_ref().expect("runs name no empty cube")
    }

    /// Where the cells lie, in each file that has any.
    fn pieces(&self, cells: &Cells) -> Result<Vec<(usize, Pieces)>> {
        let mut by_file = Vec::<(usize, Pieces)>::new();
        let mut stripes: (Option<usize>, Vec<Stripe>) = (None, Vec::new());
        self.each_run(cells.rows, |(index, shift), first, rows| {
            let cube = self.cube(index.expect("the cells' shapes have been checked"));
            if stripes.0 != index {
                stripes = (index, cube.stripes(cells.part.clone()));
            }
            if by_file.last().is_none_or(|last| last.0 != cube.file) {
                by_file.push((cube.file, Pieces::new(self.kind, self.order)));
            }
            let pieces = &mut by_file.last_mut().expect("one was pushed above").1;
            let places = rows.iter().map(|row| row.wrapping_add(shift));
            cube.locate(places, &stripes.1, first, cells.values().len(), pieces);
        })?;
        Ok(by_file)
    }

    /// Gives its files' holes space on the disk.
    pub fn claim(&self) -> Result<()> {
        self.files.iter().try_for_each(DataFile::claim)
    }
}

/// The manager's columns that have this role, if the table defines its hypercolumn.
fn listed<'a>(site: Site<'a>, manager: &str, role: &str) -> Option<&'a [String]> {
    let definition = (site.header.private_keywords).get(&format!("{HYPERCOLUMN}{manager}"))?;
    Some(definition.get(role)?.texts())
}

/// The columns that share the manager's tiles, in the order in which they take turns there.
fn tile_order<'a>(site: Site<'a>, manager: &str) -> Vec<&'a Column> {
    let named = |name: &String| site.columns().find(|column| &column.name == name);
    let mut columns = match listed(site, manager, "data") {
        Some(names) => Vec::from_iter(names.iter().filter_map(named)),
        None => site.columns().collect(),
    };
    columns.reverse();
    columns.sort_by_key(|column| Reverse(column.kind.bits()));
    columns
}

impl Store for Tiled {
    fn shapes(&self, rows: &[u64], shapes: &mut Shapes) -> Result<()> {
        self.each_run(rows, |(cube, _), _, rows| {
            shapes.push(rows.len(), cube.map(|index| self.cube(index).cell()))
        })
    }

    fn read(&self, cells: &Cells, _: &Plain, mut out: Buffer) -> Result<()> {
        (self.pieces(cells)?.into_iter())
            .try_for_each(|(file, pieces)| pieces.read(&self.files[file], &mut out))
    }

    fn rows(&self) -> Option<u64> {
        Some(self.rows)
    }
}

impl Overwrite for Tiled {
    fn write(&self, cells: &Cells, values: &[u8]) -> Result<()> {
        (self.pieces(cells)?.into_iter())
            .try_for_each(|(file, pieces)| pieces.write(&self.files[file], values))
    }
}
