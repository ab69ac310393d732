"""Writes all that casacore reads from the given tables to stdout, in the form of `report.rs`."""

import struct
import sys
from pathlib import Path

import numpy as np
from casacore.tables import table

# Each type of column: its name in the crate, and its type in NumPy.
KINDS = {
    "boolean": ("Bool", "?"),
    "uchar": ("U8", "u1"),
    "short": ("I16", "i2"),
    "ushort": ("U16", "u2"),
    "int": ("I32", "i4"),
    "uint": ("U32", "u4"),
    "int64": ("I64", "i8"),
    "float": ("F32", "f4"),
    "double": ("F64", "f8"),
    "complex": ("Complex32", "c8"),
    "dcomplex": ("Complex64", "c16"),
    "string": ("Text", None),
    "record": ("Record", None),
}
# Python hides the width of a keyword's numbers, so both sides compare the widest.
WIDEST = {"b": "boolean", "i": "int64", "u": "int64", "f": "double", "c": "dcomplex"}
SUBTABLE = "Table: "


def count(number):
    return struct.pack("<I", number)


def counted(data):
    return count(len(data)) + data


def text(string):
    return counted(string.encode())


def listed(items):
    items = list(items)
    return count(len(items)) + b"".join(items)


def texts(shape, strings):
    return text("Text") + listed(map(count, shape)) + listed(map(text, strings))


def value(its, kind=None):
    if isinstance(its, dict) and its.keys() == {"shape", "array"}:
        return texts(its["shape"], its["array"])
    if isinstance(its, dict):
        return text("Record") + listed(text(name) + value(field) for name, field in its.items())
    if isinstance(its, str):
        return text("Table") if its.startswith(SUBTABLE) else texts([], [its])
    if isinstance(its, list):
        return texts([len(its)], its)
    its = np.asarray(its)
    name, dtype = KINDS[kind or WIDEST[its.dtype.kind]]
    return text(name) + listed(map(count, its.shape)) + counted(its.astype(dtype).tobytes())


def column(source, name):
    kind = source.coldatatype(name)
    cells = (
        value(source.getcell(name, row), kind)
        if source.iscelldefined(name, row)
        else text("undefined")
        for row in range(source.nrows())
    )
    head = text(name) + text(KINDS[kind][0]) + value(source.getcolkeywords(name))
    try:
        return head + text("") + listed(cells)
    except RuntimeError as refusal:
        return head + text(str(refusal)) + listed([])


def contents(path):
    with table(str(path), ack=False) as source:
        keywords = source.getkeywords()
        columns = listed(column(source, name) for name in source.colnames())
        rows = source.nrows()
    paths = {
        name: Path(its.removeprefix(SUBTABLE))
        for name, its in keywords.items()
        if isinstance(its, str) and its.startswith(SUBTABLE)
    }
    subtables = (
        text(name) + contents(its)
        for name, its in paths.items()
        if (its / "table.dat").exists() and not Path(path).resolve().is_relative_to(its.resolve())
    )
    return count(rows) + value(keywords) + columns + listed(subtables)


def report(path, twin=None):
    """With a `twin`, that table is the one that must have these contents."""
    named = text(str(Path(twin or path).absolute()))
    sys.stdout.buffer.write(counted(named + contents(path)))


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        report(argument)
