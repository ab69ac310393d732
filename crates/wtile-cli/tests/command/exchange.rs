//! Other programs use the sets that wtile has written, and wtile those of its last release.

use num_complex::Complex32;
use wtile_io::fits::SkyGrid;
use wtile_io::measurement_set::MeasurementSet;
use wtile_tables::Table;

use crate::outside::data;
use crate::real_data::unpacked;
use crate::support::{Folder, assert_same_column, assert_same_image, names_in};
use crate::synthetic::{GRID, point, write_model};

const IMAGE: &str = "--size 64 64 --scale 2asec --weight natural";

/// Writes the model x: one source off the centre of the field.
fn write_source(folder: &Folder, set: &str, field: usize) {
    let set = MeasurementSet::open(&folder.path(set)).unwrap();
    let grid = SkyGrid {
        width: 64,
        height: 64,
        pixel: [(2f64 / 3600.0).to_radians(); 2],
        centre: set.fields[field].centre,
        ..GRID
    };
    let band = [set.windows[0].frequencies[0] / 1e6, 1.0];
    let pixels = point(&grid, [20, 37], 3.0);
    write_model(&folder.path("x-model.fits"), grid, band, 1, pixels.view());
}

/// a.ms, simulated and predicted into.
fn predicted() -> Folder {
    let folder = Folder::new();
    folder.run("simulate a.ms --steps 2 --channels 3 --source 0,0,2,0.5,0,0");
    write_source(&folder, "a.ms", 0);
    folder.run("predict --name x a.ms");
    folder
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn casacore_reads_and_extends_a_simulated_set() {
    let folder = predicted();
    let model = folder.column("a.ms", "MODEL_DATA");
    std::fs::write(folder.path("predicted.bin"), bytemuck::cast_slice(&model)).unwrap();
    let text = folder.python(
        "with edit('a.ms') as table:
    data = table.getcol('DATA')
    name = table.ANTENNA.getcell('NAME', 26)
    print(data.shape, data[5, 1].real.tolist(), name, table.info()['type'])
    subtables = table.getsubtables()
for path in ['a.ms', *subtables]:
    with edit(path) as table:
        required = tables.required_ms_desc('MAIN' if path == 'a.ms' else Path(path).name)
        for name, column in required.items():
            assert name[0] == '_' or table.coldatatype(name) == column['valueType'], (path, name)
for path in subtables:
    with edit(path) as table:
        before, rows = contents(table), table.nrows()
        if rows:
            table.addrows(100)
            for name in table.colnames():
                if table.iscelldefined(name, 0):
                    table.putcell(name, rows + 99, table.getcell(name, 0))
    with edit(path) as table:
        table.removerows(range(rows, table.nrows()))
        assert contents(table) == before, path
assert_model('a.ms', None)
assert_editable('a.ms')",
    );
    assert_eq!(
        text,
        "(702, 3, 4) [2.5, 0.0, 0.0, 1.5] A026 Measurement Set\n"
    );
}

#[test]
#[ignore = "needs WTILE_WSCLEAN"]
fn wsclean_images_and_overwrites_a_predicted_column() {
    let folder = predicted();
    let options = format!("{IMAGE} --data-column MODEL_DATA a.ms");
    folder.run(&format!("image --name ours {options}"));
    folder.wsclean(&format!("-name theirs {options}"));
    assert_same_image(
        &folder.image("theirs-dirty.fits"),
        &folder.image("ours-dirty.fits"),
    );

    let (model, others) = (
        folder.column("a.ms", "MODEL_DATA"),
        folder.other_cells("a.ms"),
    );
    folder.put("a.ms", ("MODEL_DATA", 5), &[3, 4], Complex32::ZERO);
    folder.wsclean("-predict -reorder -name x a.ms");
    assert_same_column(&folder.column("a.ms", "MODEL_DATA"), &model);
    assert!(folder.other_cells("a.ms") == others);
}

#[test]
#[ignore = "needs WTILE_DP3_PYTHON"]
fn dp3_copies_and_updates_a_predicted_column() {
    let folder = predicted();
    let model = folder.column("a.ms", "MODEL_DATA");
    let compact = "msout.uvwcompression=true msout.antennacompression=true";
    let from_model = "msin=a.ms msin.datacolumn=MODEL_DATA steps=[]";
    folder.dp3(&format!("{from_model} msout=b.ms {compact}"));
    assert_eq!(folder.column("b.ms", "DATA"), model);
    for column in ["DATA", "CORRECTED_DATA"] {
        folder.dp3(&format!("{from_model} msout=. msout.datacolumn={column}"));
        assert_eq!(folder.column("a.ms", column), model);
    }
    folder.dp3("msin=b.ms steps=[] msout=. msout.datacolumn=MODEL_DATA msout.storagemanager=dysco");
    folder.run("predict --name x b.ms");
    folder.dp3("msin=b.ms msin.datacolumn=MODEL_DATA steps=[] msout=. msout.datacolumn=COPY");
    assert_same_column(&folder.column("b.ms", "COPY"), &model);
}

#[test]
#[ignore = "needs WTILE_PYTHON and WTILE_DATA"]
fn predicting_into_a_real_set_changes_nothing_else() {
    let archives = names_in(&data("ms"), ".tar.gz");
    assert!(!archives.is_empty());
    for name in archives.iter().map(|file| file.trim_end_matches(".tar.gz")) {
        println!("{name}");
        let (folder, set) = (unpacked(name), format!("{name}.ms"));
        folder.copy(&set, "before.ms");
        let table = Table::open(&folder.path(&set)).unwrap();
        let field = table.read_cell::<i32>("FIELD_ID", 0).unwrap()[0];
        drop(table);
        write_source(&folder, &set, field as usize);
        folder.run(&format!("predict --name x --field {field} {set}"));
        let model = folder.column(&set, "MODEL_DATA");
        assert!(model.iter().any(|value| (value.norm() - 3.0).abs() < 1e-2));
        std::fs::write(folder.path("predicted.bin"), bytemuck::cast_slice(&model)).unwrap();
        folder.python(&format!(
            "assert_whole('{set}', 'before.ms'); assert_model('{set}', None)"
        ));
    }
}

#[test]
#[ignore = "needs WTILE_DATA"]
fn what_a_release_wrote_gives_its_images() {
    let archives = names_in(&data("released"), ".tar.gz");
    assert!(!archives.is_empty());
    for archive in archives {
        let folder = Folder::unpacked(&format!("released/{archive}"));
        let old = archive.trim_end_matches(".tar.gz");
        for (options, expected) in [
            (format!("--aterm-config {old}/field-aterms.cfg"), "field"),
            ("--data-column MODEL_DATA".into(), "predicted"),
        ] {
            folder.run(&format!("image {IMAGE} --name x {options} {old}/field.ms"));
            let expected = folder.image(&format!("{old}/{expected}-dirty.fits"));
            assert_same_image(&folder.image("x-dirty.fits"), &expected);
        }
    }
}
