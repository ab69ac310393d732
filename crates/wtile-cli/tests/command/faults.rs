//! Data and files that have broken other imagers.

use num_complex::Complex32;
use serde_json::json;
use wtile_io::Direction;
use wtile_io::measurement_set::{MeasurementSet, Row};

use crate::image::natural;
use crate::support::{Folder, assert_same_column, assert_same_image, names_in, refused, succeeds};
use crate::synthetic::{
    CENTRE, CIRCULAR, GRID, GRID_OPTIONS, LINEAR, Synthetic, point, window, write_model,
};

#[test]
fn f1_no_usable_data_is_an_error_that_lists_the_fields() {
    let (folder, mut set) = (Folder::new(), Synthetic::plain());
    set.fields.push(CENTRE);
    set.rows.iter_mut().for_each(|row| row.field = 1);
    set.flagged = |_, _| true;
    set.write(&folder.path("a.ms"));
    folder.refuses(
        &natural("--field 0 a.ms"),
        &["no rows", "--field 1 (\"target\", 60 rows)"],
    );
    folder.refuses(
        &natural("--field 1 --channels-out 2 --make-psf a.ms"),
        &["360 flagged", "--field 1"],
    );
    folder.refuses(
        &format!("image {GRID_OPTIONS} --weight briggs 0 --field 1 a.ms"),
        &["360 flagged"],
    );
    Synthetic::plain().write(&folder.path("b.ms"));
    folder.refuses(&natural("--minuv-l 1e6 b.ms"), &["360 cut"]);
    assert_eq!(folder.fits_files(), [""; 0]);
}

#[test]
fn f2_a_flagged_output_channel_has_weight_zero() {
    let (folder, mut set) = (Folder::new(), Synthetic::plain());
    set.flagged = |_, hz| hz == 150e6;
    set.write(&folder.path("a.ms"));
    folder.run(&natural("--channels-out 6 --make-psf a.ms"));
    assert_eq!(
        folder.header("x-0000-dirty.fits").number("WSCIMGWG"),
        Some(0.0)
    );
    assert!(
        folder
            .image("x-0000-dirty.fits")
            .iter()
            .all(|&value| value == 0.0)
    );
    assert_same_image(
        &folder.image("x-MFS-dirty.fits"),
        &set.dirty(&GRID, 0, |_, _| true),
    );
    assert!((folder.image("x-MFS-psf.fits")[[12, 16]] - 1.0).abs() < 1e-6);
}

#[test]
fn f3_the_order_of_rows_windows_and_sets_does_not_matter() {
    let folder = Folder::new();
    let mut set = Synthetic::new(&[
        window(&[160.0, 161.0], &LINEAR),
        window(&[150.0, 151.0, 152.0], &LINEAR),
    ]);
    set.rows.sort_by_key(|row| row.window);
    set.write(&folder.path("sorted.ms"));
    let count = set.rows.len();
    set.rows = (0..count)
        .map(|index| set.rows[index * 67 % count])
        .collect();
    set.write(&folder.path("shuffled.ms"));
    for (name, rows) in ["a.ms", "b.ms", "c.ms"]
        .into_iter()
        .zip(set.rows.chunks(50))
    {
        Synthetic {
            rows: rows.to_vec(),
            ..set.clone()
        }
        .write(&folder.path(name));
    }
    let image = |sets: &str| {
        folder.run(&format!(
            "image {GRID_OPTIONS} --weight briggs 0 --channels-out 2 --name x {sets}"
        ));
        ["x-0000-dirty.fits", "x-0001-dirty.fits"].map(|file| folder.image(file))
    };
    let expected = image("sorted.ms");
    for sets in ["shuffled.ms", "a.ms b.ms c.ms", "c.ms a.ms b.ms"] {
        image(sets)
            .iter()
            .zip(&expected)
            .for_each(|(found, expected)| assert_same_image(found, expected));
    }
}

#[test]
fn f4_feeds_may_differ_but_phase_centres_may_not() {
    let folder = Folder::new();
    let both = Synthetic::new(&[window(&[150.0], &LINEAR), window(&[151.0], &CIRCULAR)]);
    for (window, name) in ["linear.ms", "circular.ms"].into_iter().enumerate() {
        let rows = both
            .rows
            .iter()
            .filter(|row| row.window == window)
            .copied()
            .collect();
        Synthetic {
            rows,
            ..both.clone()
        }
        .write(&folder.path(name));
    }
    folder.run(&natural("--pol q linear.ms circular.ms"));
    assert_same_image(
        &folder.image("x-dirty.fits"),
        &both.dirty(&GRID, 1, |_, _| true),
    );

    let fields = vec![Direction {
        ra: CENTRE.ra + 1e-6,
        ..CENTRE
    }];
    Synthetic { fields, ..both }.write(&folder.path("elsewhere.ms"));
    folder.refuses(
        &natural("linear.ms elsewhere.ms"),
        &["phase centres differ", "linear.ms", "elsewhere.ms"],
    );
}

