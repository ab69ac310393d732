//! Imaging columns of other types, and in other programs' storage managers.

use crate::image::natural;
use crate::real_data::{compare, unpacked};
use crate::support::{Folder, TOLERANCE, assert_same_image, image_error};
use crate::synthetic::{GRID, Synthetic, write_point};

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn w3_corrected_data_of_double_precision_is_imaged() {
    let (folder, set) = (Folder::new(), Synthetic::plain());
    set.write(&folder.path("a.ms"));
    folder.python(
        "store('a.ms', columns=['CORRECTED_DATA'], kind='dcomplex')
with edit('a.ms') as table:
    table.putcol('CORRECTED_DATA', -3 * table.getcol('DATA'))",
    );
    assert_eq!(folder.summary(&natural("a.ms"))["column"], "CORRECTED_DATA");
    let expected = set.dirty(&GRID, 0, |_, _| true) * -3.0;
    assert_same_image(&folder.image("x-dirty.fits"), &expected);
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn w3_data_is_never_taken_for_corrected_data_that_cannot_be_read() {
    for storage in ["kind='float'", "filled=slice(0)", "shape=(3, 4)"] {
        let folder = Folder::new();
        Synthetic::plain().write(&folder.path("a.ms"));
        folder.python(&format!(
            "store('a.ms', columns=['CORRECTED_DATA'], {storage})"
        ));
        folder.refuses(&natural("a.ms"), &["a.ms", "CORRECTED_DATA"]);
        assert_eq!(folder.fits_files(), [""; 0]);
        folder.run(&natural("--data-column DATA a.ms"));
    }
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn w3_an_unknown_manager_matters_only_if_its_column_is_needed() {
    let (folder, set) = (Folder::new(), Synthetic::plain());
    set.write(&folder.path("a.ms"));
    folder.python(
        "store('a.ms', 'StokesIStMan', options=DIRECT)
file = Path('a.ms/table.dat')
file.write_bytes(file.read_bytes().replace(b'StokesIStMan', b'UnknownStMan'))",
    );
    folder.run(&natural("a.ms"));
    assert_same_image(
        &folder.image("x-dirty.fits"),
        &set.dirty(&GRID, 0, |_, _| true),
    );
    let causes = ["a.ms", "MODEL_DATA", "UnknownStMan"];
    folder.refuses(&natural("--data-column MODEL_DATA a.ms"), &causes);

    write_point(&folder, "x-model.fits", [150.0, 1.0], 1.0);
    folder.run("predict --name x --model-column OTHER a.ms");
    folder.refuses("predict --name x --interval 0 3 a.ms", &causes);
    folder.run("predict --name x a.ms");
    folder.python("with edit('a.ms') as table: assert bits(table, MODEL) == bits(table, 'OTHER')");
}

#[test]
#[ignore = "needs WTILE_DP3_PYTHON"]
fn w3_what_dp3_has_compressed_images_like_the_original() {
    let folder = Folder::new();
    folder.run("simulate a.ms --steps 4 --channels 8 --source 20asec,-8asec,2 --source 0,30asec,1");
    let image = |set: &str| {
        folder.run(&format!("image --size 64 64 --scale 2asec --name x {set}"));
        folder.image("x-dirty.fits")
    };
    let uses = |set: &str, manager: &str| {
        let description = std::fs::read(folder.path(set).join("table.dat")).unwrap();
        String::from_utf8_lossy(&description).contains(manager)
    };
    folder.dp3(
        "msin=a.ms steps=[] msout=compact.ms msout.storagemanager=stokes_i msout.scalarflags=true \
         msout.uvwcompression=true msout.antennacompression=true",
    );
    for manager in ["StokesIStMan", "UvwStMan", "AntennaPairStMan"] {
        assert!(uses("compact.ms", manager), "{manager}");
    }
    assert_same_image(&image("compact.ms"), &image("a.ms"));

    folder.dp3("msin=a.ms steps=[] msout=dysco.ms msout.storagemanager=dysco");
    folder.dp3("msin=dysco.ms steps=[] msout=expanded.ms");
    assert!(uses("dysco.ms", "DyscoStMan"));
    assert_same_image(&image("dysco.ms"), &image("expanded.ms"));
    // Ten bits leave each value a few thousandths off.
    let error = image_error(image("dysco.ms").view(), image("a.ms").view());
    assert!(error <= 3e-3, "{error}");
}

#[test]
#[ignore = "needs WTILE_WSCLEAN and WTILE_DATA"]
fn w3_a_compressed_set_of_international_lofar_agrees_with_wsclean() {
    let folder = unpacked("lofar_intl_dysco");
    let options = "--size 256 256 --scale 0.05asec --weight natural lofar_intl_dysco.ms";
    folder.run(&format!("image --name ours {options}"));
    folder.wsclean(&format!("-name theirs {options}"));
    let [ours, theirs] =
        ["ours", "theirs"].map(|name| folder.header(&format!("{name}-dirty.fits")));
    let error = compare(&ours, &theirs);
    assert!(error <= TOLERANCE, "{error:e}");
}
