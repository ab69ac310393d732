//! Makes a `StandardStMan` for the small columns of a new table.
//!
//! Its buckets are the rows, then one with the index, and then one with all strings.

use std::path::Path;

use crate::Result;
use crate::file::{DataFile, write_new};
use crate::format::column::Column;
use crate::format::encoder::Encoder;
use crate::format::record::Value;
use crate::format::table_file::PlainFile;
use crate::kind::{Kind, Order, store};
use crate::managers::manager_file;
use crate::managers::standard::{
    CLASS, HEADER_BYTES, INDEX_PREFIX, Placement, SHORT_TEXT_BYTES, TEXT_PLACE_BYTES, TEXT_PREFIX,
};

/// A large table's scalars are then read in pieces of 16 KiB and more.
const BUCKET_ROWS: u64 = 1 << 12;
/// What casacore takes by default. Rows that it adds to a small table fill buckets of this size.
const LEAST_BUCKET_ROWS: u64 = 32;
const LEAST_BUCKET_BYTES: u64 = 1 << 10;
/// The file of arrays starts with a version and its length.
const ARRAYS_HEADER_BYTES: usize = 16;
const NO_BUCKET: i32 = -1;

/// A cell that is known when the table is made. Others are zero, empty or undefined.
pub(super) struct Given {
    /// An index into the manager's columns.
    pub column: usize,
    pub row: u64,
    pub value: Value,
}

/// The bits that a row of the column takes in a bucket.
fn cell_bits(column: &Column) -> u64 {
    match (&column.shape, column.kind) {
        (_, Kind::Text) => 8 * TEXT_PLACE_BYTES as u64,
        (Some(shape), kind) => shape.iter().product::<usize>() as u64 * kind.bits(),
        (None, _) => Kind::I64.bits(),
    }
}

/// What lies outside the buckets of rows.
struct Heaps {
    texts: Encoder,
    text_bucket: u32,
    arrays: Encoder,
}

impl Heaps {
    /// The kind and the values that stand for `value` among the rows.
    fn place(&mut self, column: &Column, value: &Value) -> (Kind, Vec<u8>) {
        match value {
            Value::Numbers { kind, bytes, .. } if column.is_direct => (*kind, bytes.clone()),
            Value::Numbers { kind, shape, bytes } => {
                let offset = self.arrays.bytes.len().next_multiple_of(8);
                self.arrays.bytes.resize(offset, 0);
                self.arrays.bare_shape(shape).values(*kind, bytes);
                (Kind::I64, (offset as u64).to_ne_bytes().to_vec())
            }
            _ => (Kind::U8, self.place_texts(column, value)),
        }
    }

    fn place_texts(&mut self, column: &Column, value: &Value) -> Vec<u8> {
        let (start, mut place) = (self.texts.bytes.len(), Encoder::new(Order::NATIVE));
        match value.texts() {
            [text] if column.is_scalar() && text.len() <= SHORT_TEXT_BYTES => {
                place.raw(text.as_bytes()).bytes.resize(SHORT_TEXT_BYTES, 0);
                place.count(text.len());
                return place.bytes;
            }
            [text] if column.is_scalar() => _ = self.texts.raw(text.as_bytes()),
            texts => {
                if column.shape.is_none() {
                    self.texts.bare_shape(value.shape()).u32(1);
                }
                texts.iter().for_each(|text| _ = self.texts.string(text));
            }
        }
        (place.u32(self.text_bucket).count(start)).count(self.texts.bytes.len() - start);
        place.bytes
    }
}