#[test]
fn f5_unusable_samples_are_dropped_and_counted_by_reason() {
    let (folder, mut set) = (Folder::new(), Synthetic::plain());
    set.rows[0].uvw = [0.0; 3];
    set.rows[1].antennas = [2, 2];
    set.rows[2].uvw[2] = f64::NAN;
    set.rows[3].uvw[0] = 1e5;
    set.write(&folder.path("a.ms"));
    folder.put("a.ms", ("DATA", 4), &[6, 4], Complex32::from(f32::NAN));
    folder.put("a.ms", ("WEIGHT_SPECTRUM", 5), &[6, 4], 0f32);
    folder.put("a.ms", ("FLAG_ROW", 6), &[], true);

    let summary = folder.summary(&natural("a.ms"));
    let skipped = json!({
        "zero_uvw": 6, "autocorrelation": 6, "not_finite": 12, "outside_uv_grid": 6, "flagged": 12,
    });
    assert_eq!(
        summary["samples"],
        json!({ "selected": 360, "used": 318, "skipped": skipped })
    );
    set.rows.drain(..7);
    assert_same_image(
        &folder.image("x-dirty.fits"),
        &set.dirty(&GRID, 0, |_, _| true),
    );
}

#[test]
fn a_row_with_a_wild_w_is_named_until_it_is_flagged() {
    let (folder, mut set) = (Folder::new(), Synthetic::plain());
    set.rows[0].antennas = [2, 2];
    set.rows[40].uvw[2] = 1e12;
    set.write(&folder.path("a.ms"));
    write_model(
        &folder.path("x-model.fits"),
        GRID,
        [150.0, 1.0],
        1,
        point(&GRID, [3, 4], 1.0).view(),
    );
    folder.refuses(&natural("a.ms"), &["a.ms: row 40", "limit"]);
    folder.refuses("predict --name x a.ms", &["a.ms: row 40", "limit"]);

    set.flagged = |row, _| row.uvw[2] == 1e12;
    set.write(&folder.path("b.ms"));
    let is_sound = |row: &Row, _| row.antennas != [2, 2] && row.uvw[2] != 1e12;
    folder.run(&natural("b.ms"));
    assert_same_image(
        &folder.image("x-dirty.fits"),
        &set.dirty(&GRID, 0, is_sound),
    );
    folder.run("predict --name x b.ms");
    let expected = set.predicted(&GRID, |row, hz| {
        vec![([3, 4], [is_sound(row, hz).into(), 0.0, 0.0, 0.0])]
    });
    assert_same_column(&folder.column("b.ms", "MODEL_DATA"), &expected);
}

#[test]
fn flagged_rows_do_not_set_the_default_scale() {
    let (folder, mut set) = (Folder::new(), Synthetic::plain());
    let wild = set.rows.remove(40);
    set.write(&folder.path("a.ms"));
    set.rows.push(Row {
        uvw: [3e7, 1.0, 1.0],
        ..wild
    });
    set.flagged = |row, _| row.uvw[0] == 3e7;
    set.write(&folder.path("b.ms"));
    let [sound, with_wild] = ["a", "b"]
        .map(|name| folder.summary(&format!("image --size 32 32 --name {name} {name}.ms")));
    assert_eq!(with_wild["scale_arcsec"], sound["scale_arcsec"]);
    assert_same_image(&folder.image("b-dirty.fits"), &folder.image("a-dirty.fits"));
}

/// A file that passes the shell's size limit kills its writer. With that signal ignored, the
/// write fails as it does on a full disk. The limit is a whole tile, so that a write starts at it.
const KILLED: &str = "ulimit -c 0; ulimit -f 1024; exec \"$0\"";
const DISK_FULL: &str = "trap '' XFSZ; ulimit -f 1024; exec \"$0\"";

#[test]
fn f7_a_kill_or_a_full_disk_leaves_the_set_whole() {
    let folder = Folder::new();
    folder.run("simulate a.ms --steps 20 --ra 1rad --dec -0.5rad");
    write_model(
        &folder.path("x-model.fits"),
        GRID,
        [1400.0, 1.0],
        1,
        point(&GRID, [16, 12], 1.0).view(),
    );
    let (data, files) = (
        folder.column("a.ms", "DATA"),
        names_in(&folder.path("a.ms"), ""),
    );
    let predict = |limit| {
        folder
            .shell(&format!("{limit} predict --backend cpu --name x a.ms"))
            .output()
            .unwrap()
    };

    refused(predict(DISK_FULL), &["a.ms", "is the disk full?"]);
    assert_eq!(names_in(&folder.path("a.ms"), ""), files);
    assert_eq!(predict(KILLED).status.code(), None);
    assert_eq!(
        MeasurementSet::open(&folder.path("a.ms"))
            .unwrap()
            .data_columns,
        ["DATA"]
    );

    // The second round interrupts the rewriting of a column that exists.
    for _ in 0..2 {
        folder.run("predict --name x a.ms");
        assert_same_column(&folder.column("a.ms", "MODEL_DATA"), &data);
        refused(predict(DISK_FULL), &["is the disk full?"]);
        assert_eq!(predict(KILLED).status.code(), None);
        assert_eq!(folder.column("a.ms", "DATA"), data);
    }
}

