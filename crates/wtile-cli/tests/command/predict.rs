//! `wtile predict` against a direct transform.

use wtile_io::Direction;
use wtile_io::fits::SkyGrid;

use crate::support::{Folder, assert_same_column};
use crate::synthetic::{
    AT, CENTRE, CIRCULAR, GRID, LINEAR, Synthetic, point, stokes_i, window, write_model,
    write_point,
};

#[test]
fn a_shifted_polarised_model_fills_flagged_samples_of_any_feed() {
    let folder = Folder::new();
    let mut set = Synthetic::new(&[
        window(&[150.0, 151.0], &LINEAR),
        window(&[153.0], &CIRCULAR),
        window(&[152.0], &[12, 9]),
    ]);
    set.flagged = |_, hz| hz == 151e6;
    set.write(&folder.path("a.ms"));
    set.write(&folder.path("b.ms"));
    let (grid, stokes) = (
        SkyGrid {
            shift: [0.02, -0.01],
            ..GRID
        },
        [3.0, -0.5, 1.0, 0.25],
    );
    for ((name, flux), code) in ["I", "Q", "U", "V"].into_iter().zip(stokes).zip(1..) {
        write_model(
            &folder.path(&format!("x-{name}-model.fits")),
            grid,
            [150.0, 1.0],
            code,
            point(&grid, AT, flux).view(),
        );
    }
    let data = folder.column("a.ms", "DATA");
    folder.run("predict --name x a.ms b.ms");
    for name in ["a.ms", "b.ms"] {
        assert_same_column(
            &folder.column(name, "MODEL_DATA"),
            &set.predicted(&grid, |_, _| vec![(AT, stokes)]),
        );
        assert_eq!(folder.column(name, "DATA"), data);
    }
    folder.run("predict --name x --pol i --model-column ONLY_I a.ms");
    assert_same_column(
        &folder.column("a.ms", "ONLY_I"),
        &set.predicted(&grid, |_, _| stokes_i(3.0)),
    );
}

#[test]
fn rows_and_channels_outside_the_selection_keep_their_values() {
    let (folder, mut set) = (Folder::new(), Synthetic::plain());
    set.fields.push(CENTRE);
    set.rows[7..20].iter_mut().for_each(|row| row.field = 1);
    set.write(&folder.path("a.ms"));
    write_point(&folder, "x-model.fits", [150.0, 1.0], 1.0);
    write_point(&folder, "y-model.fits", [150.0, 1.0], 5.0);
    folder.run("predict --name x a.ms");
    folder.run("predict --name y --field all --channel-range 4 6 a.ms");
    let expected = set.predicted(&GRID, |row, hz| {
        stokes_i(if hz > 153.5e6 {
            5.0
        } else {
            f64::from(row.field == 0)
        })
    });
    assert_same_column(&folder.column("a.ms", "MODEL_DATA"), &expected);
}

#[test]
fn f6_model_channels_are_matched_by_frequency() {
    let (folder, set) = (Folder::new(), Synthetic::plain());
    set.write(&folder.path("a.ms"));
    // 152 MHz is nearer to the second band's centre, but lies in the first band.
    for (index, band) in [[140.0, 24.5], [153.0, 1.5], [156.0, 2.0], [170.0, 2.0]]
        .into_iter()
        .enumerate()
    {
        write_point(
            &folder,
            &format!("x-000{index}-model.fits"),
            band,
            index as f64 + 1.0,
        );
    }
    write_point(&folder, "x-MFS-model.fits", [150.0, 40.0], 9.0);
    folder.run("predict --name x a.ms");
    let flux = |hz: f64| [1.0, 1.0, 1.0, 2.0, 2.0, 3.0][(hz / 1e6) as usize - 150];
    assert_same_column(
        &folder.column("a.ms", "MODEL_DATA"),
        &set.predicted(&GRID, |_, hz| stokes_i(flux(hz))),
    );
}

#[test]
fn f6_a_cube_in_one_file_is_matched_by_frequency() {
    let (folder, set) = (Folder::new(), Synthetic::plain());
    set.write(&folder.path("a.ms"));
    // Two single-plane files are spliced into one cube with planes at 151 and 154 MHz.
    let [mut cube, second] = [1.0, 2.0].map(|flux| {
        write_point(&folder, "plane.fits", [151.0, 3.0], flux);
        std::fs::read(folder.path("plane.fits")).unwrap()
    });
    let plane_bytes = GRID.width * GRID.height * 4;
    let header_bytes = cube.len() - plane_bytes.next_multiple_of(2880);
    let card = cube
        .chunks(80)
        .position(|card| card.starts_with(b"NAXIS3"))
        .unwrap();
    cube[card * 80 + 29] = b'2';
    cube.truncate(header_bytes + plane_bytes);
    cube.extend(&second[header_bytes..]);
    std::fs::write(folder.path("x-model.fits"), cube).unwrap();

    folder.run("predict --name x a.ms");
    let expected = set.predicted(&GRID, |_, hz| {
        stokes_i(if hz < 152.5e6 { 1.0 } else { 2.0 })
    });
    assert_same_column(&folder.column("a.ms", "MODEL_DATA"), &expected);
}

#[test]
fn f6_blank_pixels_are_zero_and_another_centre_is_refused() {
    let (folder, set) = (Folder::new(), Synthetic::plain());
    set.write(&folder.path("a.ms"));
    let pixels = point(&GRID, AT, 2.0).mapv(|value| if value == 0.0 { f32::NAN } else { value });
    let elsewhere = SkyGrid {
        centre: Direction {
            dec: CENTRE.dec + 1e-4,
            ..CENTRE
        },
        ..GRID
    };
    write_model(
        &folder.path("x-model.fits"),
        elsewhere,
        [150.0, 1.0],
        1,
        pixels.view(),
    );
    folder.refuses(
        "predict --name x a.ms",
        &["x-model.fits is centred on", "phase centre"],
    );
    write_model(
        &folder.path("x-model.fits"),
        GRID,
        [150.0, 1.0],
        1,
        pixels.view(),
    );
    folder.run("predict --name x a.ms");
    assert_same_column(
        &folder.column("a.ms", "MODEL_DATA"),
        &set.predicted(&GRID, |_, _| stokes_i(2.0)),
    );
}

#[test]
fn files_left_by_earlier_runs_are_never_mixed_in() {
    let (folder, set) = (Folder::new(), Synthetic::plain());
    set.write(&folder.path("a.ms"));
    folder.refuses("predict --name x a.ms", &["there is no x-model.fits"]);
    write_point(&folder, "x-0001-model.fits", [154.0, 3.0], 1.0);
    folder.refuses("predict --name x a.ms", &["no file for its channel 0000"]);
    write_point(&folder, "x-0000-model.fits", [151.0, 3.0], 1.0);
    write_point(&folder, "x-0002-model.fits", [154.5, 2.0], 7.0);
    folder.refuses("predict --name x a.ms", &["overlap", "--channels-out"]);
    write_point(&folder, "x-model.fits", [152.5, 6.0], 4.0);
    folder.refuses(
        "predict --name x a.ms",
        &["both x-model.fits and x-0000-model.fits"],
    );
    for (channels, flux) in [(2, 1.0), (1, 4.0)] {
        folder.run(&format!("predict --name x --channels-out {channels} a.ms"));
        assert_same_column(
            &folder.column("a.ms", "MODEL_DATA"),
            &set.predicted(&GRID, |_, _| stokes_i(flux)),
        );
    }
}
