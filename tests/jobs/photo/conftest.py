from functools import cache

import pytest
from PIL import Image

from mlkd.data.scenes import generated_scene, veiled
from mlkd.runtime import dehazer

shared_dehazer = cache(dehazer.Dehazer)


@pytest.fixture
def run(mlkd_cli, monkeypatch, tmp_path):
    """Call `mlkd run` in an empty folder, loading each model only once; return its status and stderr's lines."""
    monkeypatch.setattr(dehazer, "Dehazer", shared_dehazer)
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        status, _, errors = mlkd_cli("run", *arguments)
        return status, errors.splitlines()

    return call


@pytest.fixture
def photo(tmp_path):
    """Save a small hazy photo under this name."""

    def make(name, seed=0, **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(veiled(generated_scene(48, 64, seed), 1.0)).save(path, **options)
        return path

    return make


@pytest.fixture
def contents(tmp_path):
    """Return every file under a folder, hidden ones too, by its relative name."""

    def read(name="."):
        folder = tmp_path / name
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    return read
