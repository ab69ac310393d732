//! Requests for cells, and the shapes of a whole column.

use std::collections::HashMap;
use std::ops::Range;

/// The same part of one column's cell, in each of some rows.
#[derive(Clone, Debug)]
pub struct Cells<'a> {
    /// The column.
    pub column: &'a str,
    /// The rows. Ascending ones are fastest.
    pub rows: &'a [u64],
    /// The shape that each cell must have. A scalar has no axes.
    pub shape: &'a [usize],
    /// The part along the cell's first axis, such as some channels. For a scalar it is `0..1`.
    pub part: Range<usize>,
}

impl<'a> Cells<'a> {
    /// Whole cells of the given shape.
    pub fn whole(column: &'a str, rows: &'a [u64], shape: &'a [usize]) -> Self {
        Self {
            column,
            rows,
            shape,
            part: 0..shape.first().copied().unwrap_or(1),
        }
    }

    /// Which of a cell's values are meant.
    pub(crate) fn values(&self) -> Range<usize> {
        let stride: usize = self.shape.iter().skip(1).product();
        self.part.start * stride..self.part.end * stride
    }

    /// The values in all rows.
    pub(crate) fn count(&self) -> usize {
        self.rows.len() * self.values().len()
    }
}

/// The shapes of the cells of some rows.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Shapes {
    /// In the order of their first rows.
    pub distinct: Vec<Vec<usize>>,
    /// So many rows that follow each other, with an index into `distinct` unless they are undefined.
    pub runs: Vec<(usize, Option<usize>)>,
    indices: HashMap<Vec<usize>, usize>,
}

impl Shapes {
    pub fn push(&mut self, rows: usize, shape: Option<&[usize]>) {
        match self.runs.last_mut() {
            _ if rows == 0 => {}
            Some((count, last)) if last.map(|last| &self.distinct[last][..]) == shape => {
                *count += rows
            }
            _ => {
                let index = shape.map(|shape| self.index_of(shape));
                self.runs.push((rows, index));
            }
        }
    }

    fn index_of(&mut self, shape: &[usize]) -> usize {
        if let Some(&index) = self.indices.get(shape) {
            return index;
        }
        self.indices.insert(shape.to_vec(), self.distinct.len());
        self.distinct.push(shape.to_vec());
        self.distinct.len() - 1
    }

    /// Each run's place among the rows, and its shape.
    pub fn iter(&self) -> impl Iterator<Item = (Range<usize>, Option<&[usize]>)> {
        self.runs.iter().scan(0, |end, &(rows, index)| {
            *end += rows;
            let shape = index.map(|index| &self.distinct[index][..]);
            Some((*end - rows..*end, shape))
        })
    }
}
