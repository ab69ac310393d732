//! What a run takes when the user does not say, and what it says when it cannot.

use serde_json::json;
use wtile_io::measurement_set::Row;

use crate::directions::with_astropy;
use crate::image::natural;
use crate::support::{Folder, assert_same_image};
use crate::synthetic::{CENTRE, GRID, Synthetic, window};

fn written(set: &Synthetic) -> Folder {
    let folder = Folder::new();
    set.write(&folder.path("a.ms"));
    folder
}

fn with_windows(correlations: &[&[i32]]) -> Synthetic {
    let windows = correlations
        .iter()
        .map(|codes| window(&[150.0, 151.0], codes));
    Synthetic::new(&Vec::from_iter(windows))
}

#[test]
fn w12_the_default_field_is_the_first_with_rows() {
    let mut set = Synthetic::plain();
    set.fields = vec![CENTRE; 4];
    (set.rows.iter_mut()).for_each(|row| row.field = 2 + row.antennas[0] as usize % 2);
    let folder = written(&set);
    assert!(folder.run(&natural("a.ms")).contains("chose --field 2"));
    let expected = set.dirty(&GRID, 0, |row, _| row.field == 2);
    assert_same_image(&folder.image("x-dirty.fits"), &expected);
    assert!((folder.run(&natural("--field 1,2 a.ms"))).contains("field 1 has no selected rows"));
    folder.refuses(&natural("--field 2,4 a.ms"), &["no set has a field 4"]);
}

#[test]
fn w12_a_set_with_one_hand_gives_that_hand() {
    for (codes, name, stokes) in [
        (&[9][..], "XX", -5.0),
        (&[12, 10], "YY", -6.0),
        (&[8], "LL", -2.0),
    ] {
        let folder = written(&with_windows(&[codes]));
        assert!(
            folder
                .run("image a.ms")
                .contains(&format!("chose --pol {name}"))
        );
        assert_eq!(
            folder.header("wtile-dirty.fits").number("CRVAL4"),
            Some(stokes)
        );
        folder.refuses("image --pol i a.ms", &["cannot make I"]);
    }
}

#[test]
fn w12_hands_in_separate_windows_give_what_one_window_would() {
    let mut together = with_windows(&[&[9, 10, 11, 12]]);
    let mut apart = with_windows(&[&[12], &[10], &[9], &[11]]);
    // Rows are paired by their times and antennas, not by their order.
    apart
        .rows
        .sort_by(|a, b| a.uvw[a.window % 3].total_cmp(&b.uvw[b.window % 3]));
    let folder = written(&apart);
    together.write(&folder.path("b.ms"));
    for (options, file) in [
        ("", "dirty"),
        ("--pol yy", "dirty"),
        ("--pol iquv", "V-dirty"),
    ] {
        folder.run(&format!("image --name x {options} --size 32 32 a.ms"));
        folder.run(&format!("image --name y {options} --size 32 32 b.ms"));
        let [found, expected] = ["x", "y"].map(|name| folder.image(&format!("{name}-{file}.fits")));
        assert_same_image(&found, &expected);
    }

    let is_lone = |row: &Row| row.antennas == [0, 1];
    apart.rows.retain(|row| !(row.window == 2 && is_lone(row)));
    together.rows.retain(|row| !is_lone(row));
    let folder = written(&apart);
    let summary = folder.summary(&natural("a.ms"));
    assert_eq!(summary["samples"]["skipped"], json!({"flagged": 12}));
    assert_same_image(
        &folder.image("x-dirty.fits"),
        &together.dirty(&GRID, 0, |_, _| true),
    );
}

#[test]
fn w12_hands_of_other_frequencies_make_no_stokes_i() {
    let folder = written(&Synthetic::new(&[
        window(&[150.0], &[9]),
        window(&[160.0], &[12]),
    ]));
    folder.refuses(&natural("--pol i a.ms"), &["cannot make I"]);
    assert!(
        folder
            .run(&natural("a.ms"))
            .contains("left out DATA_DESC_ID 1")
    );
    folder.run(&natural("--pol yy a.ms"));
    assert_eq!(folder.header("x-dirty.fits").number("CRVAL3"), Some(160e6));
}

#[test]
fn w12_a_range_that_fails_says_why() {
    let folder = written(&Synthetic::plain());
    for option in ["--interval", "--channel-range"] {
        for (range, cause) in [
            ("25 99", "beyond them all"),
            ("2 99", "END may be at most 6"),
            ("3 3", "START must be less"),
        ] {
            folder.refuses(
                &natural(&format!("{option} {range} a.ms")),
                &[option, "has 6", cause],
            );
        }
    }
}

#[test]
fn w12_negative_weights_have_their_own_reason() {
    let folder = written(&Synthetic::plain());
    for (row, weight) in [
        (0, -1.0),
        (1, -2.0),
        (2, f32::NAN),
        (3, f32::NEG_INFINITY),
        (4, 0.0),
    ] {
        folder.put("a.ms", ("WEIGHT_SPECTRUM", row), &[6, 4], weight);
    }
    assert_eq!(
        folder.summary(&natural("a.ms"))["samples"]["skipped"],
        json!({"negative_weight": 12, "not_finite": 12, "flagged": 6})
    );
}

#[test]
fn w12_a_dry_run_names_the_true_planes() {
    let folder = written(&Synthetic::plain());
    for (options, planes) in [
        ("iv", "[I, V]"),
        ("iv --make-psf", "[I, V]"),
        ("yy", "[YY]"),
    ] {
        let plan = folder.run(&natural(&format!("--pol {options} --dry-run a.ms")));
        assert!(plan.contains(&format!("of {planes},")), "{plan}");
    }
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn w12_no_row_counts_twice() {
    let folder = with_astropy(
        r#"
with tables.table("a.ms", ack=False) as main:
    for name, rows in dict(early=range(30), late=range(30, 60), middle=range(20, 40)).items():
        main.selectrows(list(rows)).copy(f"{name}.ms").close()
with tables.table(["early.ms", "middle.ms"], ack=False) as both:
    both.rename("both.ms")
"#,
    );
    for sets in [
        "a.ms late.ms",
        "late.ms a.ms",
        "early.ms middle.ms",
        "both.ms",
    ] {
        folder.refuses(&natural(sets), &["would count twice"]);
    }
    for (sets, samples) in [
        ("early.ms late.ms", 360),
        ("--interval 0 1 a.ms late.ms", 120),
    ] {
        assert_eq!(folder.summary(&natural(sets))["samples"]["used"], samples);
    }
}
