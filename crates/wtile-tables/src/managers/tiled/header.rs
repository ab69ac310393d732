//! A tiled manager's `table.fN`: its files, its cubes, and which rows lie in which.

use std::collections::HashMap;

use super::{CELL_CLASS, COLUMN_CLASS, DATA_CLASS, SHAPE_CLASS};
use crate::Result;
use crate::file::DataFile;
use crate::format::decoder::Decoder;
use crate::format::record::Record;
use crate::kind::Order;

#[derive(Default)]
pub(super) struct Header {
    pub name: String,
    pub rows: u64,
    /// The numbers in the names of its files.
    pub files: Vec<u32>,
    pub cubes: Vec<Cube>,
    /// For each run of rows: the row after its last, its cube, and its first row's index along
    /// that cube's slowest axis.
    pub ends: Vec<u64>,
    pub places: Vec<(usize, u64)>,
}

pub(super) struct Cube {
    pub shape: Vec<usize>,
    pub tile: Vec<usize>,
    /// An index into the header's files.
    pub file: Option<usize>,
    pub offset: u64,
    /// Its id and coordinates, by the names of their columns.
    pub labels: Record,
}

impl Header {
    pub fn read(file: &DataFile, class: &str) -> Result<Self> {
        let bytes = file.read(0, file.length)?;
        let versions = 1..=if class == DATA_CLASS { 2 } else { 1 };
        let (version, mut body) =
            (Decoder::new(&bytes, Order::Big, &file.path).outermost()?).object(class, versions)?;
        if [COLUMN_CLASS, CELL_CLASS].contains(&class) {
            let _default_tile = body.any_object()?;
        }
        let mut header = Self::common(&mut body)?;
        let number = |block: &mut Decoder| block.size(false);
        let runs: Vec<[u64; 3]> = match class {
            COLUMN_CLASS => vec![[header.rows, 0, 0]],
            CELL_CLASS => {
                Vec::from_iter((0..header.cubes.len() as u64).map(|row| [row + 1, row, 0]))
            }
            SHAPE_CLASS => {
                let (_default_tile, count) = (body.any_object()?, body.u32()? as usize);
                let (lasts, cubes, places) = (
                    body.block(number)?,
                    body.block(number)?,
                    body.block(number)?,
                );
                // A run gives its last row and that row's place.
                let mut first = 0;
                let run = |((last, cube), place): ((u64, u64), u64)| {
                    let before = last.wrapping_sub(std::mem::replace(&mut first, last + 1));
                    [last + 1, cube, place.wrapping_sub(before)]
                };
                let runs = lasts.into_iter().zip(cubes).zip(places);
                runs.take(count).map(run).collect()
            }
            _ => {
                // A run gives its first row and that row's place.
                let row = |body: &mut Decoder| body.size(version == 2);
                let (rows, firsts) = (row(&mut body)?, body.block(row)?);
                let (cubes, places) = (body.block(number)?, body.block(number)?);
                let ends = firsts.into_iter().skip(1).chain([rows]);
                let runs = ends.zip(cubes).zip(places);
                runs.map(|((end, cube), place)| [end, cube, place])
                    .collect()
            }
        };
        header.ends = runs.iter().map(|run| run[0]).collect();
        header.places = runs.iter().map(|run| (run[1] as usize, run[2])).collect();
        match header.ends.is_sorted() {
            true => Ok(header),
            false => Err(file.damaged("its runs of rows are out of order")),
        }
    }

    fn common(decoder: &mut Decoder) -> Result<Self> {
        let (version, mut body) = decoder.object("TiledStMan", 1..=3)?;
        let is_wide = version >= 3;
        body.take(usize::from(version >= 2))?;
        let (_number, rows, _kinds) = (
            body.u32()?,
            body.size(is_wide)?,
            body.counted(Decoder::u32)?,
        );
        let (name, _cache_size, _axes) = (body.string()?, body.size(is_wide)?, body.u32()?);

        let count = body.size(is_wide)?;
        let listed = body.list(count, |body| {
            if !body.bool()? {
                return Ok(None);
            }
            let (version, number) = (body.u32()?, body.u32()?);
            body.size(version > 1).map(|_length| Some(number))
        })?;
        let (mut files, mut indices) = (Vec::new(), HashMap::new());
        let count = body.size(is_wide)?;
        let cubes = body.list(count, |body| {
            let (version, labels) = (body.u32()?, Record::decode(body)?);
            let (_is_extensible, _axes) = (body.bool()?, body.u32()?);
            let (shape, tile, file) = (body.shape()?, body.shape()?, body.u32()?);
            let number = listed.get(file as usize).copied().flatten();
            if number.is_none() && !shape.is_empty() {
                return Err(body.damaged("a cube has no file"));
            }
            let index = |number| {
                *indices.entry(number).or_insert_with(|| {
                    files.push(number);
                    files.len() - 1
                })
            };
            Ok(Cube {
                file: number.filter(|_| !shape.is_empty()).map(index),
                shape,
                tile,
                offset: body.size(version > 1)?,
                labels,
            })
        })?;
        Ok(Self {
            name,
            rows,
            files,
            cubes,
            ..Self::default()
        })
    }
}
