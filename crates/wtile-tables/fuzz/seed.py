"""Fills a folder with small tables of every manager, each packed as `read.rs` wants it."""

import contextlib
import sys
import tempfile
from pathlib import Path

from random_tables import FAMILIES, Draw

MARK = b"\xf1\xe2\xd3\xc4"
MAX_BYTES = 24_000


def packed(folder, first):
    files = (path for path in folder.rglob("table.*") if path.name != "table.info")
    return b"".join(
        MARK + f"{path.relative_to(folder)}\n".encode() + path.read_bytes()
        for path in sorted(files, key=lambda path: path.parent != first)
    )


corpus = Path(sys.argv[1]).resolve()
corpus.mkdir(parents=True, exist_ok=True)
for family in FAMILIES:
    for seed in range(30):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            path = Path(folder) / "t"
            getattr(Draw(seed, is_small=True), family)(path)
            if len(data := packed(Path(folder), path)) <= MAX_BYTES:
                (corpus / f"{family}-{seed}").write_bytes(data)
