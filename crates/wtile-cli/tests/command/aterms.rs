//! Imaging and predicting through screens.

use ndarray::{Array6, Axis, s};
use num_complex::Complex32;
use wtile_io::Direction;
use wtile_io::fits::{LinearAxis, Screen, ScreenFile, ScreenKind, SkyGrid};
use wtile_io::measurement_set::Row;

use crate::image::natural;
use crate::support::{Folder, assert_same_column, assert_same_image, image_error, succeeds};
use crate::synthetic::{CIRCULAR, GRID, Synthetic, point, window, write_model};

/// The source lies where the power beam is 23%, in pixel `AT` of `IMAGE`.
const SIMULATE: &str = "simulate a.ms --steps 6 --step-seconds 600 --tec-interval 1200 --channels 2 --channel-width 10MHz \
                        --source 80asec,-60asec,2,0.5,-0.4,0.2 --beam 137.5asec --tec-phase 0.7 --screen-width 900asec";
const IMAGE: &str = "image --size 128 128 --scale 2asec --weight natural a.ms";
const AT: [usize; 2] = [24, 34];
const STOKES: [(&str, f32); 4] = [("I", 2.0), ("Q", 0.5), ("U", -0.4), ("V", 0.2)];

fn tec_screen(folder: &Folder) -> Screen {
    ScreenFile::open(&folder.path("a-tec.fits"), ScreenKind::Tec)
        .unwrap()
        .read()
        .unwrap()
}

fn simulated() -> Folder {
    let folder = Folder::new();
    folder.run(SIMULATE);
    folder
}

#[test]
fn a_polarised_source_comes_back_through_a_beam_and_an_ionosphere() {
    let folder = simulated();
    let at_source = |file: &str| folder.image(file)[[AT[1], AT[0]]];
    folder.run(&format!("{IMAGE} --name plain"));
    assert!(
        at_source("plain-dirty.fits") < 0.8 * 0.23 * 2.0,
        "the ionosphere must smear the source"
    );

    folder.run(&format!(
        "{IMAGE} --name x --pol iquv --make-psf --aterm-config a-aterms.cfg"
    ));
    for (name, flux) in STOKES {
        let found = at_source(&format!("x-{name}-dirty-pb.fits"));
        assert!((found - flux).abs() <= 0.005 * 2.0, "{name}: {found}");
    }
    assert!(
        (at_source("x-I-beam.fits") - 0.231).abs() < 0.002,
        "{}",
        at_source("x-I-beam.fits")
    );
    assert!((folder.image("x-psf.fits")[[64, 64]] - 1.0).abs() < 1e-6);

    folder.run(&format!(
        "{IMAGE} --name y --channels-out 2 --aterm-config a-aterms.cfg"
    ));
    assert_same_image(
        &folder.image("y-MFS-dirty.fits"),
        &folder.image("x-I-dirty.fits"),
    );
    assert!((at_source("y-MFS-dirty-pb.fits") - 2.0).abs() <= 0.01);
}

#[test]
fn predicting_through_the_screens_gives_the_simulated_data() {
    let folder = simulated();
    let centre = tec_screen(&folder).grid.centre;
    let grid = SkyGrid {
        width: 128,
        height: 128,
        pixel: [(2f64 / 3600.0).to_radians(); 2],
        shift: [0.0; 2],
        centre,
    };
    for ((name, flux), code) in STOKES.into_iter().zip(1..) {
        write_model(
            &folder.path(&format!("x-{name}-model.fits")),
            grid,
            [1400.0, 1.0],
            code,
            point(&grid, AT, flux.into()).view(),
        );
    }
    folder.run("predict --name x --aterm-config a-aterms.cfg a.ms");
    // A lone source is promised to 10 times the accuracy, in every visibility.
    for (found, expected) in folder
        .column("a.ms", "MODEL_DATA")
        .iter()
        .zip(folder.column("a.ms", "DATA"))
    {
        assert!(
            (found - expected).norm() <= 1e-3 * 2.0 * 0.231,
            "{found} is not {expected}"
        );
    }
}

#[test]
fn files_join_along_time_in_any_order() {
    let folder = simulated();
    let screen = tec_screen(&folder);
    for (name, planes) in [("early.fits", 0..2), ("late.fits", 2..3)] {
        let times = LinearAxis {
            first: screen.times.values().nth(planes.start).unwrap(),
            len: planes.len(),
            ..screen.times
        };
        let values = screen.values.slice_axis(Axis(0), planes.into()).to_owned();
        Screen {
            times,
            values,
            ..screen.clone()
        }
        .write(&folder.path(name))
        .unwrap();
    }
    let image = |files: &str| {
        std::fs::write(
            folder.path("terms.cfg"),
            format!("aterms = [ tec ]\ntec.images = [ {files} ]"),
        )
        .unwrap();
        folder.run(&format!("{IMAGE} --name x --aterm-config terms.cfg"));
        folder.image("x-dirty.fits")
    };
    let whole = image("a-tec.fits");
    assert_same_image(&image("late.fits, early.fits"), &whole);
    let first = Screen {
        times: LinearAxis {
            len: 1,
            step: 7200.0,
            ..screen.times
        },
        values: screen.values.slice(s![..1, .., .., .., .., ..]).to_owned(),
        ..screen
    };
    first.write(&folder.path("first.fits")).unwrap();
    assert!(image_error(image("first.fits").view(), whole.view()) > 0.05);
}

