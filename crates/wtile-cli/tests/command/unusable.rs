//! Predictions in which some samples, or all, cannot be computed.

use ndarray::Array6;
use num_complex::Complex32;
use wtile_io::fits::{LinearAxis, Screen, ScreenKind, SkyGrid};

use crate::costs::{SMALL_MEMORY, simulated};
use crate::support::{Folder, assert_same_column};
use crate::synthetic::{GRID, Synthetic, stokes_i, write_point};

const THROUGH_GAINS: &str = "--aterm-config terms.cfg";

/// Gains of one at two frequencies, with NaN where `is_blank` says so of a plane and an antenna.
fn write_gains(
    folder: &Folder,
    megahertz: [f64; 2],
    antennas: usize,
    is_blank: fn(usize, usize) -> bool,
) {
    let gain = |(_, plane, antenna, part, _, _)| match is_blank(plane, antenna) {
        true => f32::NAN,
        false => [1.0, 0.0, 1.0, 0.0][part],
    };
    let screen = Screen {
        kind: ScreenKind::Diagonal,
        grid: SkyGrid {
            width: 8,
            height: 8,
            pixel: [1e-2; 2],
            ..GRID
        },
        frequencies: LinearAxis {
            first: megahertz[0] * 1e6,
            step: (megahertz[1] - megahertz[0]) * 1e6,
            len: 2,
        },
        times: LinearAxis::single(0.0, 1.0),
        values: Array6::from_shape_fn((1, 2, antennas, 4, 8, 8), gain),
    };
    screen.write(&folder.path("gains.fits")).unwrap();
    let terms = "aterms = [ diagonal ]\ndiagonal.images = [ gains.fits ]";
    std::fs::write(folder.path("terms.cfg"), terms).unwrap();
}

/// The model `one` of one plane, and `two` of two.
fn write_models(folder: &Folder, megahertz: [f64; 2], flux: f64) {
    let width = megahertz[1] - megahertz[0];
    write_point(folder, "one-model.fits", [megahertz[0], width], flux);
    for (plane, centre) in megahertz.into_iter().enumerate() {
        write_point(
            folder,
            &format!("two-000{plane}-model.fits"),
            [centre, width],
            flux,
        );
    }
}

/// Neither DATA nor a new MODEL_DATA is written.
fn assert_nothing_is_written(folder: &Folder, options: &str, reason: &str) {
    folder.copy("a.ms", "before.ms");
    for (model, column) in [("one", "DATA"), ("two", "DATA"), ("two", "MODEL_DATA")] {
        folder.refuses(
            &format!("predict --name {model} --model-column {column} {options} a.ms"),
            &["no sample", column, reason],
        );
        folder.assert_same_files("a.ms", "before.ms");
    }
}

const HALVES: [f64; 2] = [151.0, 154.0];

#[test]
fn w2_with_only_autocorrelations_the_old_column_stays() {
    let (folder, mut set) = (Folder::new(), Synthetic::plain());
    set.rows.iter_mut().for_each(|row| row.antennas = [1, 1]);
    set.write(&folder.path("a.ms"));
    write_models(&folder, HALVES, 1.0);
    assert_nothing_is_written(&folder, "", "360 in autocorrelations");
}

#[test]
fn w2_with_a_blank_screen_the_old_column_stays() {
    let folder = Folder::new();
    Synthetic::plain().write(&folder.path("a.ms"));
    write_models(&folder, HALVES, 1.0);
    write_gains(&folder, HALVES, 5, |_, _| true);
    assert_nothing_is_written(&folder, THROUGH_GAINS, "360 with an A-term");
}

#[test]
fn w2_an_empty_model_writes_zeros() {
    for model in ["one", "two"] {
        let folder = Folder::new();
        Synthetic::plain().write(&folder.path("a.ms"));
        write_models(&folder, HALVES, 0.0);
        folder.run(&format!("predict --name {model} --model-column DATA a.ms"));
        assert_eq!(folder.column("a.ms", "DATA"), [Complex32::ZERO; 1440]);
    }
}

#[test]
fn w2_unusable_samples_are_zero_and_the_rest_are_right() {
    let is_blank = |plane, antenna| plane == 0 || antenna == 2;
    for model in ["one", "two"] {
        let (folder, set) = (Folder::new(), Synthetic::plain());
        set.write(&folder.path("a.ms"));
        write_models(&folder, HALVES, 2.0);
        write_gains(&folder, HALVES, 5, is_blank);
        let options = format!("--name {model} --model-column DATA {THROUGH_GAINS}");
        let summary = folder.summary(&format!("predict {options} a.ms"));
        assert_eq!(summary["samples"]["used"], 6 * 6 * 3);
        let expected = set.predicted(&GRID, |row, hz| {
            let is_lost = |&antenna| is_blank(usize::from(hz > 152.5e6), antenna as usize);
            stokes_i(if row.antennas.iter().any(is_lost) {
                0.0
            } else {
                2.0
            })
        });
        assert_same_column(&folder.column("a.ms", "DATA"), &expected);
    }
}

#[test]
fn w2_a_streamed_prediction_withholds_its_zeros_until_a_sample_is_usable() {
    let (folder, halves) = (simulated(10), [151.5875, 154.7875]);
    write_models(&folder, halves, 2.0);
    write_gains(&folder, halves, 27, |_, _| true);
    let options = format!("{THROUGH_GAINS} {SMALL_MEMORY}");
    assert_nothing_is_written(&folder, &options, "with an A-term");

    write_gains(&folder, halves, 27, |plane, _| plane == 0);
    folder.run(&format!(
        "predict --name two --model-column DATA {options} a.ms"
    ));
    folder.run("predict --name two --channel-range 128 256 a.ms");
    assert_same_column(
        &folder.column("a.ms", "DATA"),
        &folder.column("a.ms", "MODEL_DATA"),
    );
}
