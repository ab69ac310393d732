//! What the headers of images say, besides positions.

use crate::directions::with_astropy;
use crate::image::natural;
use crate::support::Folder;
use crate::synthetic::{GRID_OPTIONS, LINEAR, Synthetic, window};

#[test]
fn w7_specsys_follows_the_windows_of_each_file() {
    let folder = Folder::new();
    Synthetic::new(&[150.0, 160.0].map(|megahertz| window(&[megahertz], &LINEAR)))
        .write(&folder.path("a.ms"));
    for (code, expected) in [(1, Some("LSRK")), (3, Some("BARYCENT")), (64, None)] {
        folder.put("a.ms/SPECTRAL_WINDOW", ("MEAS_FREQ_REF", 1), &[], code);
        folder.run(&natural("--channels-out 2 a.ms"));
        for (part, expected) in [
            ("0000", Some("TOPOCENT")),
            ("0001", expected),
            ("MFS", None),
        ] {
            let header = folder.header(&format!("x-{part}-dirty.fits"));
            assert_eq!(header.text("SPECSYS"), expected);
        }
    }
}

#[test]
fn w7_a_channel_with_no_data_has_no_beam() {
    let (folder, mut set) = (Folder::new(), Synthetic::plain());
    set.flagged = |_, hz| hz < 152.5e6;
    set.write(&folder.path("a.ms"));
    folder.run(&natural("--channels-out 2 --make-psf a.ms"));
    for kind in ["dirty", "psf"] {
        let [empty, full] = [0, 1].map(|index| folder.header(&format!("x-000{index}-{kind}.fits")));
        for key in ["BMAJ", "BMIN", "WSCNVIS", "WSCENVIS", "WSCVWSUM"] {
            assert_eq!(empty.number(key), Some(0.0), "{key}");
            assert!(full.number(key).unwrap() > 0.0, "{key}");
        }
    }
}

#[test]
fn headers_say_how_the_image_was_made() {
    let folder = Folder::new();
    Synthetic::plain().write(&folder.path("a.ms"));
    let selection = "--channel-range 1 5 --interval 2 5 a.ms";
    folder.run(&natural(selection));
    let data_weight = folder.header("x-dirty.fits").number("WSCIMGWG").unwrap();
    folder.run(&format!(
        "image {GRID_OPTIONS} --weight briggs -0.5 --channels-out 2 {selection}"
    ));
    let header = folder.header("wtile-MFS-dirty.fits");
    let version = concat!("wtile ", env!("CARGO_PKG_VERSION"));
    for (key, text) in [
        ("WSCWEIGH", "Briggs'(-0.5)"),
        ("WSCDATAC", "DATA"),
        ("WSCVERSI", version),
    ] {
        assert_eq!(header.text(key), Some(text));
    }
    let number = |key| header.number(key).unwrap();
    let keys = [
        "WSCCHANS", "WSCCHANE", "WSCTIMES", "WSCTIMEE", "WSCFIELD", "WSCNVIS",
    ];
    assert_eq!(keys.map(number), [1.0, 5.0, 2.0, 5.0, 0.0, 120.0]);
    assert!((number("WSCVWSUM") / data_weight - 1.0).abs() < 1e-6);
    assert!((1.0..120.0).contains(&number("WSCENVIS")));
}

#[test]
#[ignore = "needs WTILE_WSCLEAN"]
fn counts_of_samples_are_those_of_wsclean() {
    let folder = Folder::new();
    folder.run("simulate a.ms --steps 4 --channels 3 --noise 1");
    let options = "--size 128 128 --scale 8asec --weight uniform --make-psf a.ms";
    folder.wsclean(&format!("--name theirs {options}"));
    folder.run(&format!("image --name ours {options}"));
    for key in ["WSCNVIS", "WSCENVIS", "WSCVWSUM", "WSCNORMF"] {
        let [ours, theirs] = ["ours", "theirs"].map(|name| {
            folder
                .header(&format!("{name}-dirty.fits"))
                .number(key)
                .unwrap()
        });
        assert!(
            (ours / theirs - 1.0).abs() < 1e-5,
            "{key}: {ours}, {theirs}"
        );
    }
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn w7_text_stays_text() {
    with_astropy(
        r#"
import shlex
names = ["it's", "a\nEND", "Ångström ☉", "x / y", "'" * 99, "a&", "b" * 67 + "&", "c" * 5000]
for name in names + ["d" * length + "'e" * 40 for length in range(64, 70)]:
    with edit("a.ms/FIELD") as fields:
        fields.putcell("NAME", 0, name)
    image()
    with fits.open("x-dirty.fits") as file:
        file.verify("exception")
        escaped = "".join(its if its.isascii() else f"\\u{{{ord(its):x}}}" for its in name)
        assert file[0].header["OBJECT"] == escaped.replace("\n", "\\n"), file[0].header["OBJECT"]

words = ["image", "--backend", "cpu", "--name", "it's " + "long " * 30 + "enough", "a.ms"]
subprocess.run([os.environ["WTILE"], *words], check=True, capture_output=True)
lines = fits.getheader(words[-2] + "-dirty.fits")["HISTORY"]
assert shlex.split("".join(line.ljust(72) for line in lines)) == ["wtile", *words]
"#,
    );
}
