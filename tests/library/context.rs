//! The caller's current CUDA context is left as it was.

use std::ptr::null_mut;

use wtile::{Backend, DeviceImage, Visibilities, Workload};

use crate::case::{Case, field};

type Context = *mut std::ffi::c_void;

/// The driver, as a caller's own code would use it.
struct Driver(libloading::Library);

impl Driver {
    fn load() -> Self {
        wtile::devices().unwrap();
        // SAFETY: the driver's initialisers have no preconditions.
        Self(unsafe { libloading::Library::new("libcuda.so.1") }.unwrap())
    }

    fn current(&self) -> Context {
        type Get = unsafe extern "C" fn(*mut Context) -> i32;
        let mut context = null_mut();
        // SAFETY: this is its signature.
        let status = unsafe { self.0.get::<Get>("cuCtxGetCurrent").unwrap()(&mut context) };
        assert_eq!(status, 0);
        context
    }

    /// Runs `work` in a new context on the first GPU.
    fn in_own_context(&self, work: impl FnOnce()) {
        type Create = unsafe extern "C" fn(*mut Context, u32, i32) -> i32;
        type Destroy = unsafe extern "C" fn(Context) -> i32;
        let mut context = null_mut();
        // SAFETY: these are their signatures, and the context is destroyed once.
        unsafe {
            assert_eq!(
                self.0.get::<Create>("cuCtxCreate_v2").unwrap()(&mut context, 0, 0),
                0
            );
            work();
            assert_eq!(
                self.0.get::<Destroy>("cuCtxDestroy_v2").unwrap()(context),
                0
            );
        }
    }
}

fn use_everything(driver: &Driver) {
    let before = driver.current();
    let check = |step: &str| assert_eq!(driver.current(), before, "after {step}");
    let case = Case::random(Backend::Auto, field(64, 5.0), 100, 4, 0.5);
    let (mut plan, data) = (case.plan(), case.random_data());
    check("planning");
    let visibilities = Visibilities::new(data.view());
    case.image_with(&mut plan, &visibilities);
    check("imaging");
    let model = case.random_model();
    plan.predictor(&Workload::default(), model.view())
        .unwrap()
        .finish()
        .unwrap();
    check("predicting");
    let mut resident = plan.into_resident(&Workload::default()).unwrap();
    assert_eq!(resident.backend(), Backend::Cuda);
    resident.add(&case.coordinates(), &visibilities).unwrap();
    let mut image = DeviceImage::new(0, resident.image_shape(), model.as_slice().unwrap()).unwrap();
    resident.image(&mut image).unwrap();
    image.to_vec().unwrap();
    check("a device image");
    drop(resident);
    check("dropping the plan");
    drop(image);
    check("dropping the image");
}

#[test]
#[ignore = "needs a GPU"]
fn the_current_context_is_kept() {
    let driver = Driver::load();
    let with_none_and_with_its_own = || {
        use_everything(&driver);
        driver.in_own_context(|| use_everything(&driver));
    };
    with_none_and_with_its_own();
    // A thread of the pool does the work itself.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build();
    pool.unwrap().install(with_none_and_with_its_own);
}
