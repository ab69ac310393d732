//! FITS files: sky images and A-term screens.

mod cube;
mod grid;
mod header;
mod image;
mod image_file;
mod screen;

pub use grid::{LinearAxis, SkyGrid};
pub use image::{Beam, ImageHeader, Provenance, write_image};
pub use image_file::ImageFile;
pub use screen::{Screen, ScreenFile, ScreenKind};
