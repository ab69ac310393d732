//! `wtile image` against a direct transform.

use wtile_io::Direction;
use wtile_io::fits::SkyGrid;

use crate::support::{Folder, assert_same_column, assert_same_image};
use crate::synthetic::{
    CENTRE, CIRCULAR, FIRST_TIME, GRID, GRID_OPTIONS, LINEAR, Synthetic, point, window, write_model,
};

pub fn natural(options: &str) -> String {
    format!("image {GRID_OPTIONS} --weight natural --name x {options}")
}

#[test]
fn every_stokes_parameter_of_either_feed_equals_the_direct_transform() {
    for correlations in [LINEAR, CIRCULAR, [9, 12, 10, 11]] {
        let (folder, set) = (
            Folder::new(),
            Synthetic::new(&[window(&[152.0, 151.0, 150.0], &correlations)]),
        );
        set.write(&folder.path("a.ms"));
        folder.run(&natural("--pol iquv --make-psf a.ms"));
        assert_eq!(
            folder.fits_files(),
            [
                "x-I-dirty.fits",
                "x-Q-dirty.fits",
                "x-U-dirty.fits",
                "x-V-dirty.fits",
                "x-psf.fits"
            ]
        );
        for (stokes, name) in ["I", "Q", "U", "V"].into_iter().enumerate() {
            let file = format!("x-{name}-dirty.fits");
            assert_same_image(&folder.image(&file), &set.dirty(&GRID, stokes, |_, _| true));
            assert_eq!(folder.header(&file).stokes, [stokes as i32 + 1]);
        }
    }
}

#[test]
fn f9_pol_takes_any_case_and_needs_its_correlations() {
    let (folder, set) = (Folder::new(), Synthetic::new(&[window(&[150.0], &[9, 12])]));
    set.write(&folder.path("a.ms"));
    for (pol, code) in [("I", 1), ("q", 2), ("XX", -5), ("yy", -6)] {
        folder.run(&natural(&format!("--pol {pol} a.ms")));
        assert_eq!(folder.header("x-dirty.fits").stokes, [code]);
    }
    folder.run(&natural("--pol Q,i a.ms"));
    assert_same_image(
        &folder.image("x-Q-dirty.fits"),
        &set.dirty(&GRID, 1, |_, _| true),
    );
    folder.refuses(&natural("--pol iv a.ms"), &["a.ms", "V"]);
}

#[test]
fn selections_take_just_their_samples() {
    let folder = Folder::new();
    let mut set = Synthetic::new(&[
        window(&[150.0, 151.0, 152.0, 153.0], &LINEAR),
        window(&[160.0, 161.0], &[9, 12]),
    ]);
    set.fields = vec![CENTRE; 3];
    set.rows
        .iter_mut()
        .for_each(|row| row.field = row.antennas[0] as usize % 3);
    set.rows.reverse();
    set.write(&folder.path("a.ms"));
    type Takes = fn(&wtile_io::measurement_set::Row, f64) -> bool;
    let selections: [(&str, Takes); 6] = [
        ("", |row, _| row.field == 0),
        ("--field 1,2", |row, _| row.field > 0),
        ("--field all --spws 1", |row, _| row.window == 1),
        ("--field all --channel-range 1 3", |_, hz| {
            [151e6, 152e6, 161e6].contains(&hz)
        }),
        ("--field all --channel-range 2 4", |_, hz| {
            [152e6, 153e6].contains(&hz)
        }),
        ("--field all --interval 1 3", |row, _| {
            (10.0..25.0).contains(&(row.time - FIRST_TIME))
        }),
    ];
    for (options, takes) in selections {
        folder.run(&natural(&format!("{options} a.ms")));
        assert_same_image(&folder.image("x-dirty.fits"), &set.dirty(&GRID, 0, takes));
    }
    folder.refuses(
        &natural("--spws 0,7 a.ms"),
        &["no set has a spectral window 7"],
    );
    folder.refuses(&natural("--channel-range 2 9 a.ms"), &["has 4 channels"]);
    folder.refuses(&natural("--interval 4 2 a.ms"), &["has 6 time steps"]);
    folder.refuses(&natural("a.ms ./a.ms/"), &["given twice"]);
}

#[test]
fn output_channels_divide_shuffled_channels_by_frequency() {
    let (folder, set) = (
        Folder::new(),
        Synthetic::new(&[window(&[153.0, 150.0, 154.0, 151.0, 152.0], &LINEAR)]),
    );
    set.write(&folder.path("a.ms"));
    folder.run(&natural("--channels-out 2 a.ms"));
    for (name, band) in [
        ("0000", 149.5e6..151.5e6),
        ("0001", 151.5e6..154.5e6),
        ("MFS", 149.5e6..154.5e6),
    ] {
        let file = format!("x-{name}-dirty.fits");
        assert_same_image(
            &folder.image(&file),
            &set.dirty(&GRID, 0, |_, hz| band.contains(&hz)),
        );
        let axis = folder.header(&file).frequencies.unwrap();
        assert_eq!(
            axis.first - axis.step / 2.0..axis.first + axis.step / 2.0,
            band
        );
    }
}

