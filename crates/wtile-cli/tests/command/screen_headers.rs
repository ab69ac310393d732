//! Screens with headers of their own, and screens that do not cover the data.

use std::f64::consts::TAU;

use wtile_io::Direction;

use crate::handmade::{floats, unit};
use crate::support::{Folder, assert_same_column, column_error};
use crate::synthetic::{
    AT, CENTRE, FIRST_TIME, GRID, Synthetic, point, stokes_i, write_model, write_point,
};

const PREDICT: &str = "predict --name x --aterm-config terms.cfg a.ms";
const PIXELS: usize = 24;
const PIXEL: f64 = 4e-3;
const MATRIX: &str = "CTYPE3='MATRIX'";

fn with_model(kind: &str, files: &str) -> (Folder, Synthetic) {
    let (folder, set) = (Folder::new(), Synthetic::plain());
    set.write(&folder.path("a.ms"));
    write_point(&folder, "x-model.fits", [150.0, 1.0], 1.0);
    let config = format!("aterms = [ mine ]\nmine.type = {kind}\nmine.images = [ {files} ]");
    std::fs::write(folder.path("terms.cfg"), config).unwrap();
    (folder, set)
}

/// `value` is given the index of a plane, and a pixel's direction.
fn write(
    folder: &Folder,
    name: &str,
    centre: Direction,
    (lengths, cards): (&[usize], &str),
    value: impl Fn(usize, Direction) -> f64,
) {
    let [ra, dec, step] = [centre.ra, centre.dec, PIXEL].map(f64::to_degrees);
    let cards = format!(
        "CTYPE1='RA---SIN'; CRVAL1={ra}; CRPIX1=13.; CDELT1=-{step}; \
         CTYPE2='DEC--SIN'; CRVAL2={dec}; CRPIX2=13.; CDELT2={step}; EQUINOX=2000.; {cards}"
    );
    let pixels = ndarray::indices((lengths.iter().product::<usize>(), PIXELS, PIXELS)).into_iter();
    let values = pixels.map(|(plane, y, x)| {
        value(
            plane,
            centre.at_cosines((12.0 - x as f64) * PIXEL, (y as f64 - 12.0) * PIXEL),
        ) as f32
    });
    let bytes = unit(&[&[PIXELS; 2], lengths].concat(), &cards, &floats(values));
    std::fs::write(folder.path(name), bytes).unwrap();
}

/// A real gain, which changes by a hundredth from each of the image's pixels to the next.
fn gain([l, m]: [f64; 2]) -> f64 {
    1.0 + 0.2 * (90.0 * l + 0.3).sin() + 8.0 * m
}

fn part_of_gain(plane: usize, direction: Direction) -> f64 {
    let [l, m, _] = CENTRE.cosines_of(direction);
    [gain([l, m]), 0.0][plane % 2]
}

fn assert_gain_at_source(folder: &Folder, set: &Synthetic) {
    folder.run(PREDICT);
    let power = gain(GRID.cosines(AT[0], AT[1])).powi(2);
    let expected = set.predicted(&GRID, |_, _| stokes_i(power));
    assert_same_column(&folder.column("a.ms", "MODEL_DATA"), &expected);
}

