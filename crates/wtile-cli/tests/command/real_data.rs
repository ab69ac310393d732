//! Real Measurement Sets against WSClean's images of them.
//!
//! WTILE_DATA names a folder with ms/cases.tsv, an archive ms/SET.tar.gz for each set, and
//! WSClean's images in ms/expected.

use wtile_io::fits::ImageFile;
use wtile_io::{Direction, Frame};

use crate::outside::data;
use crate::support::{Folder, TOLERANCE, image_error, names_in};

const TEXT_KEYS: &[&str] = &[
    "BUNIT", "BTYPE", "TELESCOP", "OBSERVER", "OBJECT", "CTYPE1", "CTYPE2", "CTYPE3", "CTYPE4",
    "CUNIT1", "CUNIT2", "CUNIT3", "CUNIT4",
];

/// A scratch folder that holds SET.ms.
pub fn unpacked(set: &str) -> Folder {
    Folder::unpacked(&format!("ms/{set}.tar.gz"))
}

/// The sum of the squared differences between a PSF and the beam in a header.
fn beam_misfit(header: &ImageFile, psf: &ImageFile) -> f64 {
    let [major, minor, angle] =
        ["BMAJ", "BMIN", "BPA"].map(|key| header.number(key).unwrap().to_radians());
    let misfit = |((y, x), &value): ((usize, usize), &f32)| {
        let [l, m] = psf.grid.cosines(x, y);
        let (east, north) = (l - psf.grid.shift[0], m - psf.grid.shift[1]);
        let (along, across) = (
            east * angle.sin() + north * angle.cos(),
            east * angle.cos() - north * angle.sin(),
        );
        (0.5f64.powf(4.0 * ((along / major).powi(2) + (across / minor).powi(2))) - f64::from(value))
            .powi(2)
    };
    psf.plane(0, 0).unwrap().indexed_iter().map(misfit).sum()
}

/// A number as WSClean would have it, which gives every centre in J2000.
fn number_in_j2000(image: &ImageFile, key: &str) -> f64 {
    let number = |key| image.number(key).unwrap();
    let [ra, dec] = ["CRVAL1", "CRVAL2"].map(|key| number(key).to_radians());
    let centre = Direction { ra, dec }.converted(Frame::Icrs, Frame::J2000);
    match (image.text("RADESYS"), key) {
        (Some("ICRS"), "CRVAL1") => centre.ra.to_degrees(),
        (Some("ICRS"), "CRVAL2") => centre.dec.to_degrees(),
        (Some("ICRS"), "EQUINOX") => 2000.0,
        _ => number(key),
    }
}

/// Compares an image with WSClean's, header and all, and returns the error of its pixels.
pub fn compare(ours: &ImageFile, theirs: &ImageFile) -> f64 {
    let file = ours.path().display();
    // WSClean dates a PSF to the start of the Julian calendar.
    let date = Some("DATE-OBS").filter(|key| theirs.text(key) != Some("1858-11-17T00:00:00.0"));
    for key in TEXT_KEYS.iter().copied().chain(date) {
        assert_eq!(ours.text(key), theirs.text(key), "{key} of {file}");
    }
    let axes = (1..=4).flat_map(|axis| {
        ["NAXIS", "CRPIX", "CRVAL", "CDELT"].map(|key| (format!("{key}{axis}"), 1e-12))
    });
    let others = [("BITPIX", 0.0), ("EQUINOX", 0.0), ("WSCIMGWG", 1e-5)];
    for (key, tolerance) in axes.chain(others.map(|(key, tolerance)| (key.to_owned(), tolerance))) {
        let [found, expected] = [ours, theirs].map(|image| number_in_j2000(image, &key));
        assert!(
            (found - expected).abs() <= tolerance * expected.abs(),
            "{key} of {file}: {found} is not {expected}"
        );
    }
    assert_eq!(
        ours.number("BMAJ") == Some(0.0),
        theirs.number("BMAJ") == Some(0.0),
        "BMAJ of {file}"
    );
    if file.to_string().ends_with("-psf.fits") {
        // WSClean's fit can stop short of the least squares, so ours need only be no worse.
        let [found, expected] = [ours, theirs].map(|header| beam_misfit(header, theirs));
        println!("{file}: the beam's squared misfit is {found:.4}, and WSClean's {expected:.4}");
        assert!(found <= expected * (1.0 + 1e-6));
    }
    image_error(
        ours.plane(0, 0).unwrap().view(),
        theirs.plane(0, 0).unwrap().view(),
    )
}

#[test]
#[ignore = "needs WTILE_DATA"]
fn cases_agree_with_wsclean() {
    let table = std::fs::read_to_string(data("ms/cases.tsv")).unwrap();
    let cases: Vec<Vec<_>> = table
        .lines()
        .skip(1)
        .map(|line| line.split('\t').collect())
        .collect();
    let mut errors = Vec::new();
    for case in &cases {
        let [name, set, arguments] = case[..] else {
            panic!("{case:?} is not a case")
        };
        let folder = unpacked(set);
        let summary = folder.summary(&format!("image {arguments} --name {name} {set}.ms"));

        // A file belongs to the case with the longest name that starts its own.
        let owner = |file: &str| {
            cases
                .iter()
                .map(|case| case[0])
                .filter(|name| file.starts_with(&format!("{name}-")))
                .max_by_key(|name| name.len())
        };
        let mut expected = names_in(&data("ms/expected"), ".fits");
        expected.retain(|file| owner(file) == Some(name));
        assert_eq!(folder.fits_files(), expected);
        // WSClean says TOPOCENT whatever the set does.
        let spectral_system = match set {
            "lwasv_nan" => Some("SOURCE"),
            "ovro_lwa" => Some("LSRK"),
            "lofar_bda" => None,
            _ => Some("TOPOCENT"),
        };
        for file in expected {
            assert_eq!(folder.header(&file).text("SPECSYS"), spectral_system);
            let error = compare(
                &folder.header(&file),
                &ImageFile::open(&data("ms/expected").join(&file)).unwrap(),
            );
            println!("{file:32} {error:.1e} on {}", summary["backend"]);
            errors.push(error);
        }
    }
    assert!(!errors.is_empty() && errors.iter().all(|&error| error <= TOLERANCE));
}

#[test]
#[ignore = "needs WTILE_DATA"]
fn the_vela_pulsar_has_its_flux() {
    let folder = unpacked("askap_vela");
    folder.run("image --size 512 512 --scale 4asec --weight natural askap_vela.ms");
    let peak = folder
        .image("wtile-dirty.fits")
        .fold(0.0, |peak, &value| value.max(peak));
    println!("the pulsar's peak is {peak}");
    assert!((peak - 1.5206).abs() <= 2e-4);
}

#[test]
#[ignore = "needs WTILE_DATA"]
fn f1_real_sets_without_usable_data_are_errors() {
    unpacked("meerkat_flagged").refuses(
        "image --size 128 128 --scale 2asec meerkat_flagged.ms",
        &["flagged", "--field 0"],
    );
    unpacked("alma_2corr").refuses("image --field 0 alma_2corr.ms", &["no rows", "--field 2"]);
}