#[test]
fn mf_weighting_makes_the_mfs_image_that_of_one_channel() {
    let folder = Folder::new();
    Synthetic::plain().write(&folder.path("a.ms"));
    folder.run(&format!(
        "image {GRID_OPTIONS} --weight briggs -1 --make-psf --name one a.ms"
    ));
    folder.run(&format!("image {GRID_OPTIONS} --weight briggs -1 --make-psf --name mf --channels-out 3 --mf-weighting a.ms"));
    assert_same_image(
        &folder.image("mf-MFS-dirty.fits"),
        &folder.image("one-dirty.fits"),
    );
    assert_same_image(
        &folder.image("mf-MFS-psf.fits"),
        &folder.image("one-psf.fits"),
    );
}

#[test]
fn a_shift_moves_the_pixels_and_keeps_the_psf_in_the_middle() {
    let (folder, set) = (Folder::new(), Synthetic::plain());
    set.write(&folder.path("a.ms"));
    folder.run(&natural("--shift 1.05rad -0.53rad --make-psf a.ms"));
    let [l, m, _] = CENTRE.cosines_of(Direction {
        ra: 1.05,
        dec: -0.53,
    });
    assert_same_image(
        &folder.image("x-dirty.fits"),
        &set.dirty(
            &SkyGrid {
                shift: [l, m],
                ..GRID
            },
            0,
            |_, _| true,
        ),
    );
    let header = folder.header("x-dirty.fits");
    assert!((header.number("CRPIX1").unwrap() - (17.0 + l / 1e-3)).abs() < 1e-9);
    assert!((header.number("CRPIX2").unwrap() - (13.0 - m / 1e-3)).abs() < 1e-9);
    assert!((folder.image("x-psf.fits")[[12, 16]] - 1.0).abs() < 1e-6);
    folder.refuses(&natural("--shift 4rad 0.5rad a.ms"), &["90°"]);
}

#[test]
fn a_small_host_memory_streams_to_the_same_images() {
    let folder = Folder::new();
    folder.run(
        "simulate a.ms --steps 60 --channels 256 --channel-width 50kHz --source 20asec,8asec,2",
    );
    let options = "image --size 64 64 --scale 2asec --weight briggs 0 --make-psf a.ms";
    let whole = folder.summary(&format!("{options} --name whole"));
    let streamed = folder.summary(&format!(
        "{options} --name streamed --backend cpu --host-memory 100M"
    ));
    assert_eq!(
        (&whole["reads"], &streamed["reads"]),
        (&1.into(), &3.into())
    );
    assert_eq!(whole["samples"], streamed["samples"]);
    assert_same_image(
        &folder.image("streamed-dirty.fits"),
        &folder.image("whole-dirty.fits"),
    );
    assert_same_image(
        &folder.image("streamed-psf.fits"),
        &folder.image("whole-psf.fits"),
    );

    // The source lies on a pixel, so predicting it chunk by chunk must give the data back.
    let grid = folder.header("whole-dirty.fits").grid;
    write_model(
        &folder.path("x-model.fits"),
        grid,
        [1400.0, 1.0],
        1,
        point(&grid, [22, 36], 2.0).view(),
    );
    folder.run("predict --name x --backend cpu --host-memory 100M a.ms");
    assert_same_column(
        &folder.column("a.ms", "MODEL_DATA"),
        &folder.column("a.ms", "DATA"),
    );
}

#[test]
fn with_no_size_or_scale_it_chooses_and_says_so() {
    let folder = Folder::new();
    folder.run("simulate a.ms --array disc --frequency 50MHz --steps 2 --channels 2");
    let text = folder.run("image --make-psf --preview a.ms");
    assert!(
        text.contains("chose --scale") && text.contains("chose --size"),
        "{text}"
    );
    let header = folder.header("wtile-dirty.fits");
    let pixels_across_beam = header.number("BMIN").unwrap().to_radians() / header.grid.pixel[0];
    assert!(
        (2.0..6.0).contains(&pixels_across_beam),
        "{pixels_across_beam}"
    );

    let png = std::io::Cursor::new(std::fs::read(folder.path("wtile-dirty.png")).unwrap());
    let mut reader = png::Decoder::new(png).read_info().unwrap();
    let mut greys = vec![0; reader.output_buffer_size().unwrap()];
    reader.next_frame(&mut greys).unwrap();
    let SkyGrid { width, height, .. } = header.grid;
    assert_eq!(
        (
            greys.len(),
            greys[(height - 1 - height / 2) * width + width / 2]
        ),
        (width * height, 255)
    );
}

#[test]
fn a_dry_run_prints_the_plan_and_writes_nothing() {
    let folder = Folder::new();
    Synthetic::plain().write(&folder.path("a.ms"));
    let text = folder.run(&natural("--dry-run a.ms"));
    assert!(
        text.contains("subgrid") && text.contains("host memory"),
        "{text}"
    );
    assert_eq!(folder.fits_files(), [""; 0]);
}

#[test]
fn info_lists_fields_windows_columns_and_flags() {
    let (folder, mut set) = (Folder::new(), Synthetic::plain());
    set.flagged = |_, hz| hz < 152.5e6;
    set.fields.push(CENTRE);
    set.write(&folder.path("a.ms"));
    let text = folder.run("info a.ms");
    for part in [
        "a.ms: 60 rows, 50.0% flagged",
        "DATA, WEIGHT_SPECTRUM",
        "J2000: no rows",
        "6 channels, 150.000 to 155.000 MHz, XX XY YX YY",
    ] {
        assert!(text.contains(part), "{text} lacks {part}");
    }
}