#[test]
fn f7_no_half_written_image_has_the_final_name() {
    let folder = Folder::new();
    Synthetic::plain().write(&folder.path("a.ms"));
    let arguments = "image --size 600 600 --scale 1amin --name x a.ms";
    let image = |limit| {
        folder
            .shell(&format!("{limit} {arguments} --backend cpu"))
            .output()
            .unwrap()
    };
    refused(image(DISK_FULL), &["x-dirty.fits", "File too large"]);
    assert_eq!(image(KILLED).status.code(), None);
    assert_eq!(folder.fits_files(), [""; 0]);

    folder.run(arguments);
    let whole = folder.image("x-dirty.fits");
    image(KILLED);
    assert_eq!(folder.image("x-dirty.fits"), whole);
    folder.refuses("image --name nowhere/x a.ms", &["nowhere"]);
}

#[test]
fn f8_reading_changes_nothing_and_takes_any_path() {
    let (folder, set) = (Folder::new(), Synthetic::plain());
    set.write(&folder.path("été 2024.ms"));
    succeeds(&mut folder.shell("chmod -R a-w *.ms && cp -R *.ms before"));
    let read = folder
        .wtile(&natural(""))
        .arg("été 2024.ms/")
        .output()
        .unwrap();
    succeeds(&mut folder.shell("chmod -R u+w . && diff -r *.ms before"));
    assert!(read.status.success(), "{read:?}");
    assert_same_image(
        &folder.image("x-dirty.fits"),
        &set.dirty(&GRID, 0, |_, _| true),
    );
}

#[test]
fn f8_a_damaged_set_gives_one_line_or_the_right_image() {
    let (folder, set) = (Folder::new(), Synthetic::plain());
    std::fs::create_dir(folder.path("empty.ms")).unwrap();
    folder.refuses(&natural("empty.ms"), &["empty.ms: not a Measurement Set"]);
    folder.refuses(&natural("absent.ms"), &["absent.ms: No such file"]);
    set.write(&folder.path("a.ms"));
    folder.refuses(&natural("a.ms/FIELD"), &["not a Measurement Set"]);
    folder.refuses(
        &natural("--data-column CORRECTED_DATA a.ms"),
        &["no column CORRECTED_DATA", "DATA"],
    );

    let expected = set.dirty(&GRID, 0, |_, _| true);
    let mut refusals = 0;
    for table in ["a.ms", "a.ms/FIELD"].map(|table| folder.path(table)) {
        for file in names_in(&table, "")
            .iter()
            .map(|name| table.join(name))
            .filter(|path| path.is_file())
        {
            let bytes = std::fs::read(&file).unwrap();
            for truncate in [true, false] {
                match truncate {
                    true => std::fs::write(&file, &bytes[..bytes.len() / 2]).unwrap(),
                    false => std::fs::remove_file(&file).unwrap(),
                }
                println!("{} truncated: {truncate}", file.display());
                let output = folder.wtile(&natural("a.ms")).output().unwrap();
                if output.status.success() {
                    assert_same_image(&folder.image("x-dirty.fits"), &expected);
                } else {
                    refused(output, &["a.ms"]);
                    refusals += 1;
                }
            }
            std::fs::write(&file, bytes).unwrap();
        }
    }
    assert!(refusals > 20, "{refusals}");
}

#[test]
fn f10_requests_past_a_limit_are_refused_with_that_limit() {
    let folder = Folder::new();
    // The set does not exist: the size is refused before anything is read.
    folder.refuses(
        "image --size 2000000 2000000 --scale 1masec absent.ms",
        &["2000000", "262144"],
    );
    Synthetic::plain().write(&folder.path("a.ms"));
    folder.refuses(
        &natural("--channels-out 7 a.ms"),
        &["the 6 selected channels"],
    );
    folder.refuses(
        "image --size 8192 8192 --scale 1asec --host-memory 100M a.ms",
        &["--host-memory", "100.00 MiB"],
    );
    folder.refuses(
        "simulate b.ms --steps 4000000000 --channels 1000",
        &["the limit is 1e12"],
    );
}
