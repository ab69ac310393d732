//! In-place cuFFT transforms, whose plans are kept and share one work area.

use std::collections::HashMap;
use std::ffi::c_int;
use std::sync::Arc;

use cudarc::driver::CudaStream;
use wtile_core::{Complex32, Error, Result};

use crate::Device;
use crate::device::InStage;
use crate::fft_split::{Shape, split};
use crate::libraries::{Cufft, cufft};
use crate::memory::{DeviceBuffer, DevicePointer};

/// The sign in a transform's exponent.
#[derive(Clone, Copy)]
pub(crate) enum Sign {
    Forward = -1,
    Inverse = 1,
}

/// `CUFFT_C2C`.
const COMPLEX_TO_COMPLEX: c_int = 0x29;

struct Plan(c_int, &'static Cufft);

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: the handle came from `cufftCreate`, and is destroyed once.
        let _ = unsafe { (self.1.cufftDestroy)(self.0) };
    }
}

/// Plans a small transform, which only a faulty cuFFT refuses.
pub(crate) fn try_out(device: &Device) -> Result<()> {
    let ffts = Ffts::new(device, &device.context.default_stream(), 1 << 20)?;
    let planned = ffts.plan(Shape::Line(256), 1).map(drop);
    planned.map_err(|fault| Error::Device {
        stage: "planning an FFT",
        message: format!("cuFFT gave {fault}"),
    })
}

pub(crate) struct Ffts {
    device: Device,
    stream: Arc<CudaStream>,
    /// `None` for a plan that failed, so that it is not tried again.
    plans: HashMap<(Shape, usize), Option<Plan>>,
    work_area: DeviceBuffer<u8>,
    work_bytes: usize,
}

impl Ffts {
    pub fn new(device: &Device, stream: &Arc<CudaStream>, work_bytes: usize) -> Result<Self> {
        Ok(Self {
            device: device.clone(),
            stream: stream.clone(),
            plans: HashMap::new(),
            work_area: DeviceBuffer::new(device, work_bytes)?,
            work_bytes,
        })
    }

    /// Enqueues `count` transforms of `shape`.
    ///
    /// # Safety
    /// `data` must cover them.
    pub unsafe fn transform(
        &mut self,
        data: DevicePointer<Complex32>,
        shape: Shape,
        count: usize,
        sign: Sign,
    ) -> Result<()> {
        self.device.bind()?;
        let mut can_plan = |shape, batch| {
            if !self.plans.contains_key(&(shape, batch)) {
                let plan = self.plan(shape, batch).ok();
                self.plans.insert((shape, batch), plan);
            }
            self.plans[&(shape, batch)].is_some()
        };
        for step in split(shape, count, &mut can_plan)? {
            let plan = self.plans[&(step.shape, step.batch)]
                .as_ref()
                .expect("`split` chose it");
            let values = data.add(step.offset).0 as *mut _;
            // SAFETY: the steps stay within the transforms, which the caller vouches for.
            unsafe { (plan.1.cufftExecC2C)(plan.0, values, values, sign as c_int) }
                .result()
                .in_stage("an FFT")?;
        }
        Ok(())
    }

