//! FITS images and screens.

use ndarray::{Array2, Array6, s};
use wtile_io::fits::{
    Beam, ImageFile, ImageHeader, LinearAxis, Screen, ScreenFile, ScreenKind, SkyGrid, write_image,
};
use wtile_io::{Direction, Frame};

const GRID: SkyGrid = SkyGrid {
    width: 5,
    height: 4,
    pixel: [0.25, 0.125],
    shift: [0.5, 0.125],
    centre: Direction { ra: 1.0, dec: -0.5 },
};

fn header(object: &str) -> ImageHeader {
    ImageHeader {
        grid: GRID,
        frame: Frame::J2000,
        frequency: 1.4e9,
        bandwidth: 1e6,
        stokes: -5,
        unit: "JY/BEAM",
        beam: Beam::default(),
        weight: 3.0,
        start_time: 4.5e9,
        telescope: String::new(),
        observer: String::new(),
        object: object.into(),
        provenance: Default::default(),
    }
}

#[test]
fn images_come_back_with_their_grid_and_a_blank_horizon() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.fits");
    let pixels = Array2::from_shape_fn((4, 5), |(y, x)| (10 * y + x) as f32);
    write_image(&path, &header(""), pixels.view()).unwrap();

    let file = ImageFile::open(&path).unwrap();
    assert_eq!(
        [file.number("CRPIX1"), file.number("CRPIX2")],
        [Some(5.0), Some(2.0)]
    );
    assert!((file.grid.shift[0] - 0.5).abs() < 1e-15 && (file.grid.shift[1] - 0.125).abs() < 1e-15);
    assert_eq!(file.frequencies, Some(LinearAxis::single(1.4e9, 1e6)));
    assert_eq!(file.stokes, [-5]);
    for ((y, x), &value) in file.plane(0, 0).unwrap().indexed_iter() {
        // The first column has l = 1.
        assert!(if x == 0 {
            value.is_nan()
        } else {
            value == pixels[[y, x]]
        });
    }
}

#[test]
fn text_stays_text_in_a_header() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.fits");
    let long = format!("{:68}CRVAL1  = 0.", "it's");
    for (object, expected) in [
        ("O'Hara / é\nEND", "O'Hara / \\u{e9}\\nEND"),
        (&long[..], &long[..]),
    ] {
        write_image(&path, &header(object), Array2::zeros((4, 5)).view()).unwrap();
        let file = ImageFile::open(&path).unwrap();
        assert_eq!(file.text("OBJECT"), Some(expected));
        assert!((file.grid.centre.ra - 1.0).abs() < 1e-15);
    }
}

#[test]
fn screens_come_back_and_the_wrong_kind_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("screen.fits");
    for (kind, other, parts, planes) in [
        (ScreenKind::Tec, ScreenKind::Diagonal, 1, 1),
        (ScreenKind::Diagonal, ScreenKind::Tec, 4, 2),
    ] {
        let values = Array6::from_shape_fn((3, planes, 6, parts, 4, 5), |(t, f, a, p, y, x)| {
            [t, f, a, p, y, x]
                .iter()
                .fold(0.0, |digits, &digit| digits * 10.0 + digit as f32)
        });
        let frequencies = LinearAxis {
            first: 1e8,
            step: 1e6,
            len: planes,
        };
        let times = LinearAxis {
            first: 4.5e9,
            step: 60.0,
            len: 3,
        };
        let screen = Screen {
            kind,
            grid: GRID,
            frequencies,
            times,
            values,
        };
        screen.write(&path).unwrap();

        let file = ScreenFile::open(&path, kind).unwrap();
        assert_eq!(
            file.planes(2, planes - 1, 4).unwrap(),
            screen.values.slice(s![2, -1, 4, .., .., ..])
        );
        let read = file.read().unwrap();
        assert_eq!(Screen { grid: GRID, ..read }, screen);
        assert!(
            ScreenFile::open(&path, other)
                .unwrap_err()
                .to_string()
                .contains("its axes after RA and DEC")
        );
    }
}

#[test]
fn a_truncated_file_is_an_error() {
    let file = tempfile::NamedTempFile::new().unwrap();
    write_image(file.path(), &header(""), Array2::zeros((4, 5)).view()).unwrap();
    let bytes = std::fs::read(&file).unwrap();
    for length in [0, 100, bytes.len() - 2870] {
        std::fs::write(&file, &bytes[..length]).unwrap();
        assert!(
            ImageFile::open(file.path())
                .unwrap_err()
                .to_string()
                .contains("not a whole FITS file")
        );
    }
}
