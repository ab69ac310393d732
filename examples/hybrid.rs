//! Grids on the GPU with the uv grid in host memory, for images that are too large for the card.
//!
//! It needs a GPU: `cargo run --release --features hybrid --example hybrid`.

mod observation;

use observation::{Observation, STEPS, geometry, unit_gain};
use wtile::ndarray::Array3;
use wtile::{Backend, Plan, Settings, Visibilities, Workload};

fn main() -> wtile::Result<()> {
    let observation = Observation::new(0..STEPS);
    let data = observation.observe(&[(60, 200, 3.0)], unit_gain);
    let (coordinates, visibilities) = (observation.coordinates(), Visibilities::new(data.view()));

    // `Backend::Auto` chooses this mode by itself when the grid does not fit the budget.
    let settings = Settings {
        backend: Backend::Hybrid,
        device_memory: Some(512 << 20),
        ..Settings::default()
    };
    let mut plan = Plan::new(geometry(), &settings)?;
    println!(
        "{}",
        plan.dry_run(&Workload::of(&coordinates, Some(&visibilities))?)?
    );

    let mut dirty = Array3::zeros(plan.image_shape());
    plan.image(&coordinates, &visibilities, dirty.view_mut())?;
    println!("{:.3} Jy", dirty[[0, 200, 60]]);
    Ok(())
}
