//! Plans, and the runs that are fed chunk after chunk.

use std::ffi::{CString, c_char};
use std::ptr::NonNull;
use std::sync::OnceLock;

use wtile::{Error, Imager, Plan, Predictor, Workload};

use crate::rows::{
    WtileComplex, WtileRows, WtileSampleCounts, samples, store_counts, view, view_mut,
};
use crate::settings::{Shapes, WtileSettings, read};
use crate::status::{WtileStatus, create, destroy, guard, needed};

const PLAN: &str = "the plan";

/// Settings made ready on a backend. It keeps its buffers, so use one for every major cycle.
pub struct WtilePlan {
    /// It borrows the plan, so it ends before any other use of that.
    run: Run,
    /// From a box.
    plan: NonNull<Plan>,
    shapes: Shapes,
    backend: CString,
    /// Once "auto" has moved to the CPU. The caller may still hold the first text.
    later_backend: OnceLock<CString>,
}

#[derive(Default)]
enum Run {
    #[default]
    None,
    Imaging(Imager<'static>),
    Predicting(Predictor<'static>),
}

fn describe_backend(plan: &Plan) -> CString {
    let text = match plan.backend_note() {
        "" => plan.backend().to_string(),
        note => format!("{} ({note})", plan.backend()),
    };
    CString::new(text).unwrap_or_default()
}

impl WtilePlan {
    fn backend(&self) -> &CString {
        if matches!(self.run, Run::None) {
            // SAFETY: no run borrows the plan.
            let now = describe_backend(unsafe { self.plan.as_ref() });
            if now != self.backend {
                self.later_backend.get_or_init(|| now);
            }
        }
        self.later_backend.get().unwrap_or(&self.backend)
    }

    /// Abandons any run. The result may be kept only in `self.run`.
    fn idle(&mut self) -> &'static mut Plan {
        self.run = Run::None;
        // SAFETY: the only other borrower has just ended, and the plan lives as long as `self`.
        unsafe { self.plan.as_mut() }
    }
}

impl Drop for WtilePlan {
    fn drop(&mut self) {
        self.run = Run::None;
        // SAFETY: it came from a box, and nothing borrows it now.
        drop(unsafe { Box::from_raw(self.plan.as_ptr()) });
    }
}

fn not_begun(function: &str) -> Error {
    Error::invalid("the run", "not under way", format!("begun with {function}"))
}

/// Makes a plan. The settings need not outlive the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wtile_plan_new(
    settings: Option<&WtileSettings>,
    plan: Option<&mut *mut WtilePlan>,
) -> WtileStatus {
    create(plan, || {
        // SAFETY: the crate's rule.
        let (geometry, settings, shapes) = unsafe { read(settings)? };
        let plan = Plan::new(geometry, &settings)?;
        let backend = describe_backend(&plan);
        Ok(WtilePlan {
            run: Run::None,
            plan: Box::leak(Box::new(plan)).into(),
            shapes,
            backend,
            later_backend: OnceLock::new(),
        })
    })
}

/// Frees a plan, unless it is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wtile_plan_free(plan: Option<Box<WtilePlan>>) {
    destroy(plan);
}

/// Where the plan runs, and then in brackets the GPU's name or why "auto" chose the CPU. The text
/// lasts as long as the plan. If "auto" cannot allocate on the GPU for the first run, it says so
/// once that run has ended.
#[unsafe(no_mangle)]
pub extern "C" fn wtile_plan_backend(plan: Option<&WtilePlan>) -> *const c_char {
    plan.map_or(c"".as_ptr(), |plan| plan.backend().as_ptr())
}

/// Makes the dirty image of these rows. `counts` is null, or has an entry for each plane.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wtile_image(
    plan: Option<&mut WtilePlan>,
    rows: Option<&WtileRows>,
    image: *mut f32,
    counts: *mut WtileSampleCounts,
) -> WtileStatus {
    // SAFETY: the crate's rule.
    guard(|| unsafe {
        let plan = needed(PLAN, plan)?;
        let (coordinates, visibilities) = samples(rows, plan.shapes.correlations)?;
        let image = view_mut("the image", image, plan.shapes.image)?;
        let report = plan.idle().image(&coordinates, &visibilities, image)?;
        store_counts(&report.samples, counts);
        Ok(())
    })
}