/// Adds the columns to the `header` of a new table, and makes their files.
pub(super) fn add(
    folder: &Path,
    header: &mut PlainFile,
    columns: Vec<Column>,
    given: &[Given],
) -> Result<()> {
    let (rows, order) = (header.rows, header.order);
    let bucket_rows = (rows.clamp(LEAST_BUCKET_ROWS, BUCKET_ROWS)).max(rows.isqrt());
    let row_buckets = rows.div_ceil(bucket_rows) as u32;
    let mut heaps = Heaps {
        texts: Encoder::new(Order::Big),
        text_bucket: row_buckets + 1,
        arrays: Encoder::new(order),
    };
    heaps.arrays.raw(&[0; ARRAYS_HEADER_BYTES]);
    let places = given
        .iter()
        .map(|cell| heaps.place(&columns[cell.column], &cell.value));
    let places = Vec::from_iter(places);

    let mut offsets = vec![0];
    for column in &columns {
        offsets.push(offsets[offsets.len() - 1] + (bucket_rows * cell_bits(column)).div_ceil(8));
    }
    let index = encode_index(order, rows, bucket_rows, columns.len());
    let texts = heaps.texts.bytes;
    let size = (offsets.pop().expect("the sum was pushed last"))
        .max(INDEX_PREFIX + index.len() as u64)
        .max(TEXT_PREFIX + texts.len() as u64)
        .max(LEAST_BUCKET_BYTES);
    let buckets = row_buckets + 1 + u32::from(!texts.is_empty());
    let start = |bucket: u32| HEADER_BYTES + u64::from(bucket) * size;

    let placement = Placement {
        name: CLASS.into(),
        offsets: offsets.iter().map(|&offset| offset as u32).collect(),
        indices: vec![0; columns.len()],
    };
    let number = header.add_manager(CLASS, placement.encode());
    let file = DataFile::create(manager_file(folder, number, ""), start(buckets))?;
    let head = Encoder::outermost(order, CLASS, 3, |body| {
        let (cache_size, free_buckets, index_buckets, index_offset, indices) = (2, 0, 1, 0, 1);
        body.bool(order == Order::Big).u32(size as u32).u32(buckets);
        body.u32(cache_size).u32(free_buckets).i32(NO_BUCKET);
        body.u32(index_buckets).u32(row_buckets).u32(index_offset);
        body.i32(if texts.is_empty() {
            NO_BUCKET
        } else {
            heaps.text_bucket as i32
        });
        body.count(index.len()).u32(indices);
    });
    file.write(0, &head)?;
    let mut bucket = Encoder::new(Order::Big);
    file.write(
        start(row_buckets),
        &bucket.i32(NO_BUCKET).i32(NO_BUCKET).raw(&index).bytes,
    )?;
    if !texts.is_empty() {
        let mut bucket = Encoder::new(Order::Big);
        let free = size - TEXT_PREFIX - texts.len() as u64;
        bucket.u32(0).count(texts.len()).u32(free as u32);
        file.write(
            start(heaps.text_bucket),
            &bucket.i32(NO_BUCKET).raw(&texts).bytes,
        )?;
    }

    if !given.is_empty() {
        let mut cells = vec![0; (start(row_buckets) - start(0)) as usize];
        for (cell, (kind, values)) in given.iter().zip(places) {
            let byte = cell.row / bucket_rows * size + offsets[cell.column];
            let bit = 8 * byte + cell.row % bucket_rows * cell_bits(&columns[cell.column]);
            store(kind, &values, &mut cells, bit);
        }
        file.write(start(0), &cells)?;
    }
    let is_indirect = |column: &Column| !column.is_direct && column.kind != Kind::Text;
    if columns.iter().any(is_indirect) {
        let mut arrays = heaps.arrays.bytes;
        let length = (arrays.len() as u64).to_ne_bytes();
        arrays[4..12].copy_from_slice(&length);
        write_new(manager_file(folder, number, "i"), &arrays)?;
    }
    for mut column in columns {
        column.group = CLASS.into();
        header.bind(column);
    }
    Ok(())
}

fn encode_index(order: Order, rows: u64, bucket_rows: u64, columns: usize) -> Vec<u8> {
    let buckets = Vec::from_iter(0..rows.div_ceil(bucket_rows) as u32);
    let last_row = |&bucket: &u32| (rows.min(u64::from(bucket + 1) * bucket_rows) - 1) as u32;
    Encoder::outermost(order, "SSMIndex", 1, |body| {
        body.count(buckets.len())
            .u32(bucket_rows as u32)
            .count(columns);
        // The free space in a bucket, of which it offers none.
        body.object("SimpleOrderedMap", 1, |map| _ = map.u32(0).u32(0).u32(1));
        body.block(&Vec::from_iter(buckets.iter().map(last_row)));
        body.block(&buckets);
    })
}
