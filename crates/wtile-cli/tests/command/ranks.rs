//! Runs on several ranks, under Open MPI.

use std::process::Command;

use ndarray::Array2;
use num_complex::Complex32;
use serde_json::Value;
use wtile_io::measurement_set::Row;

use crate::support::{Folder, assert_same_column, column_error, image_error, names_in, succeeds};
use crate::synthetic::{
    CENTRE, CIRCULAR, GRID, GRID_OPTIONS, LINEAR, Synthetic, point, window, write_model,
};

/// The default accuracy.
const EPSILON: f64 = 1e-4;
/// mpirun ends a job that hangs after this many seconds, with another exit code than 1.
const TIMEOUT: &str = "120";

fn mpirun(folder: &Folder, ranks: usize, arguments: &str) -> Command {
    let wtile = folder.wtile(arguments);
    let mut command = folder.command("mpirun");
    command
        .args([
            "--oversubscribe",
            "--allow-run-as-root",
            "--bind-to",
            "none",
        ])
        .args(["--timeout", TIMEOUT, "-n", &ranks.to_string()])
        .arg(wtile.get_program())
        .args(wtile.get_args());
    command
}

fn summary(folder: &Folder, ranks: usize, arguments: &str) -> Value {
    let text = succeeds(&mut mpirun(folder, ranks, &format!("{arguments} --json")));
    serde_json::from_str(&text).unwrap()
}

fn shares(summary: &Value) -> Vec<u64> {
    let ranks = summary["ranks"].as_array().unwrap().iter();
    ranks
        .map(|rank| rank["samples"].as_u64().unwrap())
        .collect()
}

#[track_caller]
fn fails(folder: &Folder, ranks: usize, arguments: &str, causes: &[&str]) {
    let output = mpirun(folder, ranks, arguments).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{message}");
    let names_all = |line: &str| causes.iter().all(|cause| line.contains(cause));
    assert!(message.lines().any(names_all), "{message}");
}

/// Runs `image` on 1, 2 and 3 ranks, and checks that they write the same files. Returns the shares
/// of three ranks.
fn compare_images(folder: &Folder, options: &str) -> Vec<u64> {
    let run = |ranks: usize| summary(folder, ranks, &format!("image {options} --name {ranks}"));
    let files = |ranks: usize| {
        let all = folder.fits_files().into_iter();
        Vec::from_iter(
            all.filter_map(|file| Some(file.strip_prefix(&format!("{ranks}-"))?.to_owned())),
        )
    };
    let [alone, two, three] = [1, 2, 3].map(run);
    assert!(!files(1).is_empty());
    for (ranks, shared) in [(2, &two), (3, &three)] {
        assert_eq!(shared["samples"], alone["samples"]);
        assert_eq!(shared["written"].as_array().unwrap().len(), files(1).len());
        assert_eq!(files(ranks), files(1));
        for file in files(1) {
            let names = [ranks, 1].map(|ranks| format!("{ranks}-{file}"));
            let [found, expected] = names.each_ref().map(|name| folder.image(name));
            assert_eq!(
                found.mapv(f32::is_nan),
                expected.mapv(f32::is_nan),
                "{file}"
            );
            let unblanked =
                |image: Array2<f32>| image.mapv(|value| if value.is_nan() { 0.0 } else { value });
            let [found, expected] = [found, expected].map(unblanked);
            let error = if found == expected {
                0.0
            } else {
                image_error(found.view(), expected.view())
            };
            println!("{file} on {ranks} ranks differs by {error:.1e}");
            assert!(error <= EPSILON, "{file}");
            let [found, expected] = names.map(|name| weight_sum(folder, &name));
            assert!((found - expected).abs() <= 1e-6 * expected, "{file}");
        }
    }
    for file in (1..=3).flat_map(|ranks| {
        files(ranks)
            .into_iter()
            .map(move |file| format!("{ranks}-{file}"))
    }) {
        std::fs::remove_file(folder.path(&file)).unwrap();
    }
    shares(&three)
}

fn weight_sum(folder: &Folder, name: &str) -> f64 {
    let bytes = std::fs::read(folder.path(name)).unwrap();
    let card = bytes
        .chunks(80)
        .find_map(|card| card.strip_prefix(b"WSCIMGWG="));
    str::from_utf8(card.unwrap())
        .unwrap()
        .trim()
        .parse()
        .unwrap()
}