    /// A plan, unless cuFFT fails to make it or it needs more than the work area.
    fn plan(&self, shape: Shape, batch: usize) -> Result<Plan, String> {
        let (sizes, stride) = match shape {
            Shape::Line(length) => (vec![length], 1),
            Shape::Plane(size) => (size.to_vec(), 1),
            Shape::Column([rows, columns]) => (vec![rows], columns as i64),
        };
        let mut sizes: Vec<i64> = sizes.into_iter().map(|size| size as i64).collect();
        let (rank, sizes, distance) = (
            sizes.len() as i32,
            sizes.as_mut_ptr(),
            shape.distance() as i64,
        );
        let (cufft, mut handle, mut needed) = (&cufft()?.functions, 0, 0);
        // SAFETY: `sizes` has `rank` entries, and the stream and the work area outlive the plan.
        unsafe {
            (cufft.cufftCreate)(&mut handle).result()?;
            let plan = Plan(handle, cufft);
            (cufft.cufftSetAutoAllocation)(handle, 0).result()?;
            (cufft.cufftMakePlanMany64)(
                handle,
                rank,
                sizes,
                sizes,
                stride,
                distance,
                sizes,
                stride,
                distance,
                COMPLEX_TO_COMPLEX,
                batch as i64,
                &mut needed,
            )
            .result()?;
            if needed > self.work_bytes {
                return Err(format!("a work area of {needed} bytes"));
            }
            (cufft.cufftSetWorkArea)(handle, self.work_area.pointer().0 as *mut _).result()?;
            (cufft.cufftSetStream)(handle, self.stream.cu_stream().cast()).result()?;
            Ok(plan)
        }
    }
}

impl Drop for Ffts {
    fn drop(&mut self) {
        // The plans are destroyed next, in this context.
        let _ = self.device.bind();
    }
}

#[cfg(test)]
mod tests {
    use cudarc::cufft::{result, sys};

    use super::*;

    fn impulse_response(
        device: &Device,
        ffts: &mut Ffts,
        data: &DeviceBuffer<Complex32>,
        size: [usize; 2],
        count: usize,
    ) {
        let (pixels, last) = (size[0] * size[1], (count - 1) * size[0] * size[1]);
        data.zero(&ffts.stream, count * pixels).unwrap();
        device.context.synchronize().unwrap();
        let impulse = data.span(last + 3 * size[1] + 5, 1);
        // SAFETY: `span` checks both ranges.
        unsafe {
            cudarc::driver::result::memcpy_htod_sync(impulse.0, &[Complex32::ONE]).unwrap();
            device.context.synchronize().unwrap();
            ffts.transform(
                data.span(0, count * pixels),
                Shape::Plane(size),
                count,
                Sign::Forward,
            )
            .unwrap();
        }
        for row in [0, size[0] / 3, size[0] - 1] {
            for (column, value) in data
                .read(last + row * size[1], size[1])
                .unwrap()
                .into_iter()
                .enumerate()
            {
                let turns =
                    (3 * row) as f64 / size[0] as f64 + (5 * column) as f64 / size[1] as f64;
                let expected = Complex32::cis((-std::f64::consts::TAU * turns.fract()) as f32);
                assert!((value - expected).norm() < 1e-5, "{row}, {column}: {value}");
            }
        }
    }

    #[test]
    #[ignore = "needs a GPU of 32 GB to itself"]
    fn large_unsplit_plans_fail_on_a_full_card_where_split_ones_run() {
        let device = Device::open(0).unwrap();
        let data = DeviceBuffer::<Complex32>::new(&device, 4096 * 864 * 864).unwrap();
        let _ballast =
            DeviceBuffer::<u8>::new(&device, device.free_memory().unwrap() as usize - (1 << 30))
                .unwrap();
        let mut ffts =
            Ffts::new(&device, &device.context.new_stream().unwrap(), 128 << 20).unwrap();
        for (size, count) in [(864, 4096), (27600, 1)] {
            let (sizes, none) = (&mut [size; 2], std::ptr::null_mut());
            // SAFETY: `sizes` has two entries, and null asks for the plain layout.
            let unsplit = unsafe {
                result::plan_many(
                    2,
                    sizes.as_mut_ptr(),
                    none,
                    1,
                    0,
                    none,
                    1,
                    0,
                    sys::cufftType::CUFFT_C2C,
                    count,
                )
            };
            assert_eq!(
                unsplit.unwrap_err().0,
                sys::cufftResult::CUFFT_INTERNAL_ERROR
            );
            impulse_response(
                &device,
                &mut ffts,
                &data,
                [size as usize; 2],
                count as usize,
            );
        }
    }
}
