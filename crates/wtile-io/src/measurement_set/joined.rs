//! Windows that each hold some correlations of the same channels, read as one.

use std::collections::HashMap;

use ndarray::{Array3, ArrayView3, ArrayViewMut3, s};

use super::{Block, MeasurementSet, Row, RowReader, Samples, Window};
use crate::{Error, Result};

/// Where the correlations of a joined window lie.
#[derive(Clone, Debug)]
pub(super) struct Joined {
    /// The windows as they are stored.
    parts: Vec<Window>,
    /// For each row of the first part, the row of each part, if it has one.
    rows: HashMap<u64, Vec<Option<u64>>>,
}

impl MeasurementSet {
    /// Gives the first of these windows the correlations of all, for reading. Rows go together
    /// that share their time, antennas and field. What a row lacks counts as flagged.
    pub fn join_windows(&mut self, windows: &[usize]) -> Result<()> {
        let key = |row: &Row| (row.time.to_bits(), row.antennas, row.field);
        let (mut others, mut firsts) = (HashMap::new(), Vec::new());
        RowReader::open(self)?.scan(0..self.rows, |rows| {
            for row in rows.iter().filter(|row| windows.contains(&row.window)) {
                if let Some(twin) = others.insert((row.window, key(row)), row.number) {
                    let problem = format!("rows {twin} and {} share their window, time, antennas and field, so the windows' correlations cannot be paired", row.number);
                    return Err(Error::content(&self.path, problem));
                }
                if row.window == windows[0] {
                    firsts.push((row.number, key(row)));
                }
            }
            Ok::<_, Error>(())
        })?;
        let with_others = |(number, key)| {
            let found = (windows[1..].iter()).map(|&window| others.get(&(window, key)).copied());
            (number, [Some(number)].into_iter().chain(found).collect())
        };
        let parts = Vec::from_iter(windows.iter().map(|&index| self.windows[index].clone()));
        self.windows[windows[0]].correlations =
            (parts.iter().flat_map(|part| part.correlations.clone())).collect();
        let rows = firsts.into_iter().map(with_others).collect();
        self.joined.push(Joined { parts, rows });
        Ok(())
    }

    pub(super) fn joined_in(&self, block: &Block) -> Option<&Joined> {
        let row = block.rows.first()?;
        self.joined.iter().find(|its| its.rows.contains_key(row))
    }
}

/// One part's share of a block.
struct Piece<'a> {
    block: Block<'a>,
    /// The index of each of its rows in the whole block.
    places: &'a [usize],
    first_correlation: usize,
}

impl Piece<'_> {
    fn copy<T: Clone>(&self, from: ArrayView3<T>, to: &mut ArrayViewMut3<T>) {
        let correlations = self.first_correlation..self.first_correlation + from.dim().2;
        for (row, &place) in from.outer_iter().zip(self.places) {
            (to.slice_mut(s![place, .., correlations.clone()])).assign(&row);
        }
    }
}

impl Joined {
    fn each_piece(&self, block: &Block, mut visit: impl FnMut(Piece) -> Result<()>) -> Result<()> {
        let mut first_correlation = 0;
        for (index, window) in self.parts.iter().enumerate() {
            let found = |(place, row)| Some((place, self.rows.get(row)?[index]?));
            let (places, rows): (Vec<usize>, Vec<u64>) =
                block.rows.iter().enumerate().filter_map(found).unzip();
            if !rows.is_empty() {
                visit(Piece {
                    block: Block {
                        window,
                        rows: &rows,
                        channels: block.channels.clone(),
                    },
                    places: &places,
                    first_correlation,
                })?;
            }
            first_correlation += window.correlations.len();
        }
        Ok(())
    }

    pub fn read_flags(&self, reader: &RowReader, block: &Block) -> Result<Array3<bool>> {
        let mut flags = Array3::from_elem(block.shape(), true);
        self.each_piece(block, |piece| {
            piece.copy(
                reader.stored_flags(&piece.block)?.view(),
                &mut flags.view_mut(),
            );
            Ok(())
        })?;
        Ok(flags)
    }

    pub fn read_samples(
        &self,
        reader: &RowReader,
        column: &str,
        block: &Block,
        samples: &mut Samples,
    ) -> Result<()> {
        samples.shape = block.shape();
        let mut data = samples.data.shaped(samples.shape);
        let mut weights = samples.weights.shaped(samples.shape);
        let mut flags = samples.flags.shaped(samples.shape);
        flags.fill(true);
        let mut part = Samples::default();
        self.each_piece(block, |piece| {
            reader.stored_samples(column, &piece.block, &mut part)?;
            piece.copy(part.data(), &mut data);
            piece.copy(part.weights(), &mut weights);
            piece.copy(part.flags(), &mut flags);
            Ok(())
        })
    }
}
