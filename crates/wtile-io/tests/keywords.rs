//! Each keyword that changes the meaning of a FITS file's pixels is honoured, or refused by name.

mod handmade;

use std::io::Write;

use handmade::{floats, unit};
use ndarray::Array2;
use tempfile::NamedTempFile;
use wtile_io::fits::{ImageFile, ScreenFile, ScreenKind};
use wtile_io::{Direction, Frame};

const SKY: &str = "CTYPE1='RA---SIN'; CRVAL1=10.; CRPIX1=2.; CDELT1=-0.01; \
                   CTYPE2='DEC--SIN'; CRVAL2=30.; CRPIX2=1.; CDELT2=0.01";

fn saved(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

/// The values count the pixels as they are stored.
fn counting(lengths: &[usize], cards: &str) -> Vec<u8> {
    let values = (0..lengths.iter().product::<usize>()).map(|index| index as f32);
    unit(lengths, &format!("{SKY}; {cards}"), &floats(values))
}

fn header(lengths: &[usize], cards: &str) -> wtile_io::Result<ImageFile> {
    ImageFile::open(saved(&counting(lengths, cards)).path())
}

fn first_plane(bytes: &[u8]) -> Array2<f32> {
    let file = saved(bytes);
    ImageFile::open(file.path()).unwrap().plane(0, 0).unwrap()
}

#[track_caller]
fn assert_names<T: std::fmt::Debug>(outcome: wtile_io::Result<T>, cards: &str) {
    let (message, key) = (
        outcome.expect_err(cards).to_string(),
        cards.split('=').next().unwrap(),
    );
    assert!(message.contains(key), "{message} lacks {key}");
}

#[test]
fn w9_what_cannot_be_honoured_is_refused_by_its_own_spelling() {
    for cards in [
        "CROTA2=20.",
        "CROTA1=20.",
        "CROTA3=1.",
        "PC1_2=0.1",
        "PC01_02=0.1",
        "PC002001=0.1",
        "PC1_3=0.1",
        "PC3_1=0.1",
        "CD001002=1E-3; CD001001=-0.01; CD002002=0.01",
        "CD1_1=-0.02; CD2_2=0.02; PC1_1=1.",
        "CROTA2=90.; PC1_1=1.",
        "PC1_1=1.; PC01_01=2.",
        "LONPOLE=150.",
        "LONGPOLE=150.",
        "PV1_3=150.",
        "PV1_1=5.",
        "PV1_2=80.",
        "PV2_1=0.1",
        "PV02_02=0.1",
        "PV2_5=0.1",
        "PROJP1=0.1",
        "CTYPE1='RA---TAN'; CTYPE2='DEC--TAN'",
        "CTYPE1='RA---NCP'; CTYPE2='DEC--NCP'",
        "CTYPE1='RA---CAR'; CTYPE2='DEC--CAR'",
        "CTYPE1='GLON-SIN'; CTYPE2='GLAT-SIN'",
        "CTYPE1='RA---SIN-SIP'; CTYPE2='DEC--SIN-SIP'",
        "CTYPE2='DEC--TAN'",
        "A_ORDER=2",
        "CPDIS1='LOOKUP'",
        "CQDIS2='TPD'",
        "D2IMDIS1='LOOKUP'",
        "CUNIT1='Hz'",
        "CDELT1=0.",
        "CDELT1=",
        "CRPIX2=",
        "CRVAL1='10.'",
        "CRVAL2=91.",
        "BSCALE='2'",
        "EQUINOX=1975.",
        "EPOCH=1900.",
        "EQUINOX=1950.; RADESYS='FK5'",
        "RADESYS='GAPPT'",
        "RADECSYS='FK4-NO-E'",
        "CTYPE3='TIME'",
        "CTYPE3='FREQ-LOG'",
        "CTYPE3='FREQ-TAB'",
        "CTYPE3='WAVE'",
        "CTYPE3='VRAD'",
        "CTYPE3='VOPT'; RESTFRQ=1E9",
        "CTYPE4='FREQ'; CTYPE3='FREQ'",
        "CUNIT3='deg'; CTYPE3='FREQ'",
        "CRVAL4=1.5; CTYPE4='STOKES'",
        "POLCCONV='COSMO'; CTYPE4='STOKES'; CRVAL4=3.; CRPIX4=1.",
    ] {
        assert_names(
            header(&[4, 3, 2], &format!("CTYPE3='FREQ'; {cards}")),
            cards,
        );
    }
}

#[test]
fn w9_reflections_and_quarter_turns_are_undone() {
    // Each with the pixels east and north of the tangent point of the one stored at x = 3, y = 1.
    for (cards, expected) in [
        (
            "LONPOLE=180.; LATPOLE=30.; PV2_1=0.; PV2_2=0.; CROTA2=0.; PC1_1=1.",
            [-2, 1],
        ),
        ("PC1_2A=0.5; CTYPE1A='GLON-TAN'", [-2, 1]),
        ("CUNIT1='arcsec'; CDELT1=-36.; CRVAL1=36000.", [-2, 1]),
        ("CDELT1=; CDELT2=; CD001001=-0.01; CD002002=0.01", [-2, 1]),
        ("CDELT1=0.01", [2, 1]),
        ("PC02_02=-1.", [-2, -1]),
        ("PC001001=2.; CDELT1=-0.005", [-2, 1]),
        ("CROTA2=180.", [2, -1]),
        ("CROTA2=90.", [-1, -2]),
        ("LONPOLE=90.", [-1, -2]),
        ("PC1_1=0.; PC2_2=0.; PC1_2=1.; PC2_1=1.", [-1, 2]),
        ("CTYPE1='DEC--SIN'; CTYPE2='RA---SIN'", [1, -2]),
        ("CRVAL2=90.", [2, -1]),
        ("CRVAL2=90.; LONPOLE=180.", [-2, 1]),
        ("CRVAL2=90.; ORIGIN='wtile 0.1.0'", [-2, 1]),
        ("CRVAL2=-90.", [-2, 1]),
    ] {
        let (grid, plane) = (
            header(&[4, 3], cards).unwrap().grid,
            first_plane(&counting(&[4, 3], cards)),
        );
        let ((y, x), _) = plane
            .indexed_iter()
            .find(|(_, value)| **value == 7.0)
            .unwrap();
        for (found, expected) in grid.cosines(x, y).into_iter().zip(expected) {
            assert!(
                (found.to_degrees() / 0.01 - f64::from(expected)).abs() < 1e-9,
                "{cards}"
            );
        }
    }
}

#[test]
fn w9_the_frame_has_the_standards_defaults() {
    for (cards, frame) in [
        ("", Frame::Icrs),
        ("RADESYS='ICRS'; EQUINOX=2000.", Frame::Icrs),
        ("EQUINOX=2000", Frame::J2000),
        ("EQUINOX='J2000'", Frame::J2000),
        ("RADESYS='FK5'", Frame::J2000),
        ("EQUINOX=2000.; EPOCH=1950.", Frame::J2000),
        ("EPOCH=1950.", Frame::B1950),
        ("RADECSYS='FK4'", Frame::B1950),
    ] {
        assert_eq!(
            header(&[4, 3], cards).unwrap().sky().frame,
            frame,
            "{cards}"
        );
    }
}

#[test]
fn w9_fluxes_may_have_any_spelling_and_prefix() {
    let flux = |cards: &str| header(&[4, 3], cards).unwrap().flux_unit();
    for (cards, janskys, per_beam) in [
        ("", 1.0, false),
        ("BUNIT='JY/PIXEL'; BMAJ=0.1", 1.0, false),
        ("BUNIT='Jy'", 1.0, false),
        ("BUNIT='Jy pixel-1'", 1.0, false),
        ("BUNIT='Jy.pix**(-1)'", 1.0, false),
        ("BUNIT='mJy / pix'", 1e-3, false),
        ("BUNIT='uJy/pixel'", 1e-6, false),
        ("BUNIT='MJy/pixel'", 1e6, false),
        ("BUNIT='JY/BEAM'; BMAJ=0.", 1.0, true),
        ("BUNIT='JY/BEAM'; BMAJ=0.1; ORIGIN='wtile 0.1.0'", 1.0, true),
    ] {
        let unit = flux(cards).unwrap();
        assert_eq!(
            (unit.janskys, unit.per_beam),
            (janskys, per_beam),
            "{cards}"
        );
    }
    for cards in [
        "BUNIT='K'",
        "BUNIT='MJy/sr'",
        "BUNIT='Jy/arcsec2'",
        "BUNIT='MJY/PIXEL'",
        "BUNIT='Jy/pixel.km/s'",
        "BUNIT='1e-3 Jy'",
        "BUNIT='JY/BEAM'; BMAJ=0.1; ORIGIN='WSClean'",
        "BUNIT='Jy/beam'; CASAMBM=T",
    ] {
        assert_names(flux(cards), cards);
    }
}

#[test]
fn w9_spectral_axes_become_frequencies() {
    for (cards, planes, first, step) in [
        (
            "CTYPE3='FREQ'; CUNIT3='GHz'; CRVAL3=1.; CDELT3=0.1; PC03_03=2.",
            2,
            1e9,
            2e8,
        ),
        ("CTYPE3='FREQ-LSR'; CRVAL3=1E9; CDELT3=1E3", 2, 1e9, 1e3),
        (
            "CTYPE3='VRAD'; CUNIT3='km/s'; CRVAL3=29979.2458; CDELT3=299.792458; RESTFREQ=1E9",
            2,
            9e8,
            -1e6,
        ),
        (
            "CTYPE3='VOPT-F2W'; CRVAL3=299792458.; CDELT3=299792.458; RESTFRQ=1E9",
            2,
            5e8,
            -2.5e5,
        ),
        (
            "CTYPE3='WAVE'; CUNIT3='cm'; CRVAL3=29.9792458; CDELT3=0.299792458",
            1,
            1e9,
            -1e7,
        ),
    ] {
        let file = header(&[4, 3, planes], &format!("CRPIX3=1.; {cards}")).unwrap();
        let axis = file.frequencies.unwrap();
        assert!(
            (axis.first - first).abs() < 1e-3 && (axis.step - step).abs() < 1e-3,
            "{cards}: {axis:?}"
        );
    }
}

#[test]
fn w9_squeezed_axes_keep_their_values() {
    let cards =
        "WCSAXES=4; CTYPE3='FREQ'; CRVAL3=1E9; CRPIX3=1.; CTYPE4='STOKES'; CRVAL4=3.; CRPIX4=0.";
    let file = header(&[4, 3], cards).unwrap();
    assert_eq!(
        (file.frequencies.unwrap().first, file.stokes),
        (1e9, vec![4])
    );
}

#[test]
fn w9_pixels_are_found_however_they_are_stored() {
    let plain = counting(&[4, 3], "");
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&plain).unwrap();
    let gzip = gzip.finish().unwrap();
    let doubles = Vec::from_iter((0..12).flat_map(|value| f64::from(value).to_be_bytes()));
    let extension = |cards: &str| {
        counting(
            &[4, 3],
            &format!("XTENSION='IMAGE   '; PCOUNT=0; GCOUNT=1; {cards}"),
        )
    };
    for bytes in [
        &gzip,
        &unit(&[4, 3], &format!("{SKY}; BITPIX=-64"), &doubles),
        &[unit(&[], "", &[]), extension("")].concat(),
        &[unit(&[], SKY, &[]), extension("INHERIT=T; CRVAL1=")].concat(),
    ] {
        assert_eq!(first_plane(bytes), first_plane(&plain));
    }
    let two = [unit(&[], "", &[]), extension(""), extension("")].concat();
    assert_names(ImageFile::open(saved(&two).path()), "XTENSION");
    assert!(ImageFile::open(saved(&gzip[..gzip.len() / 2]).path()).is_err());

    let shorts = Vec::from_iter((0..12).flat_map(i16::to_be_bytes));
    let scaled = first_plane(&unit(
        &[4, 3],
        &format!("{SKY}; BITPIX=16; BSCALE=0.5; BZERO=1; BLANK=1"),
        &shorts,
    ));
    assert!(scaled[[0, 1]].is_nan() && scaled[[1, 3]] == 4.5);
}

