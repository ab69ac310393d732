//! Predicting into model columns that casacore has stored in each of its ways.

use crate::partial::{ALL_CHANNELS, Prediction, SOME_CHANNELS, mixed_set};
use crate::support::{Folder, assert_same_image};
use crate::synthetic::Synthetic;

/// Each storage is the arguments of the Python function `store`, after the set.
fn predict_into(storages: &[&str], endian: Option<&str>) {
    let (folder, set) = (Folder::new(), mixed_set());
    set.write(&folder.path("plain.ms"));
    let mut script = endian.map_or(String::new(), |its| {
        format!("rewrite('plain.ms', '{its}')\n")
    });
    for (index, storage) in storages.iter().enumerate() {
        script += &format!("store(shutil.copytree('plain.ms', '{index}.ms'), {storage})\n");
    }
    folder.python(&script);
    for (copy, channels) in [("rows", ALL_CHANNELS), ("channels", SOME_CHANNELS)] {
        let (prediction, count) = (Prediction::new(&folder, &set, channels), storages.len());
        for (index, storage) in storages.iter().enumerate() {
            println!("{index}: {storage}");
            folder.copy(&format!("{index}.ms"), &format!("{index}-{copy}.ms"));
            folder.run(&format!("{} {index}-{copy}.ms", prediction.command));
        }
        folder.python(&format!(
            "for index in range({count}):
    path, before = f'{{index}}-{copy}.ms', f'{{index}}.ms'
    print(path)
    assert_predicted(path, before)
    assert_no_orphans(path)
    assert_editable(path)"
        ));
    }
}

const STANDARD: &[&str] = &[
    "columns=['OTHER']",
    "",
    "options=DIRECT",
    "columns=[MODEL, 'CORRECTED_DATA'], filled=slice(0)",
    "columns=['OTHER', MODEL, 'CORRECTED_DATA'], filled=slice(5, 25)",
    "'StandardStMan'",
    "'StandardStMan', options=DIRECT",
    "'StandardStMan', filled=slice(0)",
    "'StandardStMan', ['TIME', MODEL, 'DATA', 'FLAG'], options=DIRECT",
    "'StandardStMan', [MODEL, 'DATA'], kind='dcomplex'",
];

const TILED: &[&str] = &[
    "'TiledColumnStMan', fixed=True",
    "'TiledColumnStMan', fixed=True, kind='dcomplex', spec=tiles(3, 4, 7)",
    "'TiledColumnStMan', ['DATA', MODEL, 'FLAG'], fixed=True, spec=tiles(4, 6, 7)",
    "'TiledColumnStMan', [MODEL, 'DATA'], fixed=True, spec=tiles(1, 4, 7), hypercolumn=True",
    "'TiledShapeStMan'",
    "'TiledShapeStMan', filled=slice(0)",
    "'TiledShapeStMan', filled=slice(5, 25), spec=tiles(3, 4, 7)",
    "'TiledShapeStMan', filled=slice(0, 25), hypercolumn=True",
    "'TiledShapeStMan', ['DATA', MODEL, 'WEIGHT_SPECTRUM'], spec=tiles(2, 5, 9)",
    "'TiledShapeStMan', [MODEL, 'CORRECTED_DATA'], filled=slice(0)",
    "'TiledShapeStMan', ['OTHER', MODEL], filled=slice(5, 25), hypercolumn=True",
    "'TiledCellStMan', spec=tiles(4, 6)",
];

