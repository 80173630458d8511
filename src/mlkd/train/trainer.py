"""The training loop (Algorithm 1)."""

import itertools
import math
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from mlkd.core.architecture import paper_architecture
from mlkd.core.card import ModelCard
from mlkd.core.errors import DehazeError
from mlkd.data.batches import Batches
from mlkd.data.layouts import fingerprint
from mlkd.nn.network import MLKDNet
from mlkd.nn.storage import load_network, save_network
from mlkd.train.checkpoint import CHECKPOINT_FILE, RunState
from mlkd.train.corpus import Corpus
from mlkd.train.depth_maps import favouring_outdoors, with_depth_maps
from mlkd.train.machine import Machine
from mlkd.train.monitor import Monitor
from mlkd.train.objective import Objective
from mlkd.train.optimizers import build_optimizers, learning_rate
from mlkd.train.recipe import Recipe, Stage
from mlkd.weights import WEIGHTS_FILE, locate, read_card

VALIDATION_CROPS = 192


@dataclass(frozen=True, slots=True)
class Pace:
    """Choices that change a run's speed, and not what it learns."""

    workers: int = 0
    compile: bool = False
    checkpoint_seconds: float = 120.0


@dataclass(frozen=True, slots=True)
class Status:
    step: int
    progress: float  # share of the budget used
    loss: float
    validation_psnr: float | None


def _starting_point(recipe: Recipe) -> tuple[MLKDNet, ModelCard]:
    model, data = recipe.model, recipe.data
    if model.start_from:
        path = locate(model.start_from)
        base = read_card(path)
        network = load_network(path, base)
        working_size = base.working_size
        sources = f"{data.description} Fine-tuned from {base.name}: {base.data}".strip()
        terms = f"{data.terms} For {base.name}: {base.terms}".strip()
    else:
        torch.manual_seed(recipe.seed)
        shape = paper_architecture(model.network)
        network = MLKDNet(
            replace(shape, heads=model.heads, expand=model.expand, shuffle=model.shuffle, pool=model.pool)
        )
        working_size, sources, terms = model.working_size, data.description, data.terms
    for stage in recipe.stages():
        if stage.crop % (multiple := network.architecture.size_multiple):
            raise DehazeError(f"a crop must be a multiple of {multiple} for this network, not {stage.crop}")
    parameters = sum(parameter.numel() for parameter in network.parameters())
    return network, ModelCard(
        recipe.name,
        network.architecture,
        working_size,
        recipe.description,
        parameters,
        sources,
        terms,
        recipe.to_table(),
    )


