//! FITS files: sky images and A-term screens.

mod array;
mod axes;
mod cube;
mod grid;
mod header;
mod image;
mod image_file;
mod keywords;
mod pixel_unit;
mod projection;
mod screen;
mod sky_map;
mod spectral;

pub use grid::{LinearAxis, SkyGrid};
pub use image::{Beam, ImageHeader, Provenance, spectral_system, write_image};
pub use image_file::ImageFile;
pub use pixel_unit::FluxUnit;
pub use screen::{Screen, ScreenFile, ScreenKind};
pub use sky_map::SkyMap;
