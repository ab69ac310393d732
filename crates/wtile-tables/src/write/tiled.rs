//! Makes a `TiledShapeStMan` for one column, with a cube and a file for each shape.

use std::path::Path;

use crate::cells::Shapes;
use crate::file::{DataFile, write_new};
use crate::format::column::Column;
use crate::format::encoder::Encoder;
use crate::format::record::Record;
use crate::format::table_file::PlainFile;
use crate::kind::Order;
use crate::managers::manager_file;
use crate::managers::tiled::{HYPERCOLUMN, SHAPE_CLASS};
use crate::{Error, Result};

/// Values in a tile: 512 KiB of visibilities, which stay in a core's cache when casacore reads them.
const TILE_VALUES: usize = 1 << 16;

struct Cube {
    shape: Vec<usize>,
    tile: Vec<usize>,
    bytes: u64,
}

/// Adds the column to `header`, in place of any of that name, and makes its files, full of zeros.
pub(super) fn add(
    folder: &Path,
    header: &mut PlainFile,
    mut column: Column,
    shapes: &Shapes,
) -> Result<()> {
    let axes = (shapes.distinct.first().map(Vec::len)).or(column.axes);
    if (shapes.distinct.iter()).any(|shape| Some(shape.len()) != axes) {
        let problem = format!("the cells of {} would differ in their axes", column.name);
        return Err(Error::mismatch(folder, problem));
    }
    // Cube 0 stands for undefined cells.
    let (mut cells, mut runs) = (
        vec![0; 1 + shapes.distinct.len()],
        [const { Vec::new() }; 3],
    );
    for ((rows, _), (_, index)) in shapes.iter().zip(&shapes.runs) {
        let cube = index.map_or(0, |index| index + 1);
        cells[cube] += rows.len();
        for (list, value) in runs.iter_mut().zip([rows.end - 1, cube, cells[cube] - 1]) {
            list.push(value as u32);
        }
    }
    let cube = |(cell, &rows): (&Vec<usize>, &usize)| {
        let values = cell.iter().product::<usize>().max(1);
        // Whole cells and whole bytes of bools, so that the rows simply follow each other.
        let tile_rows = (TILE_VALUES / values).clamp(1, rows).next_multiple_of(8);
        Cube {
            shape: [&[rows], &cell[..]].concat(),
            tile: Vec::from_iter([&tile_rows].into_iter().chain(cell).map(|&its| its.max(1))),
            bytes: rows.div_ceil(tile_rows) as u64 * column.kind.stored_bytes(tile_rows * values),
        }
    };
    let cubes = Vec::from_iter(shapes.distinct.iter().zip(&cells[1..]).map(cube));

    let number = header.add_manager(SHAPE_CLASS, Vec::new());
    column.group = unused_name(header, format!("Tiled{}_{number}", column.name));
    (column.axes, column.is_direct) = (axes, false);
    column.shape = match shapes.runs[..] {
        [(_, Some(only))] => Some(shapes.distinct[only].clone()),
        _ => None,
    };
    let axes = axes.unwrap_or(2) + 1;
    let head = Encoder::outermost(Order::Big, SHAPE_CLASS, 1, |body| {
        body.object("TiledStMan", 2, |body| {
            body.bool(header.order == Order::Big).u32(number);
            body.u32(header.rows as u32)
                .count(1)
                .u32(column.kind.code());
            body.string(&column.group).u32(0).count(axes);
            encode_cubes(body, &cubes);
        });
        let first_tile = cubes.first().map(|cube| cube.tile.clone());
        body.shape(&first_tile.unwrap_or(vec![8; axes]));
        (runs.iter()).fold(body.count(runs[0].len()), |body, list| body.block(list));
    });
    header.bind(column);
    write_new(manager_file(folder, number, ""), &head)?;
    for (cube, file) in cubes.iter().zip(1..) {
        DataFile::create(
            manager_file(folder, number, &format!("_TSM{file}")),
            cube.bytes,
        )?;
    }
    Ok(())
}

fn encode_cubes(body: &mut Encoder, cubes: &[Cube]) {
    body.count(1 + cubes.len()).bool(false);
    for (cube, file) in cubes.iter().zip(1..) {
        match i32::try_from(cube.bytes) {
            Ok(bytes) => body.bool(true).u32(1).u32(file).i32(bytes),
            Err(_) => body.bool(true).u32(2).u32(file).u64(cube.bytes),
        };
    }
    body.count(1 + cubes.len());
    let defined =
        (cubes.iter().zip(1..)).map(|(cube, file)| (&cube.shape[..], &cube.tile[..], file));
    for (shape, tile, file) in [(&[][..], &[][..], -1)].into_iter().chain(defined) {
        Record::default().encode(body.u32(1), "Record");
        body.bool(!shape.is_empty()).count(shape.len());
        body.shape(shape).shape(tile).i32(file).u32(0);
    }
}

/// A copy of a table numbers its managers afresh but keeps their names, so even one that ends in
/// a new number may be taken.
fn unused_name(header: &PlainFile, mut name: String) -> String {
    while header
        .columns
        .iter()
        .any(|bound| bound.column.group == name)
        || (header.private_keywords.get(&format!("{HYPERCOLUMN}{name}"))).is_some()
    {
        name.push('_');
    }
    name
}