#[test]
fn w6_a_screens_axes_may_be_in_any_order_or_absent() {
    let cards = "CTYPE1='TIME'; CUNIT1='min'; CRVAL1=2.; CRPIX1=1.; CDELT1=5.; MJDREF=50000.; BUNIT='mTECU'; \
                 CTYPE3='ANTENNA'; CTYPE4='RA---SIN'; CRVAL4=10.; CRPIX4=1.; CDELT4=-0.01";
    let saved = saved(&counting(&[2, 3, 5, 4], cards));
    let file = ScreenFile::open(saved.path(), ScreenKind::Tec).unwrap();
    assert_eq!(
        (file.times.first, file.times.step),
        (50_000.0 * 86_400.0 + 120.0, 300.0)
    );
    assert_eq!((file.antennas, file.frequencies.len), (5, 1));
    let planes = file.planes(1, 0, 2).unwrap();
    assert_eq!(planes.dim(), (1, 3, 4));
    for ((_, y, x), &value) in planes.indexed_iter() {
        assert_eq!(value, (1 + 2 * y + 6 * 2 + 30 * x) as f32 * 1e-3);
    }
}

#[test]
fn w6_a_screens_keywords_are_refused_by_name() {
    for cards in [
        "TIMESYS='TAI'",
        "JDREF=2400000.",
        "TIMEOFFS=5.",
        "CUNIT3='Hz'",
        "BUNIT='rad'",
        "CTYPE3='STOKES'",
        "CDELT3=-1.; CTYPE3='ANTENNA'",
        "A_ORDER=2",
    ] {
        let file = saved(&counting(&[4, 3, 2], &format!("CTYPE3='TIME'; {cards}")));
        assert_names(ScreenFile::open(file.path(), ScreenKind::Tec), cards);
    }
}

