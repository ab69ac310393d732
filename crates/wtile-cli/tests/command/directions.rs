//! Phase centres in every form that a set may give, read back from the images through Astropy.

use crate::support::{Folder, binary, succeeds};
use crate::synthetic::Synthetic;

/// Runs a script that has the names of `sky.py`, beside a small set.
pub fn with_astropy(script: &str) -> Folder {
    let folder = Folder::new();
    Synthetic::plain().write(&folder.path("a.ms"));
    let mut command = folder.python_command(&format!("from sky import *\n{script}"));
    print!("{}", succeeds(command.env("WTILE", binary())));
    folder
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn w7_sources_read_back_at_both_poles_and_across_ra_0() {
    with_astropy(
        r#"
observe(-5 * PIXEL, 7 * PIXEL)
places = [(0, np.pi / 2), (2, np.pi / 2), (0, -np.pi / 2), (4, -np.pi / 2), (1e-3, 0.4), (-1e-3, -0.4), (7, 1)]
for name, frame in ("J2000", "fk5"), ("ICRS", "icrs"), ("B1950", "fk4"), ("B1950_VLA", "fk4"):
    label_uvw("ITRF")
    for place in places:
        point(name, place)
        found = brightest()
        assert found.frame.name == frame
        assert_near(name, found, offset(*place, -5 * PIXEL, 7 * PIXEL, frame), 1e-4)
"#,
    );
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn w8_each_frame_gives_the_true_centre() {
    with_astropy(
        r#"
c, here = coordinates, dict(obstime=TIME, location=SITE)
by_astropy = {
    "GALACTIC": (c.Galactic(), 0.03),
    "SUPERGAL": (c.Supergalactic(), 0.03),
    "JMEAN": (c.FK5(equinox=TIME), 0.1),
    "ECLIPTIC": (c.BarycentricMeanEcliptic(), 0.1),
    "MECLIPTIC": (c.BarycentricMeanEcliptic(equinox=TIME), 0.1),
    "TECLIPTIC": (c.BarycentricTrueEcliptic(equinox=TIME), 0.1),
    "APP": (c.TETE(obstime=TIME), 0.1),
    "TOPO": (c.TETE(obstime=TIME), 0.1),
    # Astropy knows the motion of the pole.
    "HADEC": (c.HADec(**here), 0.6),
    "AZELGEO": (c.AltAz(**here), 0.6),
    "AZELNEGEO": (c.AltAz(**here), 0.6),
}
by_peer = dict.fromkeys(["JMEAN", "JTRUE", "JNAT", "APP"], 0.01) | {"BMEAN": 0.5, "BTRUE": 0.5}
# casacore may know UT1.
by_peer |= dict.fromkeys(["AZEL", "AZELNE", "AZELSW", "AZELSWGEO", "ITRF"], 14)
for place in (1, 0.6), (-1e-3, 0.1), (4, np.pi / 2):
    for name, (frame, limit) in by_astropy.items():
        point(name, place)
        assert_near(name, centre(), sky(*place, frame), limit)
    for name, limit in by_peer.items():
        point(name, place)
        assert_near(name, centre(), by_casacore(name, *place), limit)
for body in "sun", "moon", "mercury", "venus", "mars", "jupiter", "saturn", "uranus", "neptune":
    point(body.upper(), (0, 0))
    assert_near(body, centre(), among_stars(body), 0.1)
for name, limit in ("SUN", 0.1), ("MOON", 12), ("PLUTO", 20), ("SATURN", 90):
    for shift in (0.1, -0.2), (0, np.pi / 2):
        point(name, shift)
        assert_near(name, centre(), by_casacore(name, *shift), limit)
"#,
    );
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn w8_pixels_follow_the_frame_of_uvw() {
    with_astropy(
        r#"
for name, uvw, frame, axes in [
    ("GALACTIC", "ITRF", "galactic", "fk5"),
    ("GALACTIC", "GALACTIC", "galactic", "galactic"),
    ("J2000", "GALACTIC", "fk5", "galactic"),
    ("B1950", "J2000", "fk4", "fk5"),
    ("ICRS", "B1950", "icrs", "fk4"),
]:
    point(name, (1, 0.6))
    label_uvw(uvw)
    # The source lies on a pixel, wherever that is on the axes of UVW.
    expected = image()[1].pixel_to_world(21, 19)
    middle, seen = sky(1, 0.6, frame).transform_to(axes), expected.transform_to(axes)
    angle, radius = middle.position_angle(seen).rad, np.sin(middle.separation(seen).rad)
    observe(radius * np.sin(angle), radius * np.cos(angle))
    assert_near(name, brightest(), expected, 1e-4)
    assert_near(name, centre(), middle, 0.05)
"#,
    );
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn w8_units_polynomials_and_codes_are_honoured() {
    with_astropy(
        r#"
for unit in "deg", "arcsec", "mas":
    point("J2000", (np.array([1, -0.5]) * units.rad).to_value(unit), unit=unit)
    assert_near(unit, centre(), sky(1, -0.5), 1e-4)
point("J2000", (1, 1), unit="furlong")
refused("furlong")
point("J2000", (130, -20))
refused("no direction")

point("J2000", (1, 0.5), (1e-4, -2e-4), (1e-6, 0))
with edit("a.ms/FIELD") as fields:
    fields.putcell("TIME", 0, START - 100)
assert_near("polynomial", centre(), sky(1.02, 0.48), 1e-4)
assert_near("later", centre("--interval 2 4 a.ms"), sky(1.0264, 0.476), 1e-4)
assert "moves by" in try_image().stdout

for name in "COMET", "NONSENSE":
    point(name, (1, 0.6))
    refused(name)
add_field_column("FRAME", 0)
for code, frame in (4, "fk4"), (8, "galactic"), (21, "icrs"), (29, None):
    with edit("a.ms/FIELD") as fields:
        fields.putcolkeyword("PHASE_DIR", "MEASINFO", {"type": "direction", "VarRefCol": "FRAME"})
        fields.putcell("FRAME", 0, code)
    if frame:
        assert_near(frame, centre(), sky(1, 0.6, frame), 0.03)
    else:
        refused("code 29")
"#,
    );
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn w8_an_ephemeris_gives_the_centre_and_phase_dir_an_offset() {
    with_astropy(
        r#"
point("J2000", (0, 0))
add_field_column("EPHEMERIS_ID", 3)
refused("ephemeris 3", "EPHEM3_")
day = START / 86400
add_ephemeris([day + 1, day + 2], [0, 0], [0, 0], "ICRF/ICRS")
refused("ephemeris 3 does not cover")
for system, frame in ("ICRF/ICRS", "icrs"), ("ICRF/J2000.0", "fk5"):
    add_ephemeris([day - 3, day - 1, day + 3], [0, 359.99, 0.03], [0, 40, 40.04], system)
    for shift in (0, 0), (1e-4, -2e-4):
        point("J2000", shift)
        assert_near(system, centre(), offset(0, np.radians(40.01), *shift, frame), 0.02)
"#,
    );
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn w8_shifted_phases_are_honoured_both_ways() {
    with_astropy(
        r#"
shift = np.array([0.2, -0.1])
source = shift + [-5 * PIXEL, 7 * PIXEL]
point("J2000", (1, 0.6))
observe(*source, shift)
with edit("a.ms/FIELD") as fields:
    fields.putkeywords({"WSCLEAN_DL": shift[0], "WSCLEAN_DM": shift[1]})
assert_near("shifted", brightest(), offset(1, 0.6, *source), 1e-4)

pixels, header = fits.getdata("x-dirty.fits", header=True)
header["BUNIT"] = "JY/PIXEL"
fits.writeto("x-model.fits", (pixels == pixels.max()).astype("f4"), header)
done = wtile("predict --name x a.ms")
assert done.returncode == 0, done.stderr
with edit("a.ms") as main:
    assert abs(main.getcol("MODEL_DATA") - main.getcol("DATA")).max() < 1e-3
"#,
    );
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn w8_an_image_of_a_moving_field_is_a_model_for_its_other_times() {
    with_astropy(
        r#"
observe(-5 * PIXEL, 7 * PIXEL)
for name, place in ("MOON", (0, 0)), ("APP", (1, 0.6)):
    point(name, place)
    image("--interval 3 6 a.ms")
    pixels, header = fits.getdata("x-dirty.fits", header=True)
    fits.writeto("x-model.fits", (pixels == pixels.max()).astype("f4"), header, overwrite=True)
    done = wtile("predict --name x a.ms")
    assert done.returncode == 0, done.stderr
    with edit("a.ms") as main:
        assert abs(main.getcol("MODEL_DATA") - main.getcol("DATA")).max() < 1e-3

# A year on, other stars are at that apparent place.
import shutil
shutil.copytree("a.ms", "b.ms")
with edit("b.ms") as main:
    main.putcol("TIME", main.getcol("TIME") + 3e7)
assert "is centred on" in wtile("predict --name x b.ms").stderr
assert "phase centres differ" in try_image("a.ms b.ms").stderr
"#,
    );
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn w8_an_unfilled_ephemeris_id_is_no_ephemeris_and_other_units_are_refused() {
    with_astropy(
        r#"
add_field_column("EPHEMERIS_ID", 0)
point("J2000", (1e-3, 0))
refused("EPHEM0_")
point("J2000", (1, 0.6))
assert_near("unfilled", centre(), sky(1, 0.6), 1e-4)
for path, column, unit in ("a.ms/SPECTRAL_WINDOW", "CHAN_FREQ", "MHz"), ("a.ms", "UVW", "km"):
    with edit(path) as table:
        table.putcolkeyword(column, "QuantumUnits", [unit])
    refused(column, unit)
"#,
    );
}
