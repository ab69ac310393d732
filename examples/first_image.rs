//! Images a source of 2 Jy from its visibilities, on the GPU if there is one.

use wtile::ndarray::{Array2, Array3, array};
use wtile::{Complex32, Coordinates, ImageGeometry, LIGHT_SPEED, Settings, Visibilities};

fn main() -> wtile::Result<()> {
    let geometry = ImageGeometry::new(256, 256, 2e-5); // pixels, and radians for each
    let frequencies = array![1.40e9, 1.41e9, 1.42e9]; // Hz
    let spiral = |row: f64| [3.0 * row * row.cos(), 3.0 * row * row.sin(), 0.0]; // metres
    let uvw = Array2::from_shape_fn((1000, 3), |(row, axis)| spiral(row as f64)[axis]);

    let (l, m) = (geometry.l(100), geometry.m(150));
    let data = Array3::from_shape_fn((1000, 3, 1), |(row, channel, _correlation)| {
        let turns = (uvw[[row, 0]] * l + uvw[[row, 1]] * m) * frequencies[channel] / LIGHT_SPEED;
        Complex32::from_polar(2.0, std::f32::consts::TAU * turns.fract() as f32)
    });

    let coordinates = Coordinates::new(uvw.view(), frequencies.view());
    let visibilities = Visibilities::new(data.view());
    let (dirty, _) = wtile::image(geometry, &Settings::default(), &coordinates, &visibilities)?;
    println!("{:.3} Jy at x = 100, y = 150", dirty[[0, 150, 100]]);
    Ok(())
}
