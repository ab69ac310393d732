//! The native module of wtile's Python package. It takes arrays of exactly the right type; the
//! Python side converts the rest, and holds the documentation.

mod aterm;
mod beam;
mod dlpack;
mod error;
mod plan;
mod rows;
mod task;
mod weighting;

#[pyo3::pymodule]
mod _wtile {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::aterm::Term;
    #[pymodule_export]
    use crate::beam::AverageBeam;
    #[pymodule_export]
    use crate::dlpack::DeviceImage;
    use crate::error::Raise;
    #[pymodule_export]
    use crate::plan::{Plan, Resident};
    #[pymodule_export]
    use crate::weighting::ImagingWeights;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// A GPU's name, compute capability and bytes.
    type Device = (String, (u32, u32), u64);

    #[pyfunction]
    fn devices(py: Python) -> PyResult<Vec<Device>> {
        let all = py.detach(wtile::devices).raise()?.into_iter();
        Ok(all
            .map(|gpu| (gpu.name, gpu.capability, gpu.memory))
            .collect())
    }
}