#[test]
fn terms_that_do_not_fit_the_data_are_refused_by_name() {
    let folder = simulated();
    let refuses = |config: &str, causes: &[&str]| {
        std::fs::write(folder.path("terms.cfg"), config).unwrap();
        folder.refuses(&format!("{IMAGE} --aterm-config terms.cfg"), causes);
    };
    refuses("aterms = [ beam ]", &["the type beam"]);
    refuses(
        "aterms = [ tec ]\ntec.images = [ absent.fits ]",
        &["absent.fits"],
    );
    refuses(
        "aterms = [ tec ]\ntec.images = [ a-diagonal.fits ]",
        &["a-diagonal.fits", "axes"],
    );

    let screen = tec_screen(&folder);
    let refuses_screen = |screen: Screen, cause: &str| {
        screen.write(&folder.path("bad.fits")).unwrap();
        refuses(
            "aterms = [ tec ]\ntec.images = [ bad.fits ]",
            &["bad.fits", cause],
        );
    };
    refuses_screen(
        Screen {
            values: screen.values.slice_axis(Axis(2), (0..9).into()).to_owned(),
            ..screen.clone()
        },
        "9 antennas",
    );
    refuses_screen(
        Screen {
            times: LinearAxis {
                first: screen.times.first + 86_400.0,
                ..screen.times
            },
            ..screen.clone()
        },
        "but the data from",
    );
    let centre = Direction {
        ra: 0.01,
        ..screen.grid.centre
    };
    refuses_screen(
        Screen {
            grid: SkyGrid {
                centre,
                ..screen.grid
            },
            ..screen.clone()
        },
        "does not cover the image",
    );
    folder.refuses(
        "image --size 1024 1024 --scale 2asec --aterm-config a-aterms.cfg a.ms",
        &["the screen covers only"],
    );
    folder.refuses(
        &format!("{IMAGE} --aterm-config a-aterms.cfg --aterm-kernel-size 1"),
        &["support"],
    );
}

#[test]
fn a_screen_is_found_beside_its_configuration_unless_that_is_ambiguous() {
    let folder = simulated();
    std::fs::create_dir(folder.path("terms")).unwrap();
    succeeds(&mut folder.shell("mv a-* terms"));
    let image = format!("{IMAGE} --aterm-config terms/a-aterms.cfg --dry-run");
    folder.run(&image);
    succeeds(&mut folder.shell("cp terms/a-tec.fits ."));
    folder.refuses(&image, &["both", "terms/a-tec.fits"]);
}

/// Each antenna has its own constant gain for each feed and frequency, and the data are predicted
/// from a source at the centre, so every visibility is a product of two of the screen's values.
#[test]
fn diagonal_gains_reach_their_antenna_feed_and_frequency() {
    let (folder, set) = (Folder::new(), Synthetic::plain());
    set.write(&folder.path("a.ms"));
    let gain = |antenna: usize, feed: usize, plane: usize| {
        Complex32::new(
            1.0 + 0.1 * antenna as f32 - 0.3 * feed as f32,
            0.2 * (antenna + plane * feed) as f32,
        )
    };
    let values = Array6::from_shape_fn((1, 2, 5, 4, 8, 8), |(_, plane, antenna, part, _, _)| {
        let gain = gain(antenna, part / 2, plane);
        [gain.re, gain.im][part % 2]
    });
    let grid = SkyGrid {
        width: 8,
        height: 8,
        pixel: [1e-2; 2],
        ..GRID
    };
    let frequencies = LinearAxis {
        first: 154e6,
        step: -3e6,
        len: 2,
    };
    let screen = Screen {
        kind: ScreenKind::Diagonal,
        grid,
        frequencies,
        times: LinearAxis::single(0.0, 1.0),
        values,
    };
    screen.write(&folder.path("gains.fits")).unwrap();
    std::fs::write(
        folder.path("terms.cfg"),
        "aterms = [ diagonal ]\ndiagonal.images = [ gains.fits ]",
    )
    .unwrap();
    write_model(
        &folder.path("x-model.fits"),
        GRID,
        [150.0, 1.0],
        1,
        point(&GRID, [16, 12], 1.0).view(),
    );

    folder.run("predict --name x --aterm-config terms.cfg a.ms");
    let cell = |[p, q]: [usize; 2], plane| {
        let hand = |feed| gain(p, feed, plane) * gain(q, feed, plane).conj();
        [hand(0), Complex32::ZERO, Complex32::ZERO, hand(1)]
    };
    let cells = |row: &Row| {
        [1, 1, 1, 0, 0, 0].map(|plane| cell(row.antennas.map(|antenna| antenna as usize), plane))
    };
    let expected: Vec<_> = set.rows.iter().flat_map(cells).flatten().collect();
    assert_same_column(&folder.column("a.ms", "MODEL_DATA"), &expected);

    let image = natural("--aterm-config terms.cfg --data-column MODEL_DATA a.ms");
    folder.run(&image);
    assert!((folder.image("x-dirty-pb.fits")[[12, 16]] - 1.0).abs() < 1e-3);
    Synthetic::new(&[window(&[150.0], &CIRCULAR)]).write(&folder.path("b.ms"));
    folder.refuses(
        &natural("--aterm-config terms.cfg a.ms b.ms"),
        &["b.ms", "RR", "XX"],
    );
}
