//! FITS files: sky images and A-term screens.

mod cube;
mod image;
mod screen;

pub use cube::{LinearAxis, SkyGrid};
pub use image::{Beam, ImageFile, ImageHeader, write_image};
pub use screen::{Screen, ScreenFile, ScreenKind};
