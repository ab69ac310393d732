"""Gives sets columns in each of casacore's storage managers."""

import shutil
from pathlib import Path

import numpy as np
from casacore import tables

MODEL = "MODEL_DATA"
DIRECT = 5
DYSCO = {
    "dataBitCount": 10,
    "weightBitCount": 12,
    "distribution": "TruncatedGaussian",
    "distributionTruncation": 2.5,
    "normalization": "AF",
}


def edit(path):
    return tables.table(path, readonly=False, ack=False)


def rewrite(path, endian):
    """Has casacore write every file of a set."""
    with tables.table(path, ack=False) as table:
        table.copy(f"{path}.next", deep=True, valuecopy=True, endian=endian).close()
    shutil.rmtree(path)
    shutil.move(f"{path}.next", path)


def store(
    path,
    manager=None,
    columns=(MODEL,),
    *,
    options=0,
    fixed=False,
    filled=slice(None),
    kind="complex",
    shape=None,
    spec=None,
    hypercolumn=False,
):
    """Puts the columns in a new manager, or with none named in the one that the scalars share.

    Columns that exist keep their values. Others get random ones in the `filled` rows.
    """
    with edit(path) as table:
        shape = shape or table.getcell("FLAG", 0).shape
        old = [name for name in columns if name in table.colnames()]
        values = {name: table.getcol(name) for name in old}
        description = {}
        for name in columns:
            if name in old:
                description[name] = table.getcoldesc(name)
                if "ndim" not in description[name]:
                    continue
                cell = values[name].shape[1:]
            else:
                column = tables.makearrcoldesc(name, 0, ndim=len(shape), valuetype=kind)
                description[name], cell = column["desc"], shape
            description[name]["shape"] = list(cell) if fixed or options == DIRECT else []
            description[name]["option"] = options
        if hypercolumn:
            tables.tabledefinehypercolumn(description, "Old", len(shape) + 1, list(columns))
        if old:
            table.removecols(old)
        binding = {"TYPE": manager, "NAME": "Old", "SPEC": spec or {}}
        table.addcols(description, binding if manager else {})

        rows = range(table.nrows())
        for name in set(columns) - set(old):
            parts = np.random.default_rng(0).normal(size=(2, len(rows), *shape))
            values[name] = parts[0] + 1j * parts[1] if "complex" in kind else parts[0]
            if manager == "StokesIStMan":
                values[name] = values[name][..., :1] * [1, 0, 0, 1]
        # Dysco takes the columns of a time step together.
        for row in rows:
            for name in columns:
                if name in old or row in rows[filled]:
                    table.putcell(name, row, values[name][row])


def select(path, name, rows, columns=""):
    """Makes a reference table."""
    with tables.table(path, ack=False) as table:
        table.selectrows(list(rows)).query(columns=columns, sortlist="rowid()", name=name).close()


def divide(path, row):
    """Makes a set into the concatenation of two beside it, which are divided at `row`."""
    with tables.table(path, ack=False) as table:
        parts = [f"{path}.{index}" for index in range(2)]
        for part, rows in zip(parts, (range(row), range(row, table.nrows())), strict=True):
            table.selectrows(list(rows)).copy(part, deep=True).close()
    shutil.rmtree(path)
    with tables.table(parts, ack=False) as joined:
        joined.rename(path)


def tiles(*shape):
    return {"DEFAULTTILESHAPE": np.array(shape, np.int32)}


def outdate_row_count(path):
    """Leaves the true row count only in table.lock, as casacore does after adding rows."""
    with edit(path) as table:
        rows = table.nrows()
        table.putcol("TIME", table.getcol("TIME"))
    file = Path(path, "table.dat")
    stored = file.read_bytes()
    for before in b"Table\0\0\0\2", (-2).to_bytes(4, signed=True):
        assert stored.count(before + rows.to_bytes(4)) == 1
        stored = stored.replace(before + rows.to_bytes(4), before + bytes(4))
    file.write_bytes(stored)
