//! Tests of the library through its public API, on every backend.
//!
//! The variants named `cuda` and `hybrid` need a GPU, and are ignored.

/// Makes a test on each backend of every listed function, which takes the backend.
macro_rules! on_every_backend {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn cpu() {
                super::$test(wtile::Backend::Cpu);
            }

            #[test]
            #[ignore = "needs a GPU"]
            #[cfg(feature = "cuda")]
            fn cuda() {
                super::$test(wtile::Backend::Cuda);
            }

            #[test]
            #[ignore = "needs a GPU"]
            #[cfg(feature = "hybrid")]
            fn hybrid() {
                super::$test(wtile::Backend::Hybrid);
            }
        }
    )*};
}

mod accuracy;
mod arrays;
mod aterms;
mod autocorrelations;
mod beam;
mod case;
mod compression;
#[cfg(feature = "cuda")]
mod context;
mod direct;
mod gains;
mod lifecycle;
mod memory;
mod numerical;
mod polarization;
mod resident;
mod rough;
mod scales;
mod screens;