/// Two sets of unequal size, structure and band.
fn two_sets(folder: &Folder) -> [Synthetic; 2] {
    let mut first = Synthetic::plain();
    first.flagged = |row, hz| row.antennas[0] == 1 && hz < 152e6;
    let second = Synthetic::new(&[
        window(&[154.5, 160.0], &CIRCULAR),
        window(&[170.0], &LINEAR),
    ]);
    first.write(&folder.path("a.ms"));
    second.write(&folder.path("b.ms"));
    [first, second]
}

fn write_sky(folder: &Folder) {
    for (channel, megahertz, flux) in [(0, 145.0, 1.0), (1, 160.2, 3.0)] {
        let path = folder.path(&format!("x-000{channel}-model.fits"));
        write_model(
            &path,
            GRID,
            [megahertz, 15.2],
            1,
            point(&GRID, [3, 4], flux).view(),
        );
    }
}

fn sky(_: &Row, hz: f64) -> Vec<([usize; 2], [f64; 4])> {
    vec![(
        [3, 4],
        [if hz < 152.6e6 { 1.0 } else { 3.0 }, 0.0, 0.0, 0.0],
    )]
}

#[test]
fn briggs_images_do_not_depend_on_the_ranks() {
    let folder = Folder::new();
    two_sets(&folder);
    let options = format!("{GRID_OPTIONS} --weight briggs 0 --make-psf a.ms b.ms");
    assert_eq!(compare_images(&folder, &options), [180; 3]);
    for more in [
        "--channels-out 2 --pol iv",
        "--channels-out 3",
        "--channels-out 9",
        "--channels-out 4 --mf-weighting",
    ] {
        compare_images(&folder, &format!("{options} {more}"));
    }
    compare_images(&folder, "--size 32 32 --weight briggs 0 a.ms b.ms");
}

#[test]
fn one_set_is_shared_by_its_selected_rows() {
    let (folder, mut set) = (Folder::new(), Synthetic::plain());
    set.fields.push(CENTRE);
    set.rows[5..35].iter_mut().for_each(|row| row.field = 1);
    set.write(&folder.path("a.ms"));
    // The image and the weight grid each take several of MPI's pieces.
    let options = "--size 1400 1200 --scale 0.0001rad --weight briggs 0 a.ms";
    assert_eq!(compare_images(&folder, options), [60; 3]);
}

#[test]
fn ranks_and_channels_may_have_no_samples() {
    let (folder, mut set) = (Folder::new(), Synthetic::plain());
    set.rows.truncate(2);
    set.flagged = |_, hz| hz < 152e6;
    set.write(&folder.path("a.ms"));
    let options = format!("{GRID_OPTIONS} --weight briggs 0 a.ms");
    assert_eq!(compare_images(&folder, &options), [6, 0, 6]);
    compare_images(&folder, &format!("{options} --channels-out 3"));
    fails(
        &folder,
        2,
        &format!("image {options} --channel-range 0 2"),
        &["no sample can be imaged", "4 flagged"],
    );
    assert!(folder.fits_files().is_empty());

    write_sky(&folder);
    summary(&folder, 3, "predict --name x a.ms");
    assert_same_column(
        &folder.column("a.ms", "MODEL_DATA"),
        &set.predicted(&GRID, sky),
    );
}

#[test]
fn screens_and_their_average_beam_do_not_depend_on_the_ranks() {
    let folder = Folder::new();
    folder.run(
        "simulate a.ms --steps 3 --step-seconds 600 --channels 2 --channel-width 10MHz \
         --source 40asec,-30asec,2 --beam 137.5asec --tec-phase 0.5 --screen-width 900asec",
    );
    let screens = "--aterm-config a-aterms.cfg a.ms";
    let options =
        format!("--size 64 64 --scale 2asec --weight briggs 0 --channels-out 2 {screens}");
    compare_images(&folder, &options);

    folder.run("image --size 64 64 --scale 2asec --name x a.ms");
    std::fs::rename(folder.path("x-dirty.fits"), folder.path("x-model.fits")).unwrap();
    let [alone, shared] = [1, 3].map(|ranks| {
        summary(
            &folder,
            ranks,
            &format!("predict --name x --model-column M{ranks} {screens}"),
        );
        folder.column("a.ms", &format!("M{ranks}"))
    });
    assert_within_epsilon(&shared, &alone);
}

#[track_caller]
fn assert_within_epsilon(found: &[Complex32], expected: &[Complex32]) {
    let error = column_error(found, expected);
    println!("the columns of the ranks differ by {error:.1e}");
    assert!(error <= EPSILON);
}

