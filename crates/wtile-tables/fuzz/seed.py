"""Fills a corpus with small tables of every manager, packed as `read.rs` wants: CORPUS [TABLE…].

Tables that Python cannot make may be named, such as those of `tests/oracle/rare_tables.cc`.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

from random_tables import FAMILIES, Draw

MARK = b"\xf1\xe2\xd3\xc4"
MAX_BYTES = 40_000


def packed(folder, first):
    files = (path for path in folder.rglob("table.*") if path.name != "table.info")
    return b"".join(
        MARK + f"{path.relative_to(folder.parent)}\n".encode() + path.read_bytes()
        for path in sorted(files, key=lambda path: path.parent != first)
    )


corpus = Path(sys.argv[1]).resolve()
corpus.mkdir(parents=True, exist_ok=True)
for path in map(Path, sys.argv[2:]):
    (corpus / path.name).write_bytes(packed(path, path))
for family in FAMILIES:
    for seed in range(30):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            path = Path(folder) / "tables" / "first"
            path.parent.mkdir()
            getattr(Draw(seed, is_small=True), family)(path)
            if len(data := packed(path.parent, path)) <= MAX_BYTES:
                (corpus / f"{family}-{seed}").write_bytes(data)
