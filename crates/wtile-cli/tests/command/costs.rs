//! The reading grows no faster than the job, by the summary's counts.

use serde_json::Value;

use crate::support::{Folder, assert_same_column, assert_same_image};
use crate::synthetic::{GRID_OPTIONS, LINEAR, Synthetic, window, write_point};

const SIMULATE: &str = "simulate a.ms --ra 1rad --dec -0.5rad --noise 1 --frequency 150MHz \
                        --channels 256 --channel-width 25kHz";
/// It holds only some of the channels of a set of 30 steps.
pub const SMALL_MEMORY: &str = "--backend cpu --host-memory 100M";

/// a.ms, with 256 channels from 150 MHz around the centre of `GRID`.
pub fn simulated(steps: usize) -> Folder {
    let folder = Folder::new();
    folder.run(&format!("{SIMULATE} --steps {steps}"));
    folder
}

/// A model of so many planes, which divide the channels of `simulated` evenly.
fn write_planes(folder: &Folder, name: &str, planes: usize, flux: impl Fn(usize) -> f64) {
    let width = 6.4 / planes as f64;
    for plane in 0..planes {
        let band = [149.9875 + width * (plane as f64 + 0.5), width];
        write_point(
            folder,
            &format!("{name}-{plane:04}-model.fits"),
            band,
            flux(plane),
        );
    }
}

fn image(folder: &Folder, options: &str) -> Value {
    folder.summary(&format!("image --size 32 32 --scale 8asec {options} a.ms"))
}

/// What `summary` read, as a multiple of what `base` did.
fn ratio(summary: &Value, base: &Value) -> f64 {
    let [bytes, base] = [summary, base].map(|its| its["bytes_read"].as_f64().unwrap());
    println!("{bytes} bytes against {base}");
    bytes / base
}

#[test]
fn w4_many_output_channels_read_the_set_once() {
    let folder = simulated(2);
    let one = image(&folder, "");
    // DATA, WEIGHT_SPECTRUM and FLAG have 12⅛ bytes for each correlation.
    let held = one["samples"]["selected"].as_f64().unwrap() * 4.0 * 12.125;
    assert!(
        (held..1.05 * held).contains(&one["bytes_read"].as_f64().unwrap()),
        "{one}"
    );
    for options in ["", "--mf-weighting --make-psf"] {
        let many = image(&folder, &format!("--channels-out 32 {options}"));
        assert_eq!((&one["reads"], &many["reads"]), (&1.into(), &1.into()));
        assert!(ratio(&many, &one) <= 1.01);
    }
    assert!(ratio(&image(&folder, "--channel-range 64 96"), &one) <= 0.25);
}

#[test]
fn w4_many_model_planes_read_the_set_once() {
    let folder = simulated(2);
    let [one, many] = [1, 32].map(|planes| {
        write_planes(&folder, &format!("x{planes}"), planes, |_| 1.0);
        folder.summary(&format!(
            "predict --name x{planes} --model-column M{planes} a.ms"
        ))
    });
    assert!(ratio(&many, &one) <= 1.01);
    assert_same_column(&folder.column("a.ms", "M32"), &folder.column("a.ms", "M1"));
}

#[test]
fn w4_the_reading_is_linear_in_the_windows() {
    let [few, many] = [8, 32].map(|count| {
        let (folder, first) = (Folder::new(), |index: u8| 150.0 + f64::from(index));
        let channels = |index| [0.0, 0.25, 0.5, 0.75].map(|step| first(index) + step);
        let windows = Vec::from_iter((0..count).map(|index| window(&channels(index), &LINEAR)));
        Synthetic::new(&windows).write(&folder.path("a.ms"));
        for index in 0..count {
            let file = format!("x-{index:04}-model.fits");
            write_point(&folder, &file, [first(index) + 0.375, 1.0], 1.0);
        }
        let image = folder.summary(&format!("image {GRID_OPTIONS} --channels-out {count} a.ms"));
        assert_eq!(image["reads"], 1);
        [image, folder.summary("predict --name x a.ms")]
    });
    assert!(
        many.iter()
            .zip(&few)
            .all(|(many, few)| ratio(many, few) <= 4.2)
    );
}

#[test]
fn w4_a_memory_for_some_output_channels_gives_the_same_images() {
    let folder = simulated(30);
    for (options, reads) in [("", 1), ("--mf-weighting", 2)] {
        let options = format!("--channels-out 8 {options}");
        let plenty = image(&folder, &format!("{options} --name plenty"));
        let small = image(&folder, &format!("{options} --name small {SMALL_MEMORY}"));
        assert_eq!(
            (&plenty["reads"], &small["reads"]),
            (&1.into(), &reads.into())
        );
        assert_eq!(small["samples"], plenty["samples"]);
        assert!((1.001..1.25 * f64::from(reads)).contains(&ratio(&small, &plenty)));
        for part in (0..8)
            .map(|index| format!("{index:04}"))
            .chain(["MFS".into()])
        {
            let file = |name| folder.image(&format!("{name}-{part}-dirty.fits"));
            assert_same_image(&file("small"), &file("plenty"));
        }
    }
}

#[test]
fn w4_a_memory_for_some_model_planes_gives_the_same_column() {
    let folder = simulated(30);
    write_planes(&folder, "x", 16, |plane| plane as f64);
    let plenty = folder.summary("predict --name x a.ms");
    let small = folder.summary(&format!(
        "predict --name x --model-column DATA {SMALL_MEMORY} a.ms"
    ));
    // The rows are read for each group of planes, and no cell is read to be written back.
    assert!((1.001..3.0).contains(&ratio(&small, &plenty)));
    assert_same_column(
        &folder.column("a.ms", "DATA"),
        &folder.column("a.ms", "MODEL_DATA"),
    );
}
