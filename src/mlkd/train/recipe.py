"""A training recipe: everything that decides a run's result."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import reduce
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from mlkd.core.errors import DehazeError
from mlkd.data.haze import Haze
from mlkd.train.schema import build

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FORMAT_VERSION = 1


def _require(condition: object, message: str) -> None:
    if not condition:
        raise DehazeError(message)


@dataclass(frozen=True, slots=True)
class Model:
    network: str = "mlkd-t"
    heads: int = 2
    expand: bool = False
    shuffle: bool = True
    pool: int = 1
    working_size: int | None = None
    start_from: str | None = None  # a model to fine-tune, which brings its own architecture

    def __post_init__(self) -> None:
        _require(self.working_size is None or self.working_size >= 16, "model.working_size must be at least 16")
        _require(self.working_size or self.pool == 1, "model.pool above 1 needs a model.working_size")


@dataclass(frozen=True, slots=True)
class EarlyStage:
    """A first part of a run, usually on smaller and so cheaper crops."""

    until: float  # share of the budget
    crop: int | None = None
    batch: int | None = None


@dataclass(frozen=True, slots=True)
class Stage:
    until: float
    crop: int
    batch: int
    haze: Haze


@dataclass(frozen=True, slots=True)
class Data:
    folders: tuple[str, ...] = ()
    test_folders: tuple[str, ...] = ()  # only compared with the training scenes
    drop_overlap: bool = False  # leave out the scenes that they share
    crop: int = 256
    batch: int = 16
    early: tuple[EarlyStage, ...] = ()
    whole_scenes: bool = False  # as for a model with a working size, a crop shows most of a photo, reduced
    depth_encoder: str | None = None  # DINOv2-Small, by hub name or folder: estimates the depth that photos lack
    outdoor_repeats: int = 1  # times in an epoch, for a photo whose depth map has sky
    validation: float = 0.02  # share of the scenes held out
    description: str = ""
    terms: str = ""

    def __post_init__(self) -> None:
        _require(1 <= self.outdoor_repeats <= 100, "data.outdoor_repeats must be from 1 to 100")
        ends = (0, *(stage.until for stage in self.early), 1)
        _require(all(a < b for a, b in pairwise(ends)), "data.early.until must rise, from above 0 to below 1")
        _require(0 <= self.validation < 1, "data.validation must be from 0 to below 1")


@dataclass(frozen=True, slots=True)
class Budget:
    steps: int | None = None
    epochs: int | None = None
    minutes: float | None = None

    def __post_init__(self) -> None:
        given = [value for value in (self.steps, self.epochs, self.minutes) if value is not None]
        _require(len(given) == 1 and given[0] > 0, "budget needs exactly one of steps, epochs and minutes, above 0")


@dataclass(frozen=True, slots=True)
class Optimizer:
    name: Literal["adamw", "muon"] = "adamw"
    learning_rate: float = 2e-4
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = 0.01
    warm_up: float = 0.0  # share of the budget
    restart: float = 0.0  # share of the budget after which warm-up and annealing begin again
    restart_rate: float = 1.0  # relative to the first rate
    clip: float | None = None
    frozen_norm: float = 0.0  # last share of the budget in which batch norm uses its running statistics

    def __post_init__(self) -> None:
        _require(self.learning_rate > 0, "optimizer.learning_rate must be above 0")
        _require(0 <= self.restart < 1, "optimizer.restart must be from 0 to below 1")
        _require(self.restart_rate > 0, "optimizer.restart_rate must be above 0")
        _require(self.clip is None or self.clip > 0, "optimizer.clip must be above 0")
        _require(self.weight_decay >= 0, "optimizer.weight_decay must not be negative")
        _require(all(0 <= beta < 1 for beta in self.betas), "optimizer.betas must be from 0 to below 1")


@dataclass(frozen=True, slots=True)
class Loss:
    """The weight of each term."""

    l1: float = 1.0
    log_error: float = 0.0
    detail: float = 0.0
    roughness: float = 0.0
    colour: float = 0.0

    def __post_init__(self) -> None:
        _require(self.l1 > 0 or self.log_error > 0, "loss.l1 or loss.log_error must be above 0")


@dataclass(frozen=True, slots=True)
class Recipe:
    name: str
    budget: Budget
    description: str = ""
    seed: int = 0
    model: Model = Model()
    data: Data = Data()
    haze: Haze = Haze()  # for data without hazy photos
    optimizer: Optimizer = Optimizer()
    loss: Loss = Loss()
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        _require(self.seed >= 0, "seed must not be negative")
        if self.budget.epochs:
            _require(all(stage.batch is None for stage in self.data.early), "data.early.batch needs steps or minutes")
        for stage in self.stages():
            _require(stage.crop >= 8 and stage.batch >= 1, "a crop must be at least 8, and a batch at least 1")
            for outdoors in (False, True):
                shares = [kind.share_when(outdoors) for kind in stage.haze.weather]
                _require(sum(shares) > 0 and min(shares) >= 0, "haze.weather needs a share above 0, and none below")
        _require(all(min(kind.contrast) > 0 for kind in self.haze.weather), "haze.weather.contrast must be above 0")

    def stages(self) -> list[Stage]:
        """Return the early stages, with what they leave out filled in, and then the last."""
        early = [
            Stage(
                stage.until,
                self.data.crop if stage.crop is None else stage.crop,
                self.data.batch if stage.batch is None else stage.batch,
                self.haze.without_late_weather(),
            )
            for stage in self.data.early
        ]
        return [*early, Stage(1.0, self.data.crop, self.data.batch, self.haze)]

    def to_table(self) -> dict[str, Any]:
        """Return the recipe as TOML would hold it, less the folders, which are private to a machine."""
        table = asdict(self, dict_factory=lambda items: {key: value for key, value in items if value is not None})
        del table["data"]["folders"], table["data"]["test_folders"]
        if self.model.start_from:
            table["model"]["start_from"] = Path(self.model.start_from).name
        if self.data.depth_encoder and Path(self.data.depth_encoder).is_dir():
            table["data"]["depth_encoder"] = Path(self.data.depth_encoder).name
        return json.loads(json.dumps(table))


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        # A new budget replaces the old one, whatever its unit.
        deeper = isinstance(value, dict) and isinstance(base.get(key), dict) and key != "budget"
        merged[key] = _merged(base[key], value) if deeper else value
    return merged


def _read_table(path: Path, extended_by: tuple[Path, ...] = ()) -> dict[str, Any]:
    _require(path.resolve() not in extended_by, f"{path} extends itself")
    table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    if "extends" not in table:
        return table
    base = _read_table(path.parent / build(str, table.pop("extends"), "extends"), (*extended_by, path.resolve()))
    return _merged(base, table)


def parse_setting(setting: str) -> dict[str, Any]:
    """Turn `data.batch=8` or `model.network=mlkd-s` into a table."""
    key, equals, text = setting.partition("=")
    _require(equals, f"{setting}: a setting looks like data.batch=8")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text
    return reduce(lambda inner, name: {name: inner}, reversed(key.strip().split(".")), value)


def load_recipe(path: Path | None, changes: Sequence[dict[str, Any]] = ()) -> Recipe:
    """Read a recipe, or take the paper's for OTS; then lay the changes over it and check it."""
    try:
        table = reduce(_merged, changes, _read_table(path) if path else {"budget": {"epochs": 30}})
        version = build(int, table.get("format_version", FORMAT_VERSION), "format_version")
        _require(version <= FORMAT_VERSION, f"format {version} needs a newer mlkd")
        return build(Recipe, {"name": path.stem if path else "paper", **table})
    except OSError as error:
        raise DehazeError(f"{error.filename}: {error.strerror}") from error
    except (DehazeError, ValueError) as error:
        raise DehazeError(f"{path or 'recipe'}: {error}") from error
