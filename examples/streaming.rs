//! Images and predicts an observation chunk after chunk, so that it is never all in memory.

mod observation;

use observation::{Observation, STEPS, Source, geometry, unit_gain};
use wtile::ndarray::Array3;
use wtile::{Plan, Settings, Visibilities, Workload};

const SKY: [Source; 1] = [(60, 200, 3.0)];
/// Real chunks should be far larger: tens of millions of samples run fastest.
const CHUNK_STEPS: usize = 20;

fn chunks() -> impl Iterator<Item = Observation> {
    (0..STEPS)
        .step_by(CHUNK_STEPS)
        .map(|first| Observation::new(first..first + CHUNK_STEPS))
}

fn main() -> wtile::Result<()> {
    let mut plan = Plan::new(geometry(), &Settings::default())?;
    let mut dirty = Array3::zeros(plan.image_shape());

    let mut imager = plan.imager(&Workload::default())?;
    for chunk in chunks() {
        let data = chunk.observe(&SKY, unit_gain);
        imager.add(&chunk.coordinates(), &Visibilities::new(data.view()))?;
    }
    let report = imager.finish(dirty.view_mut())?;
    let (x, y, _) = SKY[0];
    println!(
        "{:.3} Jy from {} samples",
        dirty[[0, y, x]],
        report.samples[0].used
    );

    let mut model = Array3::zeros(plan.image_shape());
    model[[0, y, x]] = dirty[[0, y, x]];
    let mut predictor = plan.predictor(&Workload::default(), model.view())?;
    let mut worst = 0.0;
    for chunk in chunks() {
        let data = chunk.observe(&SKY, unit_gain);
        let mut predicted = Array3::zeros(data.dim());
        predictor.predict(&chunk.coordinates(), predicted.view_mut())?;
        worst = (data - predicted).fold(worst, |worst, left| left.norm().max(worst));
    }
    predictor.finish()?;
    println!("the largest residual visibility is {worst:.1e} Jy");
    Ok(())
}
