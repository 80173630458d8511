"""A training recipe: everything that decides a run's result."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from mlkd.data.camera import Camera
from mlkd.data.distractions import Distractions
from mlkd.data.haze import Haze
from mlkd.data.limits import Range, Share, Weight, Within
from mlkd.data.relight import Relight
from mlkd.data.synthesis import Synthesis
from mlkd.data.weather import Weather
from mlkd.train.schema import require

FORMAT_VERSION = 2
UNITS = ("steps", "epochs", "minutes")
PRIVATE_KEYS = ("folders", "test_folders", "inputs", "targets")  # of `Data`: paths on one machine

Count = Annotated[int, Within(1)]
Positive = Annotated[float, Within(1e-9)]


@dataclass(frozen=True, slots=True)
class Model:
    network: str = "mlkd-t"
    heads: Count = 2
    expand: bool = False
    shuffle: bool = True
    pool: Count = 1
    working_size: Annotated[int, Within(16, 4096)] | None = None
    guided: bool = False
    relights: bool = False
    measures: bool = False
    start_from: str | None = None  # a model to fine-tune, which brings its own architecture

    def __post_init__(self) -> None:
        require(self.working_size or self.pool == 1, "model.pool above 1 needs a model.working_size")


@dataclass(frozen=True, slots=True)
class Data:
    folders: tuple[str, ...] = ()
    inputs: str | None = None  # with `targets`: pairs in any two folders, in place of `folders`
    targets: str | None = None
    test_folders: tuple[str, ...] = ()  # only compared with the training scenes
    drop_overlap: bool = False  # leave out the scenes that they share
    whole_scenes: bool = False  # as for a model with a working size, a crop shows most of a photo, reduced
    depth_encoder: str | None = None  # DINOv2-Small, by hub name or folder: estimates the depth that photos lack
    outdoor_repeats: Annotated[int, Within(1, 100)] = 1  # times in an epoch, for a photo whose depth map has sky
    validation: Annotated[float, Within(0, 0.999)] = 0.02  # share of the scenes held out
    description: str = ""
    terms: str = ""

    def __post_init__(self) -> None:
        require((self.inputs is None) == (self.targets is None), "--inputs and --targets go together")


@dataclass(frozen=True, slots=True)
class Stage:
    """A part of a run. Its length is in one of three units."""

    steps: Count | None = None
    epochs: Positive | None = None
    minutes: Positive | None = None
    crop: Annotated[int, Within(8, 8192)] = 256  # the side of a square one
    aspects: Annotated[tuple[float, ...], Within(1 / 8, 8)] = (1.0,)  # widths over heights, which batches take in turn
    batch: Count = 16
    rate: Annotated[Range, Within(0)] = (2e-4, 0.0)  # falls from the first to the second, along half a cosine
    warm_up: Share = 0.0  # the first share of the stage, in which the rate rises to that
    frozen_norm: Share = 0.0  # the last share of the stage, in which batch norm uses its running statistics
    weather: tuple[str, ...] = ()  # none means all

    def __post_init__(self) -> None:
        given = [unit for unit in UNITS if getattr(self, unit) is not None]
        require(len(given) == 1, "a stage needs exactly one of steps, epochs and minutes")
        require(self.aspects, "stage.aspects must not be empty")
        require(max(self.rate) > 0, "stage.rate must be above 0 at one end")

    @property
    def unit(self) -> str:
        return next(unit for unit in UNITS if getattr(self, unit) is not None)

    @property
    def length(self) -> float:
        return getattr(self, self.unit)


@dataclass(frozen=True, slots=True)
class Optimizer:
    name: Literal["adamw", "muon"] = "adamw"
    betas: Annotated[tuple[float, float], Within(0, 0.999999)] = (0.9, 0.999)
    weight_decay: Weight = 0.01
    clip: Positive | None = None


@dataclass(frozen=True, slots=True)
class Loss:
    """The weight of each term."""

    l1: Weight = 1.0
    log_error: Weight = 0.0
    detail: Weight = 0.0
    roughness: Weight = 0.0
    colour: Weight = 0.0
    cast: Weight = 0.0
    twins: Weight = 0.0
    rim: Weight = 0.0
    black: Weight = 0.0
    veil: Weight = 0.0

    def __post_init__(self) -> None:
        require(self.l1 > 0 or self.log_error > 0, "loss.l1 or loss.log_error must be above 0")


@dataclass(frozen=True, slots=True)
class Recipe:
    name: str
    stage: tuple[Stage, ...]
    description: str = ""
    seed: Annotated[int, Within(0)] = 0
    model: Model = Model()
    data: Data = Data()
    optimizer: Optimizer = Optimizer()
    loss: Loss = Loss()
    # These five are for data without hazy photos.
    weather: dict[str, Weather] = field(default_factory=lambda: {"plain": Weather()})
    haze: Haze = Haze()
    camera: Camera = Camera()
    distractions: Distractions = Distractions()
    relight: Relight = Relight()
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        require(len({stage.unit for stage in self.stage}) == 1, "a recipe needs stages, all in the same unit")
        for stage in self.stage:
            for name in stage.weather:
                require(name in self.weather, f"stage.weather names {name}; there are {', '.join(self.weather)}")
            for outdoors in (False, True):
                shares = [weather.share_when(outdoors) for weather in self.weathers_in(stage)]
                require(sum(shares) > 0, "a stage needs a weather with a share above 0, with sky and without")

    def weathers_in(self, stage: Stage) -> tuple[Weather, ...]:
        return tuple(self.weather[name] for name in stage.weather or self.weather)

    def synthesis_in(self, stage: Stage, *, relit: bool) -> Synthesis:
        relight = self.relight if relit else None
        return Synthesis(self.weathers_in(stage), self.haze, self.camera, self.distractions, relight)

    def to_table(self) -> dict[str, Any]:
        """Return the recipe as TOML would hold it, less the folders, which are private to a machine."""
        table = asdict(self, dict_factory=lambda items: {key: value for key, value in items if value is not None})
        table["data"] = {key: value for key, value in table["data"].items() if key not in PRIVATE_KEYS}
        if self.model.start_from:
            table["model"]["start_from"] = Path(self.model.start_from).name
        if self.data.depth_encoder and Path(self.data.depth_encoder).is_dir():
            table["data"]["depth_encoder"] = Path(self.data.depth_encoder).name
        return json.loads(json.dumps(table))
