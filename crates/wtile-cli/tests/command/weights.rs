//! The scale of the data weights never matters.

use crate::support::{Folder, assert_same_image};
use crate::synthetic::{GRID_OPTIONS, Synthetic};

/// Writes a set whose weights are small whole numbers times `unit`.
fn write(folder: &Folder, name: &str, unit: f32) {
    let set = Synthetic::plain();
    set.write(&folder.path(name));
    for row in 0..set.rows.len() as u64 {
        folder.put(
            name,
            ("WEIGHT_SPECTRUM", row),
            &[6, 4],
            (1 + row % 7) as f32 * unit,
        );
    }
}

#[test]
fn weights_of_any_scale_give_one_image_and_their_own_sum() {
    let (folder, units) = (
        Folder::new(),
        [1.0, f32::from_bits(1), 2f32.powi(-125), 2f32.powi(123)],
    );
    for (index, unit) in units.into_iter().enumerate() {
        write(&folder, &format!("{index}.ms"), unit);
    }
    for weight in [
        "natural",
        "uniform",
        "briggs -1",
        "natural --taper-gaussian 0.005rad",
    ] {
        let image = |index: usize| {
            folder.run(&format!(
                "image {GRID_OPTIONS} --name x --make-psf --weight {weight} {index}.ms"
            ));
            let sum = folder.header("x-dirty.fits").number("WSCIMGWG").unwrap();
            let unit = if weight == "uniform" {
                1.0
            } else {
                units[index]
            };
            (
                folder.image("x-dirty.fits"),
                folder.image("x-psf.fits"),
                sum / f64::from(unit),
            )
        };
        let expected = image(0);
        for (dirty, psf, sum) in (1..units.len()).map(image) {
            assert_same_image(&dirty, &expected.0);
            assert_same_image(&psf, &expected.1);
            assert!((sum / expected.2 - 1.0).abs() < 1e-6, "{weight}");
        }
    }
}

#[test]
fn a_stokes_weight_beyond_single_precision_is_refused() {
    let folder = Folder::new();
    write(&folder, "a.ms", 2f32.powi(125));
    folder.refuses(
        &format!("image {GRID_OPTIONS} a.ms"),
        &["scale the weights down"],
    );
}
