"""Optimisers and the learning-rate schedule."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from mlkd.nn.network import MLKDNet
from mlkd.train.recipe import Optimizer

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the quintic of Muon (Jordan et al., 2024)
MOMENTUM = 0.95


def _orthogonalised(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum. PyTorch's own takes no convolutions, and needs bfloat16, which most CPUs emulate."""

    def __init__(self, parameters: Iterable[Tensor], learning_rate: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": learning_rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 1 - MOMENTUM)
                update = _orthogonalised(weight.grad.lerp(momentum, MOMENTUM).flatten(1))
                like_adamw = 0.2 * math.sqrt(max(update.shape))  # so that one learning rate serves both
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * like_adamw)


def build_optimizers(network: MLKDNet, settings: Optimizer) -> list[torch.optim.Optimizer]:
    """Return AdamW for every parameter, or Muon for the channel-mixing convolutions and AdamW for the rest."""
    mixing: list[Tensor] = []
    rest: list[Tensor] = []
    for parameter in network.parameters():
        mixes = parameter.ndim == 4 and parameter.shape[1] > 1 and parameter is not network.head.weight
        (mixing if mixes and settings.name == "muon" else rest).append(parameter)
    adamw = torch.optim.AdamW(
        rest, settings.learning_rate, settings.betas, weight_decay=settings.weight_decay, foreach=True
    )
    return [adamw, Muon(mixing, settings.learning_rate, settings.weight_decay)] if mixing else [adamw]


def learning_rate(settings: Optimizer, progress: float) -> float:
    """Return the rate at a share of the budget: a linear warm-up under cosine annealing."""
    start, end, peak = 0.0, settings.restart or 1.0, settings.learning_rate
    if settings.restart and progress >= settings.restart:
        start, end, peak = settings.restart, 1.0, peak * settings.restart_rate
    ramp = min(1.0, 0.02 + (progress - start) / settings.warm_up) if settings.warm_up else 1.0
    return peak * ramp * (1 + math.cos(math.pi * (progress - start) / (end - start))) / 2
