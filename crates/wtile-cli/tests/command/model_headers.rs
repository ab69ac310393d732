//! Predicting from models whose headers other programs wrote.

use wtile_io::Frame;

use crate::handmade::{floats, unit};
use crate::support::{Folder, assert_same_column, succeeds};
use crate::synthetic::{AT, CENTRE, GRID, Synthetic, point, stokes_i, write_point};

const PREDICT: &str = "predict --name x a.ms";

fn with_set() -> (Folder, Synthetic) {
    let (folder, set) = (Folder::new(), Synthetic::plain());
    set.write(&folder.path("a.ms"));
    (folder, set)
}

/// Each plane has one pixel set. The header is `GRID`'s, but for these cards.
fn write(folder: &Folder, at: [usize; 2], planes: &[f64], cards: &str) {
    let [ra, dec, step] = [CENTRE.ra, CENTRE.dec, GRID.pixel[0]].map(f64::to_degrees);
    let cards = format!(
        "CTYPE1='RA---SIN'; CRVAL1={ra}; CRPIX1=17.; CDELT1=-{step}; \
         CTYPE2='DEC--SIN'; CRVAL2={dec}; CRPIX2=13.; CDELT2={step}; EQUINOX=2000.; {cards}"
    );
    let values = floats(planes.iter().flat_map(|&flux| point(&GRID, at, flux)));
    let bytes = unit(&[GRID.width, GRID.height, planes.len()], &cards, &values);
    std::fs::write(folder.path("x-model.fits"), bytes).unwrap();
}

#[test]
fn w9_one_sky_in_many_headers_gives_one_column() {
    let (folder, set) = with_set();
    let expected = set.predicted(&GRID, |_, _| stokes_i(2.0));
    let icrs = CENTRE.converted(Frame::J2000, Frame::Icrs);
    let [ra, dec] = [icrs.ra, icrs.dec].map(f64::to_degrees);
    let in_icrs = format!("RADESYS='ICRS'; CRVAL1={ra:.12E}; CRVAL2={dec:.12E}");
    for (at, flux, cards, note) in [
        (AT, 2000.0, "BUNIT='mJy/pixel'", ""),
        (AT, 2.0, "BUNIT='JY/BEAM'; BMAJ=0.", "point source"),
        (AT, 2.0, "RADESYS='ICRS'", "taken for their phase centre"),
        (AT, 2.0, &in_icrs, "taken for their phase centre"),
        ([32 - AT[0], AT[1]], 2.0, "PC01_01=-1.", ""),
        ([32 - AT[0], 24 - AT[1]], 2.0, "LONPOLE=0.", ""),
    ] {
        write(&folder, at, &[flux], cards);
        assert!(folder.run(PREDICT).contains(note), "{cards}");
        assert_same_column(&folder.column("a.ms", "MODEL_DATA"), &expected);
    }
}

#[test]
fn w9_a_squeezed_stokes_axis_counts() {
    let (folder, set) = with_set();
    write(
        &folder,
        AT,
        &[2.0],
        "WCSAXES=4; CTYPE4='STOKES'; CRVAL4=4.; CRPIX4=1.",
    );
    folder.run(PREDICT);
    let expected = set.predicted(&GRID, |_, _| vec![(AT, [0.0, 0.0, 0.0, 2.0])]);
    assert_same_column(&folder.column("a.ms", "MODEL_DATA"), &expected);
}

#[test]
fn w9_a_refused_model_leaves_the_set_as_it_was() {
    let (folder, _) = with_set();
    folder.copy("a.ms", "before.ms");
    for (cards, cause) in [
        ("BUNIT='Jy/beam'; BMAJ=0.1", "BUNIT"),
        ("BUNIT='K'", "BUNIT"),
        ("PC001002=0.1", "PC001002"),
        ("EQUINOX=1950.", "EQUINOX = 1950"),
        ("CTYPE3='STOKES'; CRVAL3=-7.; CRPIX3=1.", "STOKES value -7"),
    ] {
        write(&folder, AT, &[1.0], cards);
        folder.refuses(PREDICT, &["x-model.fits", cause]);
    }
    folder.assert_same_files("a.ms", "before.ms");
}

#[test]
fn w9_another_spectral_frame_is_refused_where_it_could_change_a_channels_plane() {
    let (folder, _) = with_set();
    let cube = |cards: &str| {
        let axis = "CTYPE3='FREQ'; CRPIX3=1.; CDELT3=2E6";
        write(&folder, AT, &[1.0, 2.0], &format!("{axis}; {cards}"));
    };
    for cards in [
        "CRVAL3=151.01E6; SPECSYS='TOPOCENT'",
        "CRVAL3=151.5E6; SPECSYS='LSRK'",
    ] {
        cube(cards);
        folder.run(PREDICT);
    }
    for cards in [
        "CRVAL3=151.01E6; SPECSYS='LSRK'",
        "CRVAL3=151.5E6; SPECSYS='SOURCE'",
    ] {
        cube(cards);
        folder.refuses(PREDICT, &["x-model.fits", "SPECSYS", "TOPOCENT"]);
    }
}

#[test]
fn w9_a_model_may_be_gzipped_under_either_name() {
    let (folder, set) = with_set();
    write_point(&folder, "x-model.fits", [150.0, 1.0], 2.0);
    for line in [
        "gzip x-model.fits",
        "cp x-model.fits.gz kept.gz; mv x-model.fits.gz x-model.fits",
    ] {
        succeeds(&mut folder.shell(line));
        folder.run(PREDICT);
        let expected = set.predicted(&GRID, |_, _| stokes_i(2.0));
        assert_same_column(&folder.column("a.ms", "MODEL_DATA"), &expected);
    }
    succeeds(&mut folder.shell("mv kept.gz x-model.fits.gz"));
    folder.refuses(PREDICT, &["both x-model.fits and x-model.fits.gz"]);
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn w9_astropy_may_tile_and_transpose_a_model() {
    let (folder, set) = with_set();
    write_point(&folder, "plain.fits", [150.0, 1.0], 2.0);
    for unit in [
        "fits.CompImageHDU(data, header, compression_type='GZIP_2', quantize_level=0)",
        "fits.CompImageHDU((data * 3).astype('i2'), header); unit.header['BUNIT'] = 'mJy'; unit.header['BSCALE'] = 1000 / 3",
        "fits.ImageHDU(data.T, WCS(header).sub([4, 3, 2, 1]).to_header())",
    ] {
        folder.python(&format!(
            "from astropy.io import fits\nfrom astropy.wcs import WCS\n\
             data, header = fits.getdata('plain.fits', header=True)\nunit = {unit}\n\
             fits.HDUList([fits.PrimaryHDU(), unit]).writeto('x-model.fits', overwrite=True)"
        ));
        folder.run(PREDICT);
        let expected = set.predicted(&GRID, |_, _| stokes_i(2.0));
        assert_same_column(&folder.column("a.ms", "MODEL_DATA"), &expected);
    }
}