#[test]
fn w9_a_centre_is_the_phase_centre_as_far_as_its_header_can_say() {
    let centre = Direction {
        ra: 187.705_930_754_321_98f64.to_radians(),
        dec: 30f64.to_radians(),
    };
    let offset = |cards: &str, frame| {
        let file = header(&[4, 3], &format!("CDELT1=-1E-9; CDELT2=1E-9; {cards}")).unwrap();
        file.sky().offset_from(centre, frame)
    };
    assert_eq!(
        offset("CRVAL1=1.877059307543E+02", Frame::Icrs),
        Some([0.0; 2])
    );
    assert_eq!(
        offset("CRVAL1=-1.722940692457E+02", Frame::J2000),
        Some([0.0; 2])
    );
    let [_, m] = offset(
        "CRVAL1=1.877059307543E+02; CRVAL2=30.000000012",
        Frame::Icrs,
    )
    .unwrap();
    assert!((m.to_degrees() - 1.2e-8).abs() < 1e-13);
    assert_eq!(offset("CRVAL1=187.706", Frame::Icrs), None);
    assert_eq!(
        offset("CRVAL1=1.877059307543E+02; EPOCH=1950.", Frame::J2000),
        None
    );
}

#[test]
fn w9_near_a_pole_only_an_imagers_own_j2000_has_the_north_of_icrs() {
    let centre = Direction {
        ra: 1.0,
        dec: 89.9999f64.to_radians(),
    };
    let biased = centre.converted(Frame::Icrs, Frame::J2000);
    let [ra, dec] = [biased.ra, biased.dec].map(f64::to_degrees);
    let offset = |origin: &str| {
        let cards = format!("CRVAL1={ra}; CRVAL2={dec}; EQUINOX=2000.; ORIGIN='{origin}'");
        header(&[64, 64], &cards)
            .unwrap()
            .sky()
            .offset_from(centre, Frame::Icrs)
    };
    assert_eq!(
        [offset("wtile 0.1.0"), offset("other")],
        [Some([0.0; 2]), None]
    );
}
