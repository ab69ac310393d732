"""Makes seeded random tables of one family and reports them: FAMILY SEEDS FOLDER."""

import itertools
import multiprocessing
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from casacore.tables import maketabdesc, table
from report import KINDS, report

# Python cannot make columns of ushort.
NUMBERS = [kind for kind, (_, dtype) in KINDS.items() if dtype and kind != "ushort"]
DIRECT, FIXED_SHAPE = 1, 4
FAMILIES = ["standard", "incremental", "aipsio", "tiled", "dysco", "compact", "derived"]
DYSCO_SETTINGS = list(
    itertools.product(
        [10, 2, 16, 3, 4, 6, 8, 12],
        ["TruncatedGaussian", "Gaussian", "Uniform", "StudentT"],
        ["AF", "RF", "Row"],
    )
)


@dataclass
class Column:
    name: str
    kind: str
    # None where it varies. A scalar has no axes.
    shape: list | None = None
    axes: int = -1
    is_direct: bool = False
    longest_text: int = 0

    def description(self):
        its = {"valueType": self.kind, "dataManagerType": "StandardStMan", "comment": ""}
        its |= {"dataManagerGroup": "", "option": 0, "maxlen": self.longest_text, "keywords": {}}
        if self.shape:
            option = FIXED_SHAPE | DIRECT * self.is_direct
            its |= {"ndim": len(self.shape), "shape": self.shape, "option": option}
        elif self.shape is None:
            its |= {"ndim": self.axes}
        if "ndim" in its:
            its["_c_order"] = True
        return {"name": self.name, "desc": its}


def description(columns):
    return maketabdesc([column.description() for column in columns])


def manager(class_name, columns, **settings):
    names = [column.name for column in columns]
    return {"TYPE": class_name, "NAME": f"for {names[0]}", "SPEC": settings, "COLUMNS": names}


def create(path, rows, columns, managers, endian="little"):
    managers = {f"*{number}": its for number, its in enumerate(managers, 1)}
    return table(
        str(path), description(columns), nrow=rows, dminfo=managers, endian=endian, ack=False
    )


