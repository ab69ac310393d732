//! Times stages on the device with events, without waiting for them.

use std::collections::VecDeque;
use std::time::Duration;

use cudarc::driver::sys::{self, CUevent, CUevent_flags, CUresult};
use cudarc::driver::{CudaEvent, CudaStream};
use wtile_core::Result;
use wtile_core::report::{Stage, Timings};

use crate::device::InStage;

const STAGE: &str = "timing a stage";
/// Older intervals are long finished, so collecting them does not stall.
const MAX_OPEN_INTERVALS: usize = 1024;

#[derive(Default)]
pub(crate) struct Timer {
    open: VecDeque<(Stage, [CudaEvent; 2])>,
    spare: Vec<CudaEvent>,
    total: Timings,
}

impl Timer {
    /// Marks the start of an interval on the stream.
    pub fn start(&mut self, stream: &CudaStream) -> Result<CudaEvent> {
        let event = match self.spare.pop() {
            Some(event) => event,
            None => stream
                .context()
                .new_event(Some(CUevent_flags::CU_EVENT_DEFAULT))
                .in_stage(STAGE)?,
        };
        event.record(stream).in_stage(STAGE)?;
        Ok(event)
    }

    /// Counts the work enqueued since `start` towards a stage.
    pub fn stop(&mut self, stream: &CudaStream, stage: Stage, start: CudaEvent) -> Result<()> {
        let end = self.start(stream)?;
        self.open.push_back((stage, [start, end]));
        self.collect(MAX_OPEN_INTERVALS)
    }

    /// Waits for every interval, and gives the times since the last call.
    pub fn take(&mut self) -> Result<Timings> {
        self.collect(0)?;
        Ok(std::mem::take(&mut self.total))
    }

    fn collect(&mut self, keep: usize) -> Result<()> {
        type Elapsed = unsafe extern "C" fn(*mut f32, CUevent, CUevent) -> CUresult;
        for (stage, [start, end]) in self.open.drain(..self.open.len().saturating_sub(keep)) {
            end.synchronize().in_stage(STAGE)?;
            let mut milliseconds = 0.0;
            // cudarc calls a newer symbol, which drivers before 12.8 lack.
            // SAFETY: this is the function's signature in every driver, and both events have completed.
            unsafe {
                let elapsed = sys::culib()
                    .get::<Elapsed>(b"cuEventElapsedTime\0")
                    .in_stage(STAGE)?;
                elapsed(&mut milliseconds, start.cu_event(), end.cu_event())
                    .result()
                    .in_stage(STAGE)?;
            }
            self.total
                .add(stage, Duration::from_secs_f32(milliseconds.max(0.0) / 1e3));
            self.spare.extend([start, end]);
        }
        Ok(())
    }
}
