"""Rewrites the direction of the set a.ms, images it, and reads positions back through Astropy."""

import os
import subprocess

import numpy as np
from astropy import coordinates, units
from astropy.io import fits
from astropy.time import Time
from astropy.utils import iers
from astropy.wcs import WCS
from casacore import tables
from casacore.measures import measures
from storages import edit

iers.conf.auto_download = False

PIXEL = 1e-3
LIGHT_SPEED = 299792458
SITE = coordinates.EarthLocation.from_geodetic(21.44, -30.71, 1000)
with edit("a.ms") as main, edit("a.ms/ANTENNA") as antennas:
    START = main.getcell("TIME", 0)
    antennas.putcell("POSITION", 0, np.array([axis.value for axis in SITE.geocentric]))
TIME = Time(START / 86400, format="mjd")
TIME.delta_ut1_utc = 0


def wtile(arguments):
    command = [os.environ["WTILE"], *arguments.split(), "--backend", "cpu"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def try_image(arguments="a.ms"):
    return wtile(f"image --size 32 24 --scale {PIXEL}rad --weight natural --name x {arguments}")


def image(arguments="a.ms"):
    done = try_image(arguments)
    assert done.returncode == 0, done.stderr
    pixels, header = fits.getdata("x-dirty.fits", header=True, memmap=False)
    return pixels[0, 0], WCS(header).celestial


def refused(*causes):
    done = try_image()
    assert done.returncode == 1 and all(cause in done.stderr for cause in causes), done.stderr


def centre(arguments="a.ms"):
    return image(arguments)[1].pixel_to_world(16, 12)


def brightest(arguments="a.ms"):
    """The position of the peak, which must be that of a whole source of 1 Jy."""
    pixels, wcs = image(arguments)
    assert abs(pixels.max() - 1) < 1e-3, pixels.max()
    y, x = np.unravel_index(pixels.argmax(), pixels.shape)
    return wcs.pixel_to_world(x, y)


def point(frame, *terms, unit="rad"):
    with edit("a.ms/FIELD") as fields:
        fields.putcolkeyword("PHASE_DIR", "MEASINFO", {"type": "direction", "Ref": frame})
        fields.putcolkeyword("PHASE_DIR", "QuantumUnits", [unit, unit])
        fields.putcell("PHASE_DIR", 0, np.array(terms, float))
        fields.putcell("NUM_POLY", 0, len(terms) - 1)


def label_uvw(frame):
    with edit("a.ms") as main:
        main.putcolkeyword("UVW", "MEASINFO", {"type": "uvw", "Ref": frame})


def observe(east, north, shift=(0, 0)):
    """Fills DATA with 1 Jy at these direction cosines on the axes of UVW."""
    up = np.sqrt(1 - east**2 - north**2) - 1
    with edit("a.ms") as main, edit("a.ms/SPECTRAL_WINDOW") as windows:
        metres = main.getcol("UVW") @ [east - shift[0], north - shift[1], up]
        turns = np.outer(metres, windows.getcell("CHAN_FREQ", 0)) / LIGHT_SPEED
        main.putcol("DATA", np.exp(2j * np.pi * turns)[..., None] * [1, 0, 0, 1])


def sky(lon, lat, frame="fk5"):
    return coordinates.SkyCoord(lon, lat, unit="rad", frame=frame)


def offset(lon, lat, east, north, frame="fk5"):
    """The point with these direction cosines about (lon, lat), which may be a pole."""
    ahead, above = (
        sky(lon, its).cartesian.xyz.value for its in (lat, lat - np.sign(lat) * np.pi / 2)
    )
    above = -np.sign(lat) * above
    up = np.sqrt(1 - east**2 - north**2)
    x, y, z = up * ahead + north * above + east * np.cross(above, ahead)
    return sky(np.arctan2(y, x), np.arctan2(z, np.hypot(x, y)), frame)


def by_casacore(frame, lon, lat):
    engine = measures()
    engine.do_frame(engine.epoch("UTC", f"{START}s"))
    engine.do_frame(engine.position("ITRF", *(f"{axis.value}m" for axis in SITE.geocentric)))
    found = engine.measure(engine.direction(frame, f"{lon}rad", f"{lat}rad"), "J2000")
    return sky(found["m0"]["value"], found["m1"]["value"])


def among_stars(body):
    """From the Earth's centre, with the time of light and no aberration."""
    earth, delay = coordinates.get_body_barycentric("earth", TIME), 0 * units.s
    for _ in range(3):
        ray = coordinates.get_body_barycentric(body, TIME - delay) - earth
        delay = ray.norm() / (LIGHT_SPEED * units.m / units.s)
    return coordinates.SkyCoord(ray.represent_as(coordinates.UnitSphericalRepresentation))


def assert_near(name, found, expected, arcseconds):
    error = found.separation(expected.transform_to(found.frame, merge_attributes=False)).arcsec
    print(f"{name:10} {error:.4f} arcseconds")
    assert error <= arcseconds, name


def add_ephemeris(days, ra, dec, system):
    """Makes field 0 follow a track that is given in degrees."""
    columns = {"MJD": days, "RA": ra, "DEC": dec, "Rho": np.ones(len(days))}
    layout = tables.maketabdesc([tables.makescacoldesc(name, 0.0) for name in columns])
    with tables.table("a.ms/FIELD/EPHEM3_Rock.tab", layout, nrow=len(days), ack=False) as track:
        for name, values in columns.items():
            track.putcol(name, np.array(values, float))
        track.putkeyword("posrefsys", system)


def add_field_column(name, value):
    with edit("a.ms/FIELD") as fields:
        fields.addcols(tables.makescacoldesc(name, value))
        fields.putcell(name, 0, value)