class Draw:
    """Draws one table. A small one makes a good seed for a fuzzer."""

    def __init__(self, seed, is_small=False):
        self.seed, self.is_small = seed, is_small
        self.rng = np.random.default_rng(seed)
        self.names = (f"C{number}" for number in itertools.count())

    def number(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def chance(self, share=0.5):
        return self.rng.random() < share

    def choice(self, items):
        return items[self.number(0, len(items) - 1)]

    def rows(self):
        return self.number(1, 12 if self.is_small else self.choice([5, 60, 300]))

    def shape(self, axes=-1):
        axes = self.number(1, 3) if axes < 0 else axes
        return [self.number(1, 3 if self.is_small else 9 - 2 * min(axes, 3)) for _ in range(axes)]

    def create(self, path, rows, columns, managers):
        return create(path, rows, columns, managers, self.choice(["big", "little"]))

    def text(self, longest):
        return "".join(map(chr, self.rng.integers(33, 127, self.number(0, longest))))

    def values(self, kind, shape, longest_text=0):
        if kind == "record":
            return self.record()
        if kind == "string":
            longest = longest_text or self.choice([0, 8, 9, 20])
            texts = [self.text(longest) for _ in range(int(np.prod(shape)))]
            return {"shape": shape, "array": texts} if shape else texts[0]
        dtype = np.dtype(KINDS[kind][1])
        if dtype.kind in "iu":
            limits = np.iinfo(dtype)
            values = self.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        else:
            real, imaginary = self.rng.normal(size=[2, *shape])
            values = {"b": real > 0, "f": real, "c": real + 1j * imaginary}[dtype.kind]
        values = np.asarray(values, dtype)
        return values if shape else values.item()

    def record(self, depth=0):
        kinds = [self.choice([*NUMBERS, "string"]) for _ in range(self.number(0, 3))]
        fields = {
            f"K{number}": self.values(kind, self.choice([[], self.shape()]))
            for number, kind in enumerate(kinds)
        }
        return fields | ({"inner": self.record(depth + 1)} if depth < 2 and self.chance() else {})

    def column(self):
        name, kind = next(self.names), self.choice([*NUMBERS, "boolean", *["string"] * 3, "record"])
        longest_text = self.choice([0, 0, 5, 14]) if kind == "string" else 0
        form = "scalar" if kind == "record" else self.choice(["scalar", "fixed", "varying"])
        if form == "varying":
            return Column(name, kind, axes=self.choice([-1, 1, 2, 8]), longest_text=longest_text)
        shape = self.shape() if form == "fixed" else []
        return Column(name, kind, shape, is_direct=self.chance(), longest_text=longest_text)

    def fill(self, target, columns, rows, gaps=0.2):
        for column in columns:
            cell, changes = None, self.choice([0.1, 1])
            for row in rows:
                if column.shape is None and self.chance(gaps):
                    continue
                if cell is None or self.chance(changes):
                    shape = column.shape
                    if shape is None:
                        shape = [1] * (column.axes - 2) + self.shape(min(column.axes, 2))
                    cell = self.values(column.kind, shape, column.longest_text)
                target.putcell(column.name, int(row), cell)

    def columns(self):
        return [self.column() for _ in range(self.number(1, 3 if self.is_small else 6))]

    def decorate(self, target):
        target.putkeywords(self.record())
        target.putcolkeywords(self.choice(target.colnames()), self.record())
        if self.chance(0.3):
            target.renamecol(self.choice(target.colnames()), "RENAMED")

    def edited(self, path, class_name, **settings):
        """Has rows and columns added, removed and written again."""
        groups = [self.columns() for _ in range(self.number(1, 2))]
        managers = [manager(class_name, group, **settings) for group in groups]
        columns = list(itertools.chain(*groups))
        with self.create(path, self.rows(), columns, managers) as target:
            self.fill(target, columns, range(target.nrows()))
            for _ in range(self.number(0, 5)):
                rows, edit = target.nrows(), self.number(0, 4)
                some = np.flatnonzero(self.rng.random(rows) < self.choice([0.1, 0.6]))
                if edit == 0:
                    target.addrows(self.rows())
                    self.fill(target, columns, range(rows, target.nrows()))
                elif edit == 1 and 0 < len(some) < rows:
                    target.removerows(some)
                elif edit == 2:
                    self.fill(target, columns, self.rng.permutation(some))
                elif edit == 3 and class_name == "StandardStMan":
                    columns.append(self.column())
                    target.addcols(description(columns[-1:]))
                    self.fill(target, columns[-1:], range(rows))
                elif edit == 4 and class_name != "IncrementalStMan" and len(columns) > 2:
                    target.removecols(columns.pop(self.number(1, len(columns) - 1)).name)
            if class_name == "StandardStMan" and self.chance() and not self.is_small:
                # These run on through several buckets.
                long = Column(next(self.names), "string", [])
                target.addcols(description([long]), manager(class_name, [long], BUCKETSIZE=256))
                for row in range(0, target.nrows(), 7):
                    target.putcell(long.name, row, self.text(900))
            self.decorate(target)

    def standard(self, path):
        self.edited(path, "StandardStMan", BUCKETROWS=self.choice([2, 7, 32]))

    def incremental(self, path):
        self.edited(path, "IncrementalStMan", BUCKETSIZE=1500 if self.is_small else 8000)

    def aipsio(self, path):
        self.edited(path, "StManAipsIO")

    def tiled_group(self, rows):
        """Columns that share a manager, that manager, and each row's shape."""
        class_name = self.choice(["TiledColumnStMan", "TiledShapeStMan", "TiledCellStMan"])
        is_fixed = class_name == "TiledColumnStMan" or self.chance(0.3)
        axes = self.number(1, 3)
        shapes = [self.shape(axes) for _ in range(1 if is_fixed else 3)]
        columns = [
            Column(next(self.names), kind, shapes[0] if is_fixed else None, axes)
            for kind in self.rng.choice([*NUMBERS, "boolean"], self.number(1, 4)).tolist()
        ]
        tile = [self.number(1, length + 1) for length in reversed(shapes[0])]
        tile += [] if class_name == "TiledCellStMan" else [self.number(1, min(rows + 2, 40))]
        run = self.choice([1, 3, 50])
        runs = [self.choice(shapes + [None] * (not is_fixed)) for _ in range(rows // run + 1)]
        its = manager(class_name, columns, DEFAULTTILESHAPE=np.int32(tile))
        return columns, its, [runs[row // run] for row in range(rows)]

    def tiled(self, path):
        rows = self.rows()
        groups = [self.tiled_group(rows) for _ in range(self.number(1, 2 if self.is_small else 3))]
        first, later = groups[:2], groups[2:]
        columns = [column for group in first for column in group[0]]
        with self.create(path, self.number(0, rows), columns, [its[1] for its in first]) as target:
            for columns, its, _ in later:
                target.addcols(description(columns), its)
            target.addrows(rows - target.nrows())
            for columns, _, shapes in groups:
                for row in self.rng.permutation(rows).tolist() if self.chance() else range(rows):
                    for column in columns if shapes[row] is not None else []:
                        target.putcell(column.name, row, self.values(column.kind, shapes[row]))
            self.decorate(target)

    def baselines(self, least_steps):
        """ANTENNA1, ANTENNA2 and the time step of each row."""
        antennas = self.number(3, 3 if self.is_small else 7)
        pairs = np.transpose(np.triu_indices(antennas, self.number(0, 1)))
        steps = self.number(least_steps, 4)
        first, second = np.tile(pairs, (steps, 1)).T.astype("i4")
        return first, second, np.arange(steps).repeat(len(pairs))

    def dysco(self, path, lacks_last_row=False):
        first, second, steps = self.baselines(least_steps=2)
        shape = [self.number(1, 3 if self.is_small else 11), self.choice([1, 2, 4])]
        # The step is prime to the count, so a few seeds vary every setting and 96 try all.
        bits, distribution, normalisation = DYSCO_SETTINGS[self.seed * 17 % len(DYSCO_SETTINGS)]
        settings = {
            "dataBitCount": bits,
            "weightBitCount": self.choice(DYSCO_SETTINGS)[0],
            "distribution": distribution,
            "normalization": normalisation,
            "studentTNu": self.choice([1.0, 2.5, 5.0, 10.0]),
            "distributionTruncation": self.choice([1.5, 2.5, 3.5]),
        }
        keys = {"ANTENNA1": first, "ANTENNA2": second, "FIELD_ID": 0 * first}
        keys |= {"DATA_DESC_ID": 0 * first, "TIME": steps + 1.0}
        scalars = [Column(name, "double" if name == "TIME" else "int", []) for name in keys]
        kinds = {"DATA": "complex", "WEIGHT_SPECTRUM": "float", "MODEL_DATA": "complex"}
        columns = [
            Column(name, kinds[name], shape, is_direct=True)
            for name in self.rng.permutation(list(kinds)).tolist()[: self.number(1, 3)]
        ]
        small = manager("StandardStMan", scalars, BUCKETSIZE=512)
        rows = len(steps) - lacks_last_row
        with self.create(path, rows, scalars, [small]) as target:
            for name, values in keys.items():
                target.putcol(name, values[:rows])
            for group in [columns] if self.chance() else [[column] for column in columns]:
                target.addcols(description(group), manager("DyscoStMan", group, **settings))
            for column in columns:
                values = self.values(column.kind, [len(steps), *shape])
                if column.kind == "complex":
                    values[self.rng.random(values.shape) < 0.02] = np.nan
                else:
                    values = abs(values)
                target.putcol(column.name, values[:rows])

    def compact(self, path):
        first, second, steps = self.baselines(least_steps=1)
        pair = [Column(name, "int", []) for name in ["ANTENNA1", "ANTENNA2"]]
        uvw = Column("UVW", "double", [3], is_direct=True)
        shape = [self.number(1, 3 if self.is_small else 19), 4]
        stokes = [
            Column(next(self.names), kind, shape, is_direct=True)
            for kind in self.rng.choice(["complex", "float", "boolean"], self.number(1, 3)).tolist()
        ]
        if self.chance():
            numbers = self.rng.permutation(second.max() + 1).astype("i4")
            first, second = numbers[first], numbers[second]
        managers = [
            manager(self.choice(["AntennaPairStMan", "IncrementalStMan"]), pair),
            manager("UvwStMan", [uvw]),
            manager("StokesIStMan", stokes),
        ]
        positions = self.values("double", [steps[-1] + 1, 8, 3])
        with self.create(path, len(steps), [*pair, uvw, *stokes], managers) as target:
            for row, (p, q, step) in enumerate(zip(first, second, steps, strict=True)):
                target.putcell("ANTENNA1", row, p)
                target.putcell("ANTENNA2", row, q)
                target.putcell("UVW", row, positions[step, q] - positions[step, p])
                for column in stokes:
                    kept = self.values(column.kind, [shape[0], 1])
                    cell = kept * np.array([True, *[column.kind == "boolean"] * 2, True])
                    target.putcell(column.name, row, cell)

    def selection(self, source, path):
        rows = self.rng.integers(0, source.nrows(), self.number(1, source.nrows()))
        names = self.rng.permutation(source.colnames())[: self.number(1, source.ncols())]
        view = source.selectrows(np.unique(rows) if self.chance() else rows)
        # TaQL cannot name a column of records.
        if self.chance() and "record" not in map(source.coldatatype, names):
            view = view.select(", ".join(names))
        if self.chance():
            view = view.sort("rownumber() desc")
        if self.chance():
            view.renamecol(names[0], next(self.names))
        view.rename(str(path))
        return view

    def derived(self, path):
        """A chain of selections and joins. Its links lie beside it, above it or below."""
        folder = path.with_name(f"{path.name}-links")
        folder.mkdir()
        places = [self.choice([path.parent, folder]) / f"{path.name}-{link}" for link in range(9)]
        self.choice([self.standard, self.incremental, self.tiled])(places[0])
        source = table(str(places[0]), readonly=False, ack=False)
        for link in [*places[1 : self.number(1, 3)], path]:
            if self.chance():
                source = self.selection(source, link)
            else:
                other = source.selectrows(range(0, source.nrows(), 2))
                other.rename(f"{link}-half")
                source = table(self.choice([[source, other], [other, source, other]]), ack=False)
                source.rename(str(link))
            source.flush()


if __name__ == "__main__":
    family, seeds, folder = sys.argv[1:]
    # Selections start as files in the working folder.
    os.chdir(folder)
    for seed in range(int(seeds)):
        path = Path(folder) / f"{family}-{seed}"
        # casacore now and then crashes while it edits a table. The caller counts those lost.
        maker = multiprocessing.get_context("fork").Process(
            target=getattr(Draw(seed), family), args=[path]
        )
        maker.start()
        maker.join()
        if maker.exitcode == 0:
            report(path)
