"""Finding the samples in a data set's folder, as people download it."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from PIL import Image

from mlkd.core.errors import DehazeError
from mlkd.data.images import SUFFIXES, centre_crop, read_rgb, upright_size

CLEAR_FOLDERS = frozenset({"gt", "clear", "clean", "target", "groundtruth", "ground_truth", "clear_images"})
HAZY_FOLDERS = frozenset({"hazy", "haze", "input", "hazy_images"})
DEPTH_FOLDERS = frozenset({"depth"})
ROLE_ENDING = re.compile(r"[_\- ](gt|hazy)$", re.IGNORECASE)  # O-, I- and NH-HAZE: 01_outdoor_GT.jpg
RESIDE_INDOOR_SIZES = ((620, 460), (640, 480))  # hazy, clear: the hazy photos lack the sensor's white border


@dataclass(frozen=True, slots=True)
class Sample:
    clear: Path
    hazy: Path | None = None
    depth: Path | None = None

    @property
    def source(self) -> Path:
        """The file that a dehazer is given: the hazy photo, or the clear one where there is none."""
        return self.hazy or self.clear


def list_images(folder: Path) -> list[Path]:
    """Return the images in and below a folder, sorted, less hidden ones."""
    skip = len(folder.parts)
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES and not any(part.startswith(".") for part in path.parts[skip:])
    )


def fail_on(faults: Sequence[str]) -> None:
    """Raise one error that names the first few faults, if there are any."""
    if faults:
        more = f"; and {len(faults) - 5} more" if len(faults) > 5 else ""
        raise DehazeError("; ".join(faults[:5]) + more)


def _scene(path: Path) -> str:
    return ROLE_ENDING.sub("", path.stem).casefold()


def _by_scene(paths: Iterable[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in paths:
        if found.setdefault(_scene(path), path) != path:
            raise DehazeError(f"{path} and {found[_scene(path)]} have the same name, so neither can be paired")
    return found


def _partner(hazy: Path, clear: dict[str, Path]) -> Path | None:
    """Drop trailing parts until a name matches: 0001_0.8_0.2 pairs with 0001."""
    name = _scene(hazy)
    while name and name not in clear:
        name = name.rpartition("_")[0]
    return clear.get(name)


def _pair(hazy: Sequence[Path], clear: Sequence[Path]) -> list[Sample]:
    scenes = _by_scene(clear)
    partners = [(path, _partner(path, scenes)) for path in hazy]
    fail_on([f"{path}: no clear photo pairs with it" for path, partner in partners if partner is None])
    return [Sample(partner, hazy=path) for path, partner in partners if partner]


def _with_depth(clear: Sequence[Path], depth: Sequence[Path]) -> list[Sample]:
    maps = _by_scene(depth)
    fail_on([f"{maps[scene]}: no clear photo pairs with it" for scene in sorted(maps.keys() - set(map(_scene, clear)))])
    return [Sample(path, depth=maps.get(_scene(path))) for path in clear]


def _images_in(folder: Path, names: frozenset[str]) -> list[Path]:
    roles = [child for child in sorted(folder.iterdir()) if child.is_dir() and child.name.lower() in names]
    return [path for role in roles for path in list_images(role)]


def find_samples(folder: Path) -> list[Sample]:
    """Return a folder's hazy and clear pairs or, where it has no hazy photos, its clear ones."""
    if not folder.is_dir():
        raise DehazeError(f"{folder}: no such folder")
    clear, hazy = _images_in(folder, CLEAR_FOLDERS), _images_in(folder, HAZY_FOLDERS)
    if hazy:
        return _pair(hazy, clear)
    if clear:
        return _with_depth(clear, _images_in(folder, DEPTH_FOLDERS))

    images = list_images(folder)
    if not images:
        raise DehazeError(f"{folder}: holds no images")
    # Taking a parent of several sets for a heap of clear photos would train on haze as the truth.
    subfolders = {parent for path in images for parent in path.relative_to(folder).parents}
    if nested := sorted({str(folder / sub.parent) for sub in subfolders if sub.name.lower() in HAZY_FOLDERS}):
        raise DehazeError(f"{folder}: the pairs are further down; name one of {', '.join(nested)}")
    if hazy := [path for path in images if path.stem.lower().endswith("hazy") and ROLE_ENDING.search(path.stem)]:
        return _pair(hazy, sorted(set(images) - set(hazy)))
    return [Sample(path) for path in images]


def unpaired_clear(folder: Path, samples: Sequence[Sample]) -> list[Path]:
    """Return the clear photos in a folder of pairs that no hazy photo belongs to."""
    if not samples[0].hazy:
        return []
    paired = {path for sample in samples for path in (sample.clear, sample.hazy)}
    return [path for path in _images_in(folder, CLEAR_FOLDERS) or list_images(folder) if path not in paired]


def fingerprint(samples: Iterable[Sample]) -> str:
    """Return a digest of the files' names and sizes, which stays the same when their folder moves."""
    files = [(sample.source.name, sample.source.stat().st_size) for sample in samples]
    return hashlib.sha256(ascii(files).encode()).hexdigest()


def check_sizes(samples: Iterable[Sample]) -> None:
    """Name the files that are not images or do not match their partners, reading headers only."""
    clear_size = cache(upright_size)
    faults = []
    for sample in samples:
        try:
            sizes = (upright_size(sample.hazy or sample.depth or sample.clear), clear_size(sample.clear))
        except DehazeError as error:
            faults.append(str(error))
            continue
        if sample.hazy and sizes[0] != sizes[1] and sizes != RESIDE_INDOOR_SIZES:
            faults.append("{} is {}×{} but {} is {}×{}".format(sample.hazy, *sizes[0], sample.clear, *sizes[1]))
        if sample.depth and abs(sizes[0][0] * sizes[1][1] / (sizes[0][1] * sizes[1][0]) - 1) > 0.02:
            faults.append(f"{sample.depth} has another shape than {sample.clear}")
    fail_on(faults)


def read_pair(sample: Sample) -> tuple[Image.Image, Image.Image]:
    """Return a checked sample's input and its truth, at one size."""
    source = read_rgb(sample.source)
    return source, centre_crop(read_rgb(sample.clear), source.size) if sample.hazy else source
