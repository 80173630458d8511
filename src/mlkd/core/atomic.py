"""Writes that publish a whole file or nothing."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mlkd.core.errors import DehazeError


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a hidden path beside the target, which takes the target's place if the block succeeds."""
    draft = target.with_name(f".mlkd-{secrets.token_hex(6)}{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise DehazeError(f"{target}: cannot be written: {error.strerror or error}") from error