#[test]
fn model_columns_do_not_depend_on_the_ranks() {
    let folder = Folder::new();
    let sets = two_sets(&folder);
    write_sky(&folder);
    for (ranks, expected) in [(1, &[540][..]), (2, &[360, 180]), (3, &[180; 3])] {
        let column = format!("MODEL_{ranks}");
        let summary = summary(
            &folder,
            ranks,
            &format!("predict --name x --model-column {column} b.ms a.ms"),
        );
        assert_eq!(shares(&summary), expected);
        assert_eq!(summary["samples"]["used"], 540);
        for (name, set) in ["a.ms", "b.ms"].into_iter().zip(&sets) {
            let found = folder.column(name, &column);
            assert_same_column(&found, &set.predicted(&GRID, sky));
            assert_within_epsilon(&found, &folder.column(name, "MODEL_1"));
        }
    }
}

#[test]
fn a_wild_row_on_another_rank_is_named_until_it_is_flagged() {
    let (folder, mut set) = (Folder::new(), Synthetic::plain());
    set.rows[50].uvw[2] = 1e12;
    set.write(&folder.path("a.ms"));
    write_sky(&folder);
    fails(
        &folder,
        3,
        &format!("image {GRID_OPTIONS} a.ms"),
        &["rank 2", "a.ms: row 50"],
    );
    fails(&folder, 3, "predict --name x a.ms", &["a.ms: row 50"]);

    set.flagged = |row, _| row.uvw[2] == 1e12;
    set.write(&folder.path("b.ms"));
    summary(&folder, 3, "predict --name x b.ms");
    let expected = set.predicted(&GRID, |row, hz| {
        if (set.flagged)(row, hz) {
            Vec::new()
        } else {
            sky(row, hz)
        }
    });
    assert_same_column(&folder.column("b.ms", "MODEL_DATA"), &expected);
}

#[test]
fn a_rank_with_an_unreadable_set_ends_the_job() {
    let folder = Folder::new();
    two_sets(&folder);
    let image = format!("image {GRID_OPTIONS} --weight briggs 0 a.ms b.ms");
    // Without the tiles of DATA the rows still scan, so the rank fails while the others wait for a sum.
    let tiles = folder.path("b.ms");
    let holds_data = |name: &String| {
        let header = std::fs::read(tiles.join(name)).unwrap_or_default();
        String::from_utf8_lossy(&header).contains("TiledDATA_")
    };
    let names = names_in(&tiles, "");
    let header = names
        .iter()
        .find(|name| name.starts_with("table.f") && holds_data(name))
        .unwrap();
    for name in names
        .iter()
        .filter(|name| name.starts_with(&format!("{header}_TSM")))
    {
        std::fs::write(tiles.join(name), "").unwrap();
    }
    fails(
        &folder,
        3,
        &image,
        &["rank 2", &format!("b.ms/{header}_TSM")],
    );
    std::fs::write(folder.path("b.ms/table.dat"), "rubbish").unwrap();
    fails(&folder, 3, &image, &["rank 1", "b.ms"]);
    assert!(folder.fits_files().is_empty());

    write_sky(&folder);
    fails(
        &folder,
        2,
        "predict --name x a.ms b.ms",
        &["rank 1", "b.ms"],
    );
    assert!(!folder.run("info a.ms").contains("MODEL_DATA"));
}

#[test]
fn the_ranks_of_a_host_share_its_memory() {
    let folder = Folder::new();
    two_sets(&folder);
    let image = format!("image {GRID_OPTIONS} --dry-run a.ms --host-memory");
    let plan = succeeds(&mut mpirun(&folder, 2, &format!("{image} 1G")));
    assert_eq!(plan.matches("of 512").count(), 2, "{plan}");
    fails(
        &folder,
        3,
        &format!("{image} 120M"),
        &["40", "each of this host's 3 ranks"],
    );
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn selections_from_one_set_have_one_writer() {
    let (folder, set) = (Folder::new(), Synthetic::plain());
    set.write(&folder.path("whole.ms"));
    write_sky(&folder);
    folder.run("predict --name x --channel-range 0 1 whole.ms");
    folder
        .python("select('whole.ms', 'a.ms', range(30)); select('whole.ms', 'b.ms', range(30, 60))");
    let summary = summary(&folder, 2, "predict --name x a.ms b.ms");
    assert_eq!(summary["ranks"][1]["seconds"]["writing"], 0.0);
    assert_same_column(
        &folder.column("whole.ms", "MODEL_DATA"),
        &set.predicted(&GRID, sky),
    );
}
