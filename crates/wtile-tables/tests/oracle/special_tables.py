"""Makes tables that no seed would draw, and reports those that can be read: KIND FOLDER."""

import os
import shutil
import sys

import numpy as np
from casacore.tables import table
from random_tables import Column, Draw, create, description, manager
from report import report

GIB = 1 << 30


def large(class_name, size, **settings):
    """A column whose cells pass `size` bytes, and a selection of rows from both its ends."""
    shape = [1024, 512]
    rows = size // (8 * 1024 * 512) + 3
    column = Column("DATA", "complex", axes=2)
    its = manager(class_name, [column], **settings)
    draw = Draw(0)
    with create(class_name, rows, [column], [its]) as target:
        chosen, filler = [0, *range(rows - 4, rows)], np.ones(shape, "c8")
        for row in range(rows):
            own = shape if row < rows - 1 else [7, 3]
            target.putcell("DATA", row, draw.values("complex", own) if row in chosen else filler)
        target.selectrows(chosen).rename("ends")
    report("ends")


def large_shape():
    large("TiledShapeStMan", 4 * GIB, DEFAULTTILESHAPE=np.int32([512, 64, 1]))


def large_cell():
    """Each cell is a cube, and all lie in one file."""
    large("TiledCellStMan", 4 * GIB, DEFAULTTILESHAPE=np.int32([512, 64]))


def large_standard():
    large("StandardStMan", 4 * GIB)


def large_aipsio():
    large("StManAipsIO", 2 * GIB)


def sisco():
    names = ["PLAIN", "ANTENNA1", "ANTENNA2", "FIELD_ID", "DATA_DESC_ID"]
    columns = [Column(name, "int", []) for name in names] + [Column("TIME", "double", [])]
    lacked = Column("LACKED", "complex", [2, 4], is_direct=True)
    with create("refused-SiscoStMan", 3, columns, [manager("StandardStMan", columns)]) as target:
        target.putcol("PLAIN", 977 * np.arange(3))
        target.addcols(description([lacked]), manager("SiscoStMan", [lacked]))
        target.putcol("LACKED", np.ones([3, 2, 4], "c8"))


def partial_blocks():
    """Dysco tables whose last block lacks a row.

    casacore reads such a block only once the table has all its rows, so a copy gains the last.
    """
    for seed in range(12):
        Draw(seed).dysco(f"partial-{seed}", lacks_last_row=True)
        shutil.copytree(f"partial-{seed}", f"padded-{seed}")
        with table(f"padded-{seed}", readonly=False, ack=False) as padded:
            rows = padded.nrows()
            padded.addrows(1)
        with table(f"padded-{seed}", ack=False) as padded:
            padded.selectrows(range(rows)).rename(f"kept-{seed}")
        report(f"kept-{seed}", f"partial-{seed}")


if __name__ == "__main__":
    kind, folder = sys.argv[1:]
    os.chdir(folder)
    globals()[kind]()