/// Predicts these rows from `model` into `data`, which is `[row, channel, correlation]`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wtile_predict(
    plan: Option<&mut WtilePlan>,
    rows: Option<&WtileRows>,
    model: *const f32,
    data: *mut WtileComplex,
    counts: *mut WtileSampleCounts,
) -> WtileStatus {
    // SAFETY: the crate's rule.
    guard(|| unsafe {
        let (plan, rows) = (
            needed(PLAN, plan)?,
            needed("the pointer to the rows", rows)?,
        );
        let model = view("the model", model, plan.shapes.image)?;
        let data = view_mut(
            "the output",
            data.cast(),
            rows.shape(plan.shapes.correlations),
        )?;
        let report = plan.idle().predict(&rows.coordinates()?, model, data)?;
        store_counts(&report.samples, counts);
        Ok(())
    })
}

/// Begins an image that is fed chunk after chunk. Like `wtile_predict_begin`, `wtile_image` and
/// `wtile_predict`, it abandons any run that is under way.
#[unsafe(no_mangle)]
pub extern "C" fn wtile_image_begin(plan: Option<&mut WtilePlan>) -> WtileStatus {
    guard(|| {
        let plan = needed(PLAN, plan)?;
        plan.run = Run::Imaging(plan.idle().imager(&Workload::default())?);
        Ok(())
    })
}

/// Adds rows to the image. A call that is refused for its input adds nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wtile_image_add(
    plan: Option<&mut WtilePlan>,
    rows: Option<&WtileRows>,
) -> WtileStatus {
    guard(|| {
        let plan = needed(PLAN, plan)?;
        // SAFETY: the crate's rule.
        let (coordinates, visibilities) = unsafe { samples(rows, plan.shapes.correlations)? };
        match &mut plan.run {
            Run::Imaging(imager) => imager.add(&coordinates, &visibilities),
            _ => Err(not_begun("wtile_image_begin")),
        }
    })
}

/// Writes the image, and ends the run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wtile_image_finish(
    plan: Option<&mut WtilePlan>,
    image: *mut f32,
    counts: *mut WtileSampleCounts,
) -> WtileStatus {
    // SAFETY: the crate's rule.
    guard(|| unsafe {
        let plan = needed(PLAN, plan)?;
        let image = view_mut("the image", image, plan.shapes.image)?;
        match std::mem::take(&mut plan.run) {
            Run::Imaging(imager) => store_counts(&imager.finish(image)?.samples, counts),
            other => {
                plan.run = other;
                return Err(not_begun("wtile_image_begin"));
            }
        }
        Ok(())
    })
}

/// Transforms `model`, so that rows can be predicted from it chunk after chunk.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wtile_predict_begin(
    plan: Option<&mut WtilePlan>,
    model: *const f32,
) -> WtileStatus {
    guard(|| {
        let plan = needed(PLAN, plan)?;
        // SAFETY: the crate's rule.
        let model = unsafe { view("the model", model, plan.shapes.image)? };
        plan.run = Run::Predicting(plan.idle().predictor(&Workload::default(), model)?);
        Ok(())
    })
}

/// Predicts rows into `data`, which is `[row, channel, correlation]`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wtile_predict_rows(
    plan: Option<&mut WtilePlan>,
    rows: Option<&WtileRows>,
    data: *mut WtileComplex,
) -> WtileStatus {
    // SAFETY: the crate's rule.
    guard(|| unsafe {
        let (plan, rows) = (
            needed(PLAN, plan)?,
            needed("the pointer to the rows", rows)?,
        );
        let data = view_mut(
            "the output",
            data.cast(),
            rows.shape(plan.shapes.correlations),
        )?;
        match &mut plan.run {
            Run::Predicting(predictor) => predictor.predict(&rows.coordinates()?, data),
            _ => Err(not_begun("wtile_predict_begin")),
        }
    })
}

/// Ends the run, and gives its counts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wtile_predict_finish(
    plan: Option<&mut WtilePlan>,
    counts: *mut WtileSampleCounts,
) -> WtileStatus {
    guard(|| {
        let plan = needed(PLAN, plan)?;
        match std::mem::take(&mut plan.run) {
            // SAFETY: the crate's rule.
            Run::Predicting(predictor) => unsafe {
                store_counts(&predictor.finish()?.samples, counts)
            },
            other => {
                plan.run = other;
                return Err(not_begun("wtile_predict_begin"));
            }
        }
        Ok(())
    })
}