#[test]
fn w6_a_screen_about_any_point_with_no_antenna_frequency_or_time_axis_is_applied() {
    let (folder, set) = with_model("diagonal", "s.fits");
    for centre in [CENTRE, CENTRE.at_cosines(0.021, -0.017)] {
        write(&folder, "s.fits", centre, (&[4], MATRIX), part_of_gain);
        assert_gain_at_source(&folder, &set);
    }
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn w6_a_screen_lies_where_astropy_puts_it() {
    let (folder, set) = with_model("diagonal", "s.fits");
    for (projection, keys) in [
        ("TAN", "CROTA2=35"),
        ("ARC", "LONPOLE=120, CDELT1=0.25"),
        ("STG", "PC01_02=0.3, RADESYS='ICRS'"),
        ("ZEA", "RADESYS='FK4', EQUINOX=1950"),
        ("NCP", ""),
        ("SIN", "PV2_1=0.7, PV2_2=-0.4, LONPOLE=200"),
    ] {
        folder.python(&format!(
            "from astropy.io import fits\nfrom astropy.wcs import WCS\n\
             header = fits.Header(dict(CTYPE1='RA---{projection}', CTYPE2='DEC--{projection}', \
             CRVAL1=58.0, CRVAL2=-28.0, CRPIX1=16, CRPIX2=17, CDELT1=-0.25, CDELT2=0.25, \
             EQUINOX=2000) | dict({keys}))\n\
             sky = WCS(header).pixel_to_world(*np.indices((32, 32))[::-1])\n\
             from astropy.coordinates import FK5\nsky = sky.transform_to(FK5(equinox='J2000'))\n\
             ra, dec, centre = sky.ra.rad - {}, sky.dec.rad, {}\n\
             l = np.cos(dec) * np.sin(ra)\n\
             m = np.sin(dec) * np.cos(centre) - np.cos(dec) * np.sin(centre) * np.cos(ra)\n\
             gain = 1 + 0.2 * np.sin(90 * l + 0.3) + 8 * m\n\
             header['CTYPE3'] = 'MATRIX'\n\
             fits.writeto('s.fits', np.array([gain, 0 * l] * 2), header, overwrite=True)",
            CENTRE.ra, CENTRE.dec
        ));
        assert_gain_at_source(&folder, &set);
    }
}

#[test]
fn w6_a_screen_that_misses_the_image_antennas_or_band_is_refused_before_any_writing() {
    let (folder, _) = with_model("diagonal", "s.fits");
    folder.copy("a.ms", "before.ms");
    let band = "CTYPE4='FREQ'; CRPIX4=1.; CRVAL4=150E6; CDELT4=2E6";
    for (centre, length, cards, cause) in [
        (
            CENTRE.at_cosines(0.04, 0.0),
            1,
            "",
            "does not cover the image",
        ),
        (CENTRE, 1, "CRPIX1=1.", "the screen covers only"),
        (CENTRE, 4, "CTYPE4='ANTENNA'", "has 4 antennas"),
        (CENTRE, 2, band, "has a channel at 155000000 Hz"),
    ] {
        write(
            &folder,
            "s.fits",
            centre,
            (&[4, length], &format!("{MATRIX}; {cards}")),
            part_of_gain,
        );
        folder.refuses(PREDICT, &["the term mine", "s.fits", cause]);
    }
    folder.assert_same_files("a.ms", "before.ms");
    folder.run(&format!("{PREDICT} --channel-range 0 5"));
}

fn write_times(folder: &Folder, name: &str, planes: usize, start: f64, step: f64) {
    let cards = format!(
        "CTYPE3='TIME'; CRPIX3=1.; CRVAL3={:?}; CDELT3={step:?}",
        FIRST_TIME + start
    );
    write(folder, name, CENTRE, (&[planes], &cards), |_, _| 0.0);
}

#[test]
fn w6_rows_in_a_gap_between_files_are_refused_with_their_date() {
    let (folder, _) = with_model("tec", "early.fits, late.fits");
    folder.copy("a.ms", "before.ms");
    for (planes, start) in [(2, -10.0), (1, 0.0)] {
        write_times(&folder, "early.fits", planes, start, 10.0);
        write_times(&folder, "late.fits", planes, 50.0, 10.0);
        let date = wtile_io::utc_text(FIRST_TIME + 20.0).unwrap();
        folder.refuses(
            PREDICT,
            &["the term mine", "early.fits", &format!("rows at {date}")],
        );
    }
    folder.assert_same_files("a.ms", "before.ms");
    folder.run(&format!("{PREDICT} --interval 4 6"));
}

#[test]
fn w6_a_lone_plane_from_another_day_is_noted() {
    let (folder, _) = with_model("tec", "s.fits");
    write_times(&folder, "s.fits", 1, 86_400.0, 300.0);
    assert!(folder.run(PREDICT).contains("serves all times"));
}

#[test]
fn w6_planes_that_no_row_uses_are_not_measured() {
    let (folder, set) = with_model("diagonal", "s.fits");
    let cards = format!("{MATRIX}; CTYPE4='TIME'; CRPIX4=2.; CRVAL4={FIRST_TIME:?}; CDELT4=1000.");
    let rough_elsewhere = |plane, direction: Direction| match plane / 4 {
        1 => part_of_gain(plane, direction),
        _ => (1e6 * direction.ra).sin(),
    };
    write(
        &folder,
        "s.fits",
        CENTRE,
        (&[4, 3], &cards),
        rough_elsewhere,
    );
    assert_gain_at_source(&folder, &set);
    let plan = || folder.run(&format!("{PREDICT} --dry-run --host-memory 1G"));
    let subgrids = |plan: String| {
        Vec::from_iter(
            plan.lines()
                .filter(|line| line.contains("subgrid"))
                .map(String::from),
        )
    };
    let with_rough = subgrids(plan());
    write(&folder, "s.fits", CENTRE, (&[4, 3], &cards), part_of_gain);
    assert!(!with_rough.is_empty());
    assert_eq!(with_rough, subgrids(plan()));
}

/// The source lies at the image's edge, and the screens reach well beyond it.
#[test]
fn w6_a_mirrored_screen_gives_what_an_upright_one_does() {
    let (folder, _) = with_model("diagonal", "s.fits");
    let edge = point(&GRID, [1, 12], 1.0);
    write_model(
        &folder.path("x-model.fits"),
        GRID,
        [150.0, 1.0],
        1,
        edge.view(),
    );
    let [ra, dec] = [CENTRE.ra, CENTRE.dec].map(f64::to_degrees);
    // Coarser and finer than the image's pixels, each with a ripple of so many of its own.
    for (pixels, step, period) in [(33, 3e-3, 3.5), (129, 5e-4, 40.0)] {
        let columns = [1.0, -1.0].map(|sign: f64| {
            let (middle, degrees) = ((pixels / 2) as f64, f64::to_degrees(step));
            let cards = format!(
                "CTYPE1='RA---SIN'; CRVAL1={ra}; CRPIX1={0}.; CDELT1={1}; CTYPE2='DEC--SIN'; \
                 CRVAL2={dec}; CRPIX2={0}.; CDELT2={degrees}; EQUINOX=2000.; {MATRIX}",
                middle + 1.0,
                sign * degrees
            );
            let values = ndarray::indices((4, pixels, pixels))
                .into_iter()
                .map(|(plane, _, x)| {
                    let turns = sign * (x as f64 - middle) / period;
                    [1.0 + 0.1 * (TAU * turns + 1.0).sin(), 0.0][plane % 2] as f32
                });
            let bytes = unit(&[pixels, pixels, 4], &cards, &floats(values));
            std::fs::write(folder.path("s.fits"), bytes).unwrap();
            folder.run(PREDICT);
            folder.column("a.ms", "MODEL_DATA")
        });
        let error = column_error(&columns[0], &columns[1]);
        assert!(error < 1e-3, "{error} with {pixels} pixels");
    }
}
