"""The mark in every output, by which a later run knows the file as its own, and as up to date.

It is a digest of the source and the settings. Being inside the file, it is written with it and moves with it.
"""

import hashlib
import os
import re
from pathlib import Path

PREFIX = b"mlkd-output:"
STAMP = re.compile(PREFIX + rb"[0-9a-f]{32}")
HEAD_BYTES, TAIL_BYTES = 68_000, 64  # a JPEG's stamp follows its EXIF, which can be 64 KB


def make_stamp(*ingredients: bytes) -> bytes:
    digest = hashlib.sha256(b"".join(hashlib.sha256(ingredient).digest() for ingredient in ingredients))
    return PREFIX + digest.hexdigest()[:32].encode()


def read_stamp(path: Path) -> bytes | None:
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
            file.seek(max(0, os.fstat(file.fileno()).st_size - TAIL_BYTES))
            found = STAMP.search(file.read()) or STAMP.search(head)
    except OSError:
        return None
    return found[0] if found else None
