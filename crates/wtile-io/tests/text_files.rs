//! Layouts and A-term configurations, clean and as people save them.

use std::path::{Path, PathBuf};

use wtile_io::aterm_config::{Term, read_aterm_config};
use wtile_io::fits::ScreenKind;
use wtile_io::layout::{Antenna, read_layout};

fn read<T>(reader: fn(&Path) -> wtile_io::Result<T>, bytes: impl AsRef<[u8]>) -> Result<T, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    reader(file.path()).map_err(|error| error.to_string())
}

fn as_other_systems_save(text: &str) -> [Vec<u8>; 3] {
    let old_mac = text.replace('\n', "\r").into_bytes();
    let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    [text.into_bytes(), utf16, old_mac]
}

#[test]
fn f11_layouts_from_spreadsheets_equal_the_clean_one() {
    let antenna = |name: &str, position| Antenna {
        name: name.into(),
        position,
        diameter: 25.0,
    };
    let expected = Ok(vec![
        antenna("Ré", [6378137.5, 10.0, -2.25]),
        antenna("b", [6378137.0, 0.0, 0.0]),
    ]);
    let clean = "name,x,y,z\nRé,6378137.5,10,-2.25\nb,6378137,0,0\n";
    for text in [
        clean,
        "My array\n\nNAME, X, Y, Z\n\"Ré\", 6378137.5, 10, -2.25\n,,,\n# gone\nb,6.378137E+06,0,0,",
        "Name;X;Y;Z\nRé;6378137,5;10;-2,25\nb;6378137;0;0\n;;;\n",
        "z\ty\tx\tname\n-2.25\t10\t6378137.5\tRé\n0\t0\t6378137\tb\n",
    ] {
        assert_eq!(read(read_layout, text), expected, "{text}");
    }
    for bytes in as_other_systems_save(clean) {
        assert_eq!(read(read_layout, bytes), expected);
    }
}

#[test]
fn faulty_layouts_name_the_line() {
    for (text, cause) in [
        ("name,east,north\na,1,2\n", "no header line"),
        (
            "x,y,z\n6378137,0,0\n6378137,oops,0\n",
            "line 3: \"oops\" is not a number",
        ),
        ("x,y,z\n10,20,0\n", "geocentric"),
        ("x,y,z\nnan,20,0\n", "geocentric"),
        ("x,y,z\n6378137,5,10,0\n", "line 2 has more cells"),
    ] {
        let message = read(read_layout, text).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn f11_configurations_from_windows_equal_the_clean_one() {
    let term = |name: &str, kind, images: &[&str]| Term {
        name: name.into(),
        kind,
        images: images.iter().map(PathBuf::from).collect(),
    };
    let expected = Ok(vec![
        term(
            "ionosphere",
            ScreenKind::Tec,
            &["/a/Tec1.fits", "/a b/#2.fits"],
        ),
        term("diagonal", ScreenKind::Diagonal, &["/gains.fits"]),
    ]);
    let clean = "aterms = [ ionosphere, diagonal ]\nionosphere.type = tec\n\
                 ionosphere.images = [ /a/Tec1.fits, \"/a b/#2.fits\" ]\ndiagonal.images = [ /gains.fits ]\n";
    let typed = "# Terms\n\nATERMS=[Ionosphere Diagonal] # two\nIonosphere.Type = TEC\n\
                 ionosphere.images = [\n  /a/Tec1.fits # first\n  '/a b/#2.fits',\n]\n\
                 ionosphere.window = raised_hann\ndiagonal.images=/gains.fits\nbeam.differential = true";
    assert_eq!(read(read_aterm_config, clean), expected);
    assert_eq!(read(read_aterm_config, typed), expected);
    for bytes in as_other_systems_save(clean) {
        assert_eq!(read(read_aterm_config, bytes), expected);
    }
}

#[test]
fn faulty_configurations_name_the_cause() {
    for (text, cause) in [
        ("aterms = [ beam ]", "the term beam has the type beam"),
        ("aterms = [ a ]\na.type = dldm", "type dldm"),
        ("aterms = [ tec ]", "tec.images is missing"),
        (
            "aterms = [ tec ]\ntec.image = a.fits",
            "tec.image is not a known key",
        ),
        ("aterms = [ tec\n", "line 1: the list has no ]"),
        (
            "aterms = [ tec ]\naterms = []",
            "line 2: aterms is given twice",
        ),
        ("\nhello", "line 2: expected key = value"),
        ("", "lists no terms"),
    ] {
        let message = read(read_aterm_config, text).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}
