//! A grey PNG of an image, for a first look.

use std::path::Path;

use anyhow::Result;
use ndarray::{ArrayView2, s};

/// Larger images are binned down to at most this many pixels across.
const MAX_ACROSS: usize = 2048;

/// North is up. The stretch is linear in the noise and logarithmic up to the peak.
pub fn write_preview(path: &Path, image: ArrayView2<f32>) -> Result<()> {
    let bin = image.nrows().max(image.ncols()).div_ceil(MAX_ACROSS);
    let (height, width) = (image.nrows().div_ceil(bin), image.ncols().div_ceil(bin));
    // A bin shows its brightest pixel, so that point sources stay visible.
    let brightest = |(y, x): (usize, usize)| {
        let (y, x) = (y * bin, x * bin);
        let pixels = image.slice(s![
            y..image.nrows().min(y + bin),
            x..image.ncols().min(x + bin)
        ]);
        pixels.fold(f32::NAN, |most, &value| most.max(value))
    };
    let values: Vec<_> = (0..height)
        .rev()
        .flat_map(|y| (0..width).map(move |x| (y, x)))
        .map(brightest)
        .collect();

    let mut sorted: Vec<_> = values
        .iter()
        .copied()
        .filter(|value| value.is_finite())
        .collect();
    sorted.sort_unstable_by(f32::total_cmp);
    let quantile = |share: f32| {
        sorted
            .get((share * (sorted.len() as f32 - 1.0)) as usize)
            .copied()
            .unwrap_or(0.0)
    };
    // For Gaussian noise, these quantiles are one standard deviation either side of the mean.
    let noise = (quantile(0.84) - quantile(0.16)) / 2.0;
    let (black, softening) = (
        quantile(0.16),
        (5.0 * noise).max(1e-4 * quantile(1.0).abs()),
    );
    let stretch = |value: f32| ((value - black) / softening).asinh();
    let white = stretch(quantile(1.0));
    let greys: Vec<_> = values
        .iter()
        .map(|&value| (255.0 * stretch(value) / white).round() as u8)
        .collect();

    let mut bytes = Vec::new();
    let mut writer = png::Encoder::new(&mut bytes, width as u32, height as u32).write_header()?;
    writer.write_image_data(&greys)?;
    writer.finish()?;
    Ok(wtile_io::write_file(path, &bytes)?)
}
