//! A Cotton-Schwab clean with Briggs weights. The data stay on the device for every major cycle.

mod observation;

use observation::{Observation, STEPS, Source, geometry, unit_gain};
use wtile::ndarray::{Array3, ArrayView2, ArrayViewMut2, Axis, Zip};
use wtile::weighting::{Density, Scheme, Weighting};
use wtile::{BoxError, Plan, Settings, Visibilities, Workload};

const SKY: [Source; 5] = [
    (128, 128, 10.0),
    (40, 200, 3.0),
    (139, 120, 1.0),
    (235, 30, 0.4),
    (75, 61, 0.1),
];
/// The share of a peak that one minor cycle takes.
const LOOP_GAIN: f32 = 0.1;
/// The share of the peak that one major cycle takes.
const MAJOR_GAIN: f32 = 0.8;
/// In Jy.
const THRESHOLD: f32 = 2e-4;
const MAX_MAJOR_CYCLES: usize = 20;

fn main() -> Result<(), BoxError> {
    let (geometry, observation) = (geometry(), Observation::new(0..STEPS));
    let (coordinates, data) = (
        observation.coordinates(),
        observation.observe(&SKY, unit_gain),
    );

    let weighting = Weighting {
        scheme: Scheme::Briggs(-0.5),
        ..Weighting::default()
    };
    let (uvw, frequencies) = (observation.uvw.view(), observation.frequencies.to_vec());
    let mut weights = Array3::ones(data.dim());
    let mut density = Density::new(
        weighting,
        [geometry.width, geometry.height],
        geometry.pixel_size,
    )?;
    density.add(uvw, &frequencies, weights.index_axis(Axis(2), 0))?;
    density
        .finish()
        .apply(uvw, &frequencies, weights.view_mut())?;

    let plan = Plan::new(geometry, &Settings::default())?;
    let [mut psf, mut residual, mut model] = [(); 3].map(|_| Array3::zeros(plan.image_shape()));
    let mut resident = plan.into_resident(&Workload::of(&coordinates, None)?)?;
    resident.add(
        &coordinates,
        &Visibilities::new(data.view()).with_weights(weights.view()),
    )?;
    resident.psf(psf.view_mut())?;

    for cycle in 0..MAX_MAJOR_CYCLES {
        resident.residual(model.view(), residual.view_mut())?;
        let (_, peak) = find_peak(residual.index_axis(Axis(0), 0));
        println!("major cycle {cycle}: the peak is {peak:.5} Jy");
        if peak.abs() <= THRESHOLD {
            break;
        }
        minor_cycles(
            residual.index_axis_mut(Axis(0), 0),
            model.index_axis_mut(Axis(0), 0),
            psf.index_axis(Axis(0), 0),
            peak.abs() * (1.0 - MAJOR_GAIN),
        );
    }

    for (x, y, flux) in SKY {
        let found = model[[0, y, x]];
        println!("{flux:6.3} Jy at ({x}, {y}) came back as {found:.4} Jy");
        if (found / flux - 1.0).abs() > 0.01 {
            return Err("that is more than 1% wrong".into());
        }
    }
    Ok(())
}

fn find_peak(image: ArrayView2<f32>) -> ((usize, usize), f32) {
    let pixels = image.indexed_iter().map(|(pixel, &value)| (pixel, value));
    let peak = pixels.max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()));
    peak.expect("an image has pixels")
}

/// Högbom's loop: moves flux from `residual` to `model` until no pixel is above `floor`.
fn minor_cycles(
    mut residual: ArrayViewMut2<f32>,
    mut model: ArrayViewMut2<f32>,
    psf: ArrayView2<f32>,
    floor: f32,
) {
    let (height, width) = psf.dim();
    while let ((y, x), peak) = find_peak(residual.view())
        && peak.abs() > floor
    {
        model[[y, x]] += LOOP_GAIN * peak;
        Zip::indexed(&mut residual).for_each(|(row, column), value| {
            // Pixels beyond the PSF's image wait for the next major cycle.
            let in_psf = [
                (row + height / 2).wrapping_sub(y),
                (column + width / 2).wrapping_sub(x),
            ];
            *value -= LOOP_GAIN * peak * psf.get(in_psf).unwrap_or(&0.0);
        });
    }
}
