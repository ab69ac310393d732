//! Comparisons with WSClean, run on the spot.

use ndarray::Array2;
use wtile_io::fits::SkyGrid;
use wtile_io::measurement_set::MeasurementSet;

use crate::real_data::{compare, unpacked};
use crate::support::{Folder, TOLERANCE, assert_same_column};
use crate::synthetic::{CIRCULAR, write_model};

const SIMULATE: &str = "simulate a.ms --steps 12 --step-seconds 900 --channels 6 --channel-width 20MHz --ra 30deg --dec -50deg \
                        --noise 1 --source 40asec,-20asec,2,0.5,0.4,-0.3 --source -150asec,90asec,1";

#[test]
#[ignore = "needs WTILE_WSCLEAN"]
fn images_of_a_simulated_set_agree() {
    // WSClean gives empty cells the Briggs value 1, which then dulls its rank filter.
    for options in [
        "--make-psf --weight briggs 0.5 --weighting-rank-filter 0",
        "--weight uniform --super-weight 2.7 --maxuv-l 15000 --weighting-rank-filter 1.5",
        "--weight natural --taper-gaussian 20 --minuv-l 2000",
        "--weight briggs -0.5 --channels-out 2 --weighting-rank-filter 0 --pol iquv",
        "--weight uniform --channels-out 3 --mf-weighting",
        "--weight natural --channel-range 1 4 --pol yy",
        "--weight uniform --shift 02h00m10.5s -50d01m00s --make-psf",
    ] {
        let folder = Folder::new();
        folder.run(SIMULATE);
        let options = format!("--size 256 192 --scale 2.5asec {options} a.ms");
        folder.wsclean(&format!("-reorder -name theirs {options}"));
        folder.run(&format!("image --name ours {options}"));
        let (ours, mut theirs): (Vec<_>, Vec<_>) = folder
            .fits_files()
            .into_iter()
            .partition(|file| file.starts_with("ours"));
        theirs.retain(|file| !file.ends_with("-image.fits"));
        assert_eq!(
            ours,
            Vec::from_iter(theirs.iter().map(|file| file.replace("theirs", "ours")))
        );
        for (ours, theirs) in ours.iter().zip(&theirs) {
            let error = compare(&folder.header(ours), &folder.header(theirs));
            assert!(error <= TOLERANCE, "{options}: {ours} differs by {error:e}");
        }
    }
}

/// Predicts a random model into two copies of a set, with each program.
fn compare_predictions(folder: &Folder, set: &str, pixel_arcsec: f64, pols: &[&str]) {
    let description = MeasurementSet::open(&folder.path(set)).unwrap();
    let pixel = [(pixel_arcsec / 3600.0).to_radians(); 2];
    let grid = SkyGrid {
        width: 128,
        height: 128,
        pixel,
        shift: [0.0; 2],
        centre: description.fields[0].centre,
    };
    for (pol, code) in pols.iter().zip(1..) {
        let pixels = Array2::from_shape_fn((128, 128), |(y, x)| {
            ((y * y * 31 + x * x * x + code) % 101) as f32 - 50.0
        });
        let part = if pols.len() > 1 {
            format!("-{pol}")
        } else {
            String::new()
        };
        let megahertz = [description.windows[0].frequencies[0] / 1e6, 1.0];
        write_model(
            &folder.path(&format!("x{part}-model.fits")),
            grid,
            megahertz,
            code as i32,
            pixels.view(),
        );
    }
    folder.copy(set, "theirs.ms");
    folder.wsclean(&format!(
        "-predict -reorder -pol {} -name x theirs.ms",
        pols.concat()
    ));
    folder.run(&format!("predict --name x {set}"));
    // WSClean 3.6 writes XX, XY, YX and YY in that order, whichever the set has.
    let codes = &description.windows[0].correlations;
    let theirs = folder.column("theirs.ms", "MODEL_DATA");
    let in_order = (theirs.chunks(4)).flat_map(|sample| {
        codes
            .iter()
            .map(|code| sample[(code - CIRCULAR[0]) as usize % 4])
    });
    assert_same_column(&folder.column(set, "MODEL_DATA"), &Vec::from_iter(in_order));
}

#[test]
#[ignore = "needs WTILE_WSCLEAN"]
fn predictions_into_a_simulated_set_agree() {
    for pols in [&["I"][..], &["I", "Q", "U", "V"]] {
        let folder = Folder::new();
        folder.run(SIMULATE);
        compare_predictions(&folder, "a.ms", 2.5, pols);
    }
}

#[test]
#[ignore = "needs WTILE_WSCLEAN and WTILE_DATA"]
fn predictions_into_real_sets_agree() {
    for (set, pixel_arcsec) in [
        ("askap_vela", 4.0),
        ("lofar_generic", 5.7),
        ("wsrt", 20.0),
        ("evla_ka", 0.56),
        ("ovro_lwa", 810.0),
    ] {
        println!("{set}");
        compare_predictions(&unpacked(set), &format!("{set}.ms"), pixel_arcsec, &["I"]);
    }
}
