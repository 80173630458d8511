"""Writes that publish a whole file or nothing."""

import hashlib
import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mlkd.core.errors import DehazeError

PART_NAME = re.compile(r"\.mlkd-([0-9a-f]{16})-[0-9a-f]{8}\.part")


@contextmanager
def _drafting(draft: Path, target: Path) -> Iterator[None]:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise DehazeError(f"{target}: cannot be written: {error.strerror or error}") from error


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a hidden path beside the target, which takes the target's place if the block succeeds."""
    draft = target.with_name(f".mlkd-{secrets.token_hex(6)}{target.suffix}")
    with _drafting(draft, target):
        yield draft
        draft.replace(target)


def _name_digest(target: Path) -> str:
    return hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]


def _publish_new(draft: Path, target: Path) -> None:
    try:
        os.link(draft, target)  # unlike a rename, this fails if the name was taken meanwhile
    except OSError:
        # Memory cards and some network shares have no hard links.
        if os.path.lexists(target):
            raise FileExistsError("it appeared while the work was under way") from None
        draft.rename(target)


def write_whole(target: Path, parts: Iterable[bytes | memoryview], *, replace: bool = False) -> None:
    """Write a file that is whole or absent even after a power cut. An existing file stays, unless `replace`."""
    draft = target.with_name(f".mlkd-{_name_digest(target)}-{secrets.token_hex(4)}.part")
    with _drafting(draft, target):
        with draft.open("xb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        if replace:
            draft.replace(target)
        else:
            _publish_new(draft, target)


def remove_leftovers(targets: Iterable[Path]) -> None:
    """Delete the drafts that a killed `write_whole` left for these targets, and for no others."""
    digests: dict[Path, set[str]] = {}
    for target in targets:
        digests.setdefault(target.parent, set()).add(_name_digest(target))
    for folder, wanted in digests.items():
        with suppress(OSError):
            for path in folder.glob(".mlkd-*.part"):
                if (match := PART_NAME.fullmatch(path.name)) and match[1] in wanted:
                    path.unlink()