const INCREMENTAL_AND_AIPSIO: &[&str] = &[
    "'IncrementalStMan'",
    "'IncrementalStMan', ['TIME', MODEL, 'FIELD_ID']",
    "'IncrementalStMan', [MODEL, 'DATA', 'TIME'], options=DIRECT",
    "'IncrementalStMan', ['TIME', 'DATA', MODEL], filled=slice(0)",
    "'StManAipsIO'",
    "'StManAipsIO', ['TIME', MODEL, 'FIELD_ID']",
    "'StManAipsIO', [MODEL, 'DATA', 'TIME'], options=DIRECT",
    "'StManAipsIO', ['TIME', 'DATA', MODEL], filled=slice(5, 25)",
];

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn a_standard_column_keeps_what_is_not_selected() {
    predict_into(STANDARD, None);
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn a_tiled_column_keeps_what_is_not_selected() {
    predict_into(TILED, Some("little"));
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn an_incremental_or_aipsio_column_keeps_what_is_not_selected() {
    predict_into(INCREMENTAL_AND_AIPSIO, Some("little"));
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn a_compressed_column_keeps_what_is_not_selected() {
    let storages = [
        "'DyscoStMan', options=DIRECT, spec=DYSCO",
        "'DyscoStMan', [MODEL, 'DATA', 'WEIGHT_SPECTRUM'], options=DIRECT, spec=DYSCO",
        "'DyscoStMan', ['DATA', 'WEIGHT_SPECTRUM', MODEL], options=DIRECT, spec=DYSCO",
        "'DyscoStMan', ['DATA', MODEL], options=DIRECT, spec=DYSCO, filled=slice(50, 60)",
        "'StokesIStMan', options=DIRECT",
        "'StokesIStMan', [MODEL, 'OTHER'], options=DIRECT",
    ];
    predict_into(&storages, None);
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn a_big_endian_column_keeps_what_is_not_selected() {
    let some = [
        &STANDARD[..3],
        &TILED[1..3],
        &TILED[6..7],
        &INCREMENTAL_AND_AIPSIO[1..3],
    ];
    predict_into(&some.concat(), Some("big"));
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn w2_a_column_of_another_shape_is_replaced_only_if_nothing_is_lost() {
    for storage in [
        "shape=(3, 4)",
        "shape=(24,), options=DIRECT",
        "'TiledColumnStMan', [MODEL, 'OTHER'], shape=(6, 2), fixed=True",
    ] {
        let (folder, set) = (Folder::new(), Synthetic::plain());
        set.write(&folder.path("a.ms"));
        folder.python(&format!("store('a.ms', {storage})"));
        folder.copy("a.ms", "before.ms");
        let whole = Prediction::new(&folder, &set, ALL_CHANNELS).command;
        for part in ["--interval 1 6", "--channel-range 0 5"] {
            let causes = ["a.ms", "MODEL_DATA has the shape", "row 0"];
            folder.refuses(&format!("predict --name x {part} a.ms"), &causes);
            folder.assert_same_files("a.ms", "before.ms");
        }
        folder.run(&format!("{whole} a.ms"));
        folder.python(
            "assert_predicted('a.ms', 'before.ms')
assert_editable('a.ms')",
        );
    }
}

/// Its file has no blocks, or ends early.
#[test]
#[ignore = "needs WTILE_PYTHON"]
fn an_unfinished_dysco_column_is_replaced() {
    for filled in [0, 30] {
        let (folder, set) = (Folder::new(), Synthetic::plain());
        set.write(&folder.path("a.ms"));
        folder.copy("a.ms", "plain.ms");
        folder.python(&format!(
            "store('a.ms', 'DyscoStMan', options=DIRECT, spec=DYSCO, filled=slice({filled}))"
        ));
        let command = Prediction::new(&folder, &set, ALL_CHANNELS).command;
        folder.run(&format!("{command} --interval 0 2 a.ms"));
        let has_flux = |row: &[num_complex::Complex32]| row.iter().any(|value| value.norm() > 0.0);
        let column = folder.column("a.ms", "MODEL_DATA");
        let rows = column.chunks(column.len() / set.rows.len()).map(has_flux);
        assert!(rows.eq((0..set.rows.len()).map(|row| row < filled.max(20))));
        folder.run(&format!("{command} a.ms"));
        folder.python("assert_predicted('a.ms', 'plain.ms'); assert_editable('a.ms')");
    }
}

/// A new column, one that is written in place, and one that is replaced.
const WAYS: [&str; 3] = ["columns=['OTHER']", "'TiledShapeStMan'", ""];

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn reference_tables_write_to_their_parent() {
    for storage in WAYS {
        let (folder, set) = (Folder::new(), mixed_set());
        set.write(&folder.path("a.ms"));
        folder.python(&format!(
            "store('a.ms', {storage})
shutil.copytree('a.ms', 'before.ms')
select('a.ms', 'even.ms', range(58, -1, -2))
select('a.ms', 'odd.ms', range(1, 60, 2), ','.join(set(original('a.ms')[0]) - {{MODEL}}))"
        ));
        let command = Prediction::new(&folder, &set, ALL_CHANNELS).command;
        folder.run(&format!("{command} even.ms odd.ms"));
        folder.python(
            "assert_predicted('a.ms', 'before.ms')
for path, rows in ('even.ms', slice(58, None, -2)), ('odd.ms', slice(1, 60, 2)):
    with edit(path) as part, edit('a.ms') as whole:
        assert np.array_equal(part.getcol(MODEL), whole.getcol(MODEL)[rows])
assert_editable('a.ms')",
        );
    }
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn the_rows_that_a_reference_table_leaves_out_are_kept() {
    for storage in WAYS {
        let (folder, mut set) = (Folder::new(), Synthetic::plain());
        set.write(&folder.path("a.ms"));
        folder.python(&format!(
            "store('a.ms', {storage})
shutil.copytree('a.ms', 'before.ms')
select('a.ms', 'part.ms', range(13, 60))"
        ));
        set.rows[..13].iter_mut().for_each(|row| row.field = 1);
        let command = Prediction::new(&folder, &set, ALL_CHANNELS).command;
        folder.run(&format!("{command} part.ms"));
        folder.python("assert_predicted('a.ms', 'before.ms')");
    }
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn a_concatenation_writes_to_its_parts() {
    for storage in WAYS {
        let (folder, set) = (Folder::new(), mixed_set());
        set.write(&folder.path("a.ms"));
        folder.python(&format!(
            "store('a.ms', {storage})
shutil.copytree('a.ms', 'before.ms')
divide('a.ms', 25)"
        ));
        let command = Prediction::new(&folder, &set, ALL_CHANNELS).command;
        folder.run(&format!("{command} a.ms"));
        folder.python(
            "assert_predicted('a.ms', 'before.ms')
assert_editable('a.ms.0')
assert_editable('a.ms.1')",
        );
    }
}

/// No one step can add a column to two tables, and casacore joins only those that agree.
#[test]
#[ignore = "needs WTILE_PYTHON"]
fn w1_a_rerun_completes_a_concatenation_of_which_one_part_has_the_column() {
    for part in ["a.ms.0", "a.ms.1"] {
        let (folder, set) = (Folder::new(), mixed_set());
        set.write(&folder.path("a.ms"));
        folder.copy("a.ms", "before.ms");
        folder.python("divide('a.ms', 25)");
        let command = Prediction::new(&folder, &set, ALL_CHANNELS).command;
        folder.run(&format!("{command} {part}"));
        folder.run(&format!("{command} a.ms"));
        folder.python("assert_predicted('a.ms', 'before.ms')");
    }
}

/// It makes a table whose columns are those of the joined sets.
#[test]
#[ignore = "needs WTILE_PYTHON"]
fn a_set_from_msconcat_is_imaged_and_writes_to_its_parts() {
    for storage in &WAYS[1..] {
        let (folder, set) = (Folder::new(), Synthetic::plain());
        set.write(&folder.path("a.ms"));
        folder.python(&format!(
            "from casacore.tables import msconcat
store('a.ms', {storage})
shutil.copytree('a.ms', 'before.ms')
msconcat(['a.ms'], 'joined.ms')"
        ));
        let images = ["a", "joined"].map(|name| {
            folder.run(&format!(
                "image --size 32 32 --scale 1amin --name {name} {name}.ms"
            ));
            folder.image(&format!("{name}-dirty.fits"))
        });
        assert_same_image(&images[1], &images[0]);
        let command = Prediction::new(&folder, &set, ALL_CHANNELS).command;
        folder.run(&format!("{command} joined.ms"));
        folder.python("assert_predicted('a.ms', 'before.ms')");
    }
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn a_tiled_column_whose_file_is_cut_short_is_replaced_only_if_nothing_is_lost() {
    let (folder, set) = (Folder::new(), Synthetic::plain());
    set.write(&folder.path("a.ms"));
    folder.copy("a.ms", "plain.ms");
    folder.python(
        "import glob, os
old = set(glob.glob('a.ms/*_TSM*'))
store('a.ms', 'TiledShapeStMan', spec=tiles(4, 6, 7))
for path in set(glob.glob('a.ms/*_TSM*')) - old:
    os.truncate(path, os.path.getsize(path) // 2)",
    );
    folder.copy("a.ms", "before.ms");
    let command = Prediction::new(&folder, &set, ALL_CHANNELS).command;
    folder.refuses(&format!("{command} --interval 0 2 a.ms"), &["_TSM"]);
    folder.assert_same_files("a.ms", "before.ms");
    folder.run(&format!("{command} a.ms"));
    folder.python("assert_predicted('a.ms', 'plain.ms'); assert_editable('a.ms')");
}
