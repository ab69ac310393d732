"""What casacore finds in a set that wtile has written to."""

import re
import shutil
from functools import cache
from pathlib import Path

import numpy as np
from casacore import tables
from storages import MODEL, edit

TOLERANCE = 2e-4


def cells(table, name):
    """Each cell of a column, or None where it is undefined."""
    column = table.col(name)
    rows = range(table.nrows())
    return [np.asarray(column.getcell(row)) if column.iscelldefined(row) else None for row in rows]


def bits(table, name):
    if table.isscalarcol(name):
        return np.asarray(table.getcol(name)).tobytes()
    return [cell is not None and (cell.shape, cell.tobytes()) for cell in cells(table, name)]


def contents(table):
    """The keywords and the cells of each column but the model."""
    names = [name for name in table.colnames() if name != MODEL]
    return {name: (repr(table.getcolkeywords(name)), bits(table, name)) for name in names}


def model(table):
    """All values of the model column, with zeros for cells that it lacks."""
    flags = cells(table, "FLAG")
    found = cells(table, MODEL) if MODEL in table.colnames() else [None] * len(flags)
    pairs = zip(found, flags, strict=True)
    return np.concatenate(
        [(np.zeros(like.shape) if cell is None else cell).ravel() for cell, like in pairs]
    )


@cache
def original(path):
    with tables.table(path, ack=False) as table:
        return table.colnames(), table.keywordnames(), contents(table)


@cache
def original_model(path):
    with tables.table(path, ack=False) as table:
        return model(table)


def assert_whole(path, before):
    """Nothing but the model column differs from the set `before`."""
    names, keywords, expected = original(before)
    with tables.table(path, ack=False, lockoptions="user") as table:
        table.lock(write=False)
        assert table.colnames() in (names, [*names, MODEL]), path
        assert table.keywordnames() == keywords, path
        found = contents(table)
        assert not [name for name in expected if found[name] != expected[name]], path


def assert_model(path, before, finished=True):
    """The model is that of predicted.bin, and that of `before` where the file has NaN."""
    predicted = np.fromfile("predicted.bin", np.complex64)
    stays = np.isnan(predicted)
    with tables.table(path, ack=False) as table:
        found = model(table)
    if stays.any():
        assert np.array_equal(found[stays], original_model(before)[stays]), path
    if finished:
        error = np.linalg.norm((found - predicted)[~stays]) / np.linalg.norm(predicted[~stays])
        assert error <= TOLERANCE, (path, error)


def assert_predicted(path, before):
    assert_whole(path, before)
    assert_model(path, before)


def calibrate(path):
    """Fills the column CORRECTED_DATA, as another program might before a rerun."""
    with edit(path) as table:
        if "CORRECTED_DATA" not in table.colnames():
            table.addcols(tables.makearrcoldesc("CORRECTED_DATA", 0j, ndim=2, valuetype="complex"))
        table.putcol("CORRECTED_DATA", table.getcol("DATA"))


def assert_calibrated(path):
    with tables.table(path, ack=False) as table:
        assert bits(table, "CORRECTED_DATA") == bits(table, "DATA"), path


def assert_editable(path):
    """casacore can copy the set, add and remove columns, and add rows. The set is used up."""
    with tables.table(path, ack=False) as table:
        expected, values, rows = contents(table), model(table), table.nrows()
        is_lossy = any(its["TYPE"] == "DyscoStMan" for its in table.getdminfo().values())
        with table.copy(f"{path}.copy", deep=True, valuecopy=True) as copy:
            assert np.array_equal(model(copy), values), path
            # A copy is compressed afresh.
            assert is_lossy or contents(copy) == expected, path
    shutil.rmtree(f"{path}.copy")
    with edit(path) as table:
        table.addcols(tables.makescacoldesc("EXTRA", 0.0))
        table.putcol("EXTRA", np.arange(rows, dtype=float))
        table.removecols("EXPOSURE")
        del expected["EXPOSURE"]
        table.addrows(100)
        table.putcell(MODEL, rows + 99, table.getcell(MODEL, 1))
    with edit(path) as table:
        assert np.array_equal(table.getcell(MODEL, rows + 99), table.getcell(MODEL, 1)), path
        with table.selectrows(range(rows)) as old:
            assert np.array_equal(model(old), values), path
            assert np.array_equal(old.getcol("EXTRA"), np.arange(rows)), path
        # casacore removes the columns that share tiles only together.
        (manager,) = (its for its in table.getdminfo().values() if MODEL in its["COLUMNS"])
        removed = manager["COLUMNS"] if "Tiled" in manager["TYPE"] else [MODEL]
        table.removecols([*removed, "EXTRA"])
    with tables.table(path, ack=False) as table, table.selectrows(range(rows)) as old:
        assert contents(old) == {key: expected[key] for key in expected.keys() - removed}, path


def assert_no_orphans(path):
    """Each file in the set's folder is the table's own, or of a manager that it lists."""
    with tables.table(path, ack=False) as table:
        numbers = "|".join(str(its["SEQNR"]) for its in table.getdminfo().values())
    listed = re.compile(rf"table\.(dat|info|lock|f({numbers})(i|_TSM\d+)?)")
    files = [file.name for file in Path(path).iterdir() if file.is_file()]
    assert all(map(listed.fullmatch, files)), (path, files)
