"""The full clean of the examples, on real data."""

import os
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.data

EXAMPLE = Path(__file__).parent / "../../../examples/python/deep_clean.py"


def run(folder, command):
    data = {"EVERYBEAM_DATADIR": f"{sys.prefix}/share/everybeam"}
    subprocess.run(command, cwd=folder, env=os.environ | data, check=True)


def clean(folder, name, options):
    with tarfile.open(f"{os.environ['WTILE_DATA']}/ms/{name}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    run(folder, [sys.executable, EXAMPLE.resolve(), f"{name}.ms", *options.split()])


def read(folder, name):
    from astropy.io import fits

    return fits.getdata(folder / f"{name}.fits")[0, 0]


def test_the_vela_pulsar_is_restored_as_wsclean_restores_it(tmp_path):
    # The rank filter of WSClean 3.1 counts empty cells too under Briggs weighting.
    clean(tmp_path, "askap_vela", "--size 512 --scale 4 --taper 20 --rank-filter 0")
    wsclean = (
        "wsclean -size 512 512 -scale 4asec -weight briggs -0.5 -taper-gaussian 20asec -multiscale "
        "-auto-mask 5 -auto-threshold 1 -mgain 0.8 -niter 100000 -use-wgridder -no-small-inversion "
        "-weighting-rank-filter 0 askap_vela.ms"
    )
    run(tmp_path, wsclean.split())
    ours, theirs = read(tmp_path, "wtile-image"), read(tmp_path, "wsclean-image")
    assert ours.argmax() == theirs.argmax()
    assert ours.max() == pytest.approx(theirs.max(), rel=0.01)
    assert abs(read(tmp_path, "wtile-psf") - read(tmp_path, "wsclean-psf")).max() < 2e-4


def test_lofar_data_are_cleaned_through_the_station_beam(tmp_path):
    options = "--size 512 --scale 5 --taper 30 --channels-out 3"
    clean(tmp_path, "lofar_generic", f"{options} --beam")
    clean(tmp_path, "lofar_generic", f"{options} --name plain")
    image, residual, beam, corrected = (
        read(tmp_path, f"wtile-{kind}") for kind in ("image", "residual", "beam", "image-pb")
    )
    assert abs(residual).max() < 0.2 * image.max()
    assert image.max() == pytest.approx(read(tmp_path, "plain-image").max(), rel=0.05)
    assert 0.7 < beam[0, 0] < beam[256, 256] < 1
    np.testing.assert_allclose(corrected * beam, image, rtol=1e-5)
