//! Predicting in a team. Its leader alone opens the sets. It sends each of the others the
//! coordinates of some rows, and gets their visibilities back.

use anyhow::Result;
use ndarray::{Array3, ArrayViewMut3};
use wtile::Complex32;
use wtile_io::measurement_set::RowReader;

use crate::ranks::Ranks;
use crate::stream::{Batch, Chunk};

/// Fills the values of a batch, as [row, channel, lane].
pub type Predict<'a> = dyn FnMut(&Batch, ArrayViewMut3<Complex32>) -> Result<()> + 'a;

/// The leader's side: has the team fill a chunk.
pub fn lead(
    team: &Ranks,
    chunk: &mut Chunk,
    reader: &RowReader,
    predict: &mut Predict,
) -> Result<()> {
    let count = chunk.divide(team.count());
    for first in (0..count).step_by(team.count()) {
        for (helper, lanes) in (1..team.count()).zip(chunk.batches().skip(first + 1)) {
            team.send(helper, &Some(lanes.batch))?;
        }
        predict_here(chunk, first, reader, predict)?;
        for helper in 1..team.count() {
            if team.receive(helper)? {
                let mut values = chunk.batch(first + helper).gridded().values;
                let values = values.as_slice_mut().expect("lanes are in standard layout");
                team.receive_bytes(helper, bytemuck::cast_slice_mut(values));
            } else {
                predict_here(chunk, first + helper, reader, predict)?;
            }
        }
    }
    Ok(())
}

/// The leader has no more chunks of this band.
pub fn dismiss(team: &Ranks) -> Result<()> {
    (1..team.count()).try_for_each(|helper| team.send(helper, &None::<Batch>))
}

/// A helper's side: predicts batches of `lanes` values for each sample, until it is dismissed.
pub fn help(team: &Ranks, lanes: usize, predict: &mut Predict) -> Result<()> {
    while let Some(batch) = team.receive::<Option<Batch>>(0)? {
        let mut values = Array3::zeros((batch.rows.len(), batch.channels.len(), lanes));
        match predict(&batch, values.view_mut()) {
            // Only the leader can see whether the row is flagged.
            Err(error) if out_of_reach(&error).is_some() => team.send(0, &false)?,
            outcome => {
                outcome?;
                team.send(0, &true)?;
                let values = values.as_slice().expect("it was made in standard layout");
                team.send_bytes(0, bytemuck::cast_slice(values));
            }
        }
    }
    Ok(())
}

/// Flagged rows are predicted too, unless their uvw is such nonsense that the gridder refuses it.
fn predict_here(
    chunk: &mut Chunk,
    index: usize,
    reader: &RowReader,
    predict: &mut Predict,
) -> Result<()> {
    loop {
        let lanes = chunk.batch(index);
        let outcome = predict(lanes.batch, lanes.gridded().values);
        let Some((axis, limit)) = outcome.as_ref().err().and_then(out_of_reach) else {
            return outcome;
        };
        if !chunk.batches[index].blank_flagged_beyond(reader, axis, limit)? {
            return outcome;
        }
    }
}

/// The axis of uvw on which the gridder refused a row, and its limit in wavelengths.
fn out_of_reach(error: &anyhow::Error) -> Option<(usize, f64)> {
    match *error.downcast_ref()? {
        wtile::Error::OutOfReach { axis, limit, .. } => Some((axis as usize - 'u' as usize, limit)),
        _ => None,
    }
}
