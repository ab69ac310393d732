//! Predicting in a team. Its leader alone opens the sets. It sends each of the others the
//! coordinates of some rows, and gets their visibilities back.

use anyhow::Result;
use ndarray::{Array3, ArrayViewMut3};
use wtile::Complex32;

use crate::ranks::Ranks;
use crate::stream::{Batch, Chunk, LazyReader};

/// Fills the values of a batch, as [row, channel, lane].
pub type Predict<'a> = dyn FnMut(&Batch, ArrayViewMut3<Complex32>) -> Result<()> + 'a;

/// The leader's side: has the team fill a chunk.
pub fn lead(
    team: &Ranks,
    chunk: &mut Chunk,
    reader: &LazyReader,
    predict: &mut Predict,
) -> Result<()> {
    for lanes in chunk.batches() {
        let (batch, mut rest) = (lanes.batch, lanes.gridded());
        let cut = |rank: usize| batch.rows.len() * rank / team.count();
        let piece = |rank| {
            let rows = cut(rank)..cut(rank + 1);
            (batch.piece(rows.clone()), rest.split_off(rows.len()))
        };
        let pieces = Vec::from_iter((0..team.count()).map(piece));
        for (helper, (batch, _)) in pieces.iter().enumerate().skip(1) {
            team.send(helper, &Some(batch))?;
        }
        for (rank, (batch, mut lanes)) in pieces.into_iter().enumerate() {
            if rank > 0 && team.receive(rank)? {
                team.receive_bytes(rank, bytemuck::cast_slice_mut(lanes.values));
            } else {
                predict_here(batch, lanes.values_mut(), reader, predict)?;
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
    mut batch: Batch,
    mut values: ArrayViewMut3<Complex32>,
    reader: &LazyReader,
    predict: &mut Predict,
) -> Result<()> {
    loop {
        let outcome = predict(&batch, values.view_mut());
        let Some((axis, limit)) = outcome.as_ref().err().and_then(out_of_reach) else {
            return outcome;
        };
        if !batch.blank_flagged_beyond(&reader()?, axis, limit)? {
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
