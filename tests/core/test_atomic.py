import errno
import os

import pytest

from mlkd.core.atomic import atomic_path, remove_leftovers, write_whole
from mlkd.core.errors import DehazeError


def test_a_failed_block_leaves_the_old_file_and_no_draft(tmp_path):
    target = tmp_path / "a.txt"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(target) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("hard_links", [True, False])
def test_a_file_that_appears_during_the_write_is_not_replaced(tmp_path, monkeypatch, hard_links):
    def unsupported(*paths):
        raise OSError(errno.EPERM, "Operation not permitted")

    def parts():
        yield b"ours"
        (tmp_path / "taken").write_text("theirs")

    if not hard_links:
        monkeypatch.setattr(os, "link", unsupported)
    write_whole(tmp_path / "free", [b"ou", b"rs"])
    with pytest.raises(DehazeError, match="taken: cannot be written"):
        write_whole(tmp_path / "taken", parts())
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"free": "ours", "taken": "theirs"}


def test_leftovers_of_other_targets_are_left_to_their_writers(tmp_path):
    def parts():
        remove_leftovers([tmp_path / "other"])
        yield b"whole"

    write_whole(tmp_path / "ours", parts())
    assert (tmp_path / "ours").read_bytes() == b"whole"