class Trainer:
    """Trains a recipe into a folder, resuming from the checkpoint there if it finds one."""

    def __init__(self, recipe: Recipe, corpus: Corpus, folder: Path, machine: Machine, pace: Pace) -> None:
        for stage in recipe.stages():
            if stage.batch % machine.processes:
                raise DehazeError(f"a batch of {stage.batch} cannot be shared among {machine.processes} processes")
        self.recipe, self.corpus, self.folder, self.machine, self.pace = recipe, corpus, folder, machine, pace
        network, self.card = _starting_point(recipe)
        self._whole_scenes = recipe.data.whole_scenes or self.card.working_size is not None
        self.network = network.to(machine.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        identity = {**recipe.to_table(), "photos": fingerprint(corpus.training)}
        self.state = RunState(self.network, build_optimizers(self.network, recipe.optimizer), identity)
        if (folder / CHECKPOINT_FILE).exists():
            self.state.restore(folder / CHECKPOINT_FILE)
        elif (folder / WEIGHTS_FILE).exists():
            raise DehazeError(f"{folder / WEIGHTS_FILE} exists and has no checkpoint; choose another --output")

    def progress(self) -> float:
        budget = self.recipe.budget
        if budget.epochs:
            return self.state.step * self.recipe.data.batch / len(self.corpus.training) / budget.epochs
        return self.state.step / budget.steps if budget.steps else self.state.seconds / 60 / (budget.minutes or 0)

    def prepare(self, maps_folder: Path, say: Callable[[str], None]) -> None:
        """Estimate depth maps and repeat outdoor photos, if the recipe asks for that. Call it once, before `run`."""
        if encoder := self.recipe.data.depth_encoder:
            self.corpus = with_depth_maps(self.corpus, encoder, maps_folder, self.machine, say)
        self.corpus = favouring_outdoors(self.corpus, self.recipe.data.outdoor_repeats)

    def run(self, report: Callable[[Status], None] = lambda status: None) -> Path:
        """Use up the budget, and return the weights file."""
        try:
            if self.machine.leads:
                with closing(
                    Monitor(self.folder / "tensorboard", self._validation_pairs(), self.state.step)
                ) as monitor:
                    self._loop(monitor, report)
            else:
                self._loop(None, report)
        except FloatingPointError:
            kept = (
                "the last good checkpoint is kept" if (self.folder / CHECKPOINT_FILE).exists() else "nothing is saved"
            )
            raise DehazeError(f"the loss or a weight is not finite at step {self.state.step}; {kept}") from None
        except OSError as error:
            raise DehazeError(f"{self.folder}: {error.strerror or error}") from error
        return self.folder / WEIGHTS_FILE

    def _loop(self, monitor: Monitor | None, report: Callable[[Status], None]) -> None:
        state, objective, pairs = self.state, self._objective(), self._training_pairs()
        saved_at, psnr = state.seconds, None
        while self.progress() < 1:
            started = time.perf_counter()
            rate = self._schedule()
            loss = self._step(objective, *next(pairs))
            loss, seconds = self.machine.mean(loss, time.perf_counter() - started)
            if not math.isfinite(loss):
                raise FloatingPointError
            state.step += 1
            state.seconds += seconds
            if monitor:
                monitor.log(state.step, loss, rate)
                if self.progress() >= 1 or state.seconds - saved_at >= self.pace.checkpoint_seconds:
                    saved_at, psnr = state.seconds, self._save(monitor)
                report(Status(state.step, min(1.0, self.progress()), loss, psnr))
        if monitor and not (self.folder / WEIGHTS_FILE).exists():
            self._save(monitor)

    def _schedule(self) -> float:
        progress, epochs = self.progress(), self.recipe.budget.epochs
        self.network.train(progress < 1 - self.recipe.optimizer.frozen_norm)
        if epochs and progress >= self.recipe.optimizer.warm_up:  # Algorithm 1 anneals once an epoch
            progress = max(self.recipe.optimizer.warm_up, math.floor(progress * epochs + 1e-9) / epochs)
        rate = learning_rate(self.recipe.optimizer, progress)
        for optimizer in self.state.optimizers:
            optimizer.param_groups[0]["lr"] = rate
        return rate

    def _step(self, objective: nn.Module, hazy: Tensor, target: Tensor) -> float:
        self.network.zero_grad()
        loss = objective(hazy, target)
        loss.backward()
        if self.recipe.optimizer.clip:
            nn.utils.clip_grad_norm_(self.network.parameters(), self.recipe.optimizer.clip, foreach=True)
        for optimizer in self.state.optimizers:
            optimizer.step()
        return loss.item()

    def _save(self, monitor: Monitor) -> float | None:
        if not all(tensor.isfinite().all() for tensor in self.network.state_dict().values()):
            raise FloatingPointError
        psnr = monitor.validate(self.network, self.state.step)
        card = replace(self.card, steps=self.state.step, scores={} if psnr is None else {"validation": round(psnr, 2)})
        weights, checkpoint = self.folder / WEIGHTS_FILE, self.folder / CHECKPOINT_FILE
        # Killed between the two writes, a run must leave a checkpoint, and never stale weights beside a finished one.
        if checkpoint.exists():
            save_network(self.network, card, weights)
            self.state.save(checkpoint)
        else:
            self.state.save(checkpoint)
            save_network(self.network, card, weights)
        return psnr

    def _objective(self) -> nn.Module:
        objective: nn.Module = Objective(self.network, self.recipe.loss, mixed_precision=self.machine.has_bfloat16)
        if self.machine.processes > 1:
            # A false alarm: a depth-wise kernel's strides differ only along its axis of length 1.
            warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")
            objective = nn.parallel.DistributedDataParallel(objective)
        if self.pace.compile:
            objective.compile()
        return objective

    def _training_pairs(self) -> Iterator[tuple[Tensor, Tensor]]:
        for stage in self.recipe.stages():
            pairs = self._pairs(stage)
            while self.progress() < stage.until:
                yield next(pairs)

    def _pairs(self, stage: Stage) -> Iterator[tuple[Tensor, Tensor]]:
        machine = self.machine
        batches = Batches(
            self.corpus.training,
            size=stage.batch,
            crop=stage.crop,
            whole_scenes=self._whole_scenes,
            seed=self.recipe.seed,
            rank=machine.rank,
            processes=machine.processes,
        )
        numbers = itertools.count(self.state.step)
        pinned = machine.device.type == "cuda"
        for batch in DataLoader(batches, None, sampler=numbers, num_workers=self.pace.workers, pin_memory=pinned):
            yield batch.pair(stage.haze, machine.device)

    def _validation_pairs(self) -> list[tuple[Tensor, Tensor]]:
        held_out, data = self.corpus.validation, self.recipe.data
        batches = Batches(held_out, size=data.batch, crop=data.crop, whole_scenes=self._whole_scenes, seed=0)
        count = math.ceil(min(VALIDATION_CROPS, 4 * len(held_out)) / data.batch)
        return [batches[number].pair(self.recipe.haze, self.machine.device) for number in range(count)]
