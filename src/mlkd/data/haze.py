"""Haze on batches of clear photos, by the scattering model I = J·t + A·(1 − t) (equation 1)."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from mlkd.data.camera import record, regrade
from mlkd.data.depth import invent_depth
from mlkd.data.draws import Draws

Range = tuple[float, float]
GAMMA = 2.2
WELL_LIT = 0.5  # a photo's mean value
MAP_REDUCTION = 4  # haze varies slowly, so its maps are made this much smaller than the photo


@dataclass(frozen=True, slots=True)
class Weather:
    """One kind of haze. Each photo draws its own values from the ranges."""

    share: float = 1.0  # of the photos, relative to the other kinds
    density: Range = (0.2, 2.0)  # optical depth at the farthest point; (0, 0) leaves photos clear
    nearest: Range = (0.1, 0.6)  # optical depth at the nearest point, as a share of that
    sky_distance: Range = (1.0, 1.0)  # how much farther than that the sky is
    airlight: Range = (0.7, 1.0)
    scene_light: float = 0.0  # from 0 to 1: how far a dim scene dims its airlight, as one sun lights both
    tint: float = 0.0  # spread of the airlight's colour
    blue: Range = (0.0, 0.0)  # the airlight's shift from red to blue
    dispersion: Range = (0.0, 0.0)  # how much more blue is scattered, and less red: fine particles
    patchiness: Range = (0.0, 0.0)  # spread of the logarithm of the density
    glow: float = 0.0  # spread of the airlight's brightness across the frame
    exposure: Range = (1.0, 1.0)  # scales the scene and the airlight alike
    linear_share: float = 0.0  # of the photos mixed in linear light, not in stored values


@dataclass(frozen=True, slots=True)
class Haze:
    weather: tuple[Weather, ...] = (Weather(),)
    max_gain: float = 100.0  # denser haze than this gain undoes stays in the target
    max_sky_gain: float = 100.0
    regrade: float = 0.0
    noise: float = 0.0
    jpeg_share: float = 0.0
    jpeg_quality: tuple[int, int] = (70, 98)


class _Forecast:
    """The weather that each image of a batch has drawn."""

    def __init__(self, kinds: tuple[Weather, ...], draws: Draws) -> None:
        shares = torch.tensor([kind.share for kind in kinds], device=draws.generator.device)
        # Evenly spaced draws give every batch nearly the same mix, which steadies the gradient.
        spots = (torch.arange(draws.count, device=shares.device) + draws.uniform()[0, 0, 0]) / draws.count
        chosen = torch.searchsorted(shares.cumsum(0)[:-1] / shares.sum(), spots, right=True)
        self._kinds = [kinds[index] for index in chosen.tolist()]
        self._draws = draws

    def __call__(self, name: str) -> Tensor:
        values = torch.tensor([getattr(kind, name) for kind in self._kinds], device=self._draws.generator.device)
        bounds = values.float().view(len(values), -1, 1, 1)
        return self._draws.uniform(bounds[:, :1], bounds[:, -1:])


def _towards_blue(amount: Tensor) -> Tensor:
    return amount * amount.new_tensor([-1.0, 0.1, 1.0]).view(1, 3, 1, 1)


def _airlight(clear: Tensor, forecast: _Forecast, draws: Draws, size: tuple[int, int]) -> Tensor:
    colour = 1 + forecast("tint") * draws.normal(3) + _towards_blue(forecast("blue"))
    light = (clear.mean((1, 2, 3), keepdim=True) / WELL_LIT).clamp(0.2, 1) ** forecast("scene_light")
    brightness = forecast("airlight") * light * (1 + forecast("glow") * draws.clouds(size, (2, 4)))
    return (brightness * colour / colour.amax(1, keepdim=True)).clamp(0, 1)


def _scatter(clear: Tensor, transmission: Tensor, airlight: Tensor, linear: Tensor) -> Tensor:
    maps = torch.cat([transmission, airlight ** torch.where(linear, GAMMA, 1.0) * (1 - transmission)], dim=1)
    maps = functional.interpolate(maps.contiguous(), clear.shape[2:], mode="bilinear")
    hazy = torch.addcmul(maps[:, 3:], clear, maps[:, :3])
    for index in linear.flatten().nonzero().flatten().tolist():
        radiance = torch.addcmul(
            maps[index, 3:], clear[index].clamp(min=1e-6).log_().mul_(GAMMA).exp_(), maps[index, :3]
        )
        hazy[index] = radiance.log_().div_(GAMMA).exp_()
    return hazy


def add_haze(clear: Tensor, haze: Haze, seed: int, depth: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return hazy photos and their targets, for NCHW photos in [0, 1] on any device.

    `depth` is N×1×H×W from 0 to 1 (farthest). Where it is missing or negative, depth is made up.
    """
    draws = Draws.seeded(seed, clear)
    clear = regrade(clear.contiguous(), draws, haze.regrade)
    size = (max(1, clear.shape[2] // MAP_REDUCTION), max(1, clear.shape[3] // MAP_REDUCTION))
    distance, sky = invent_depth(functional.adaptive_avg_pool2d(clear, size), draws)
    forecast = _Forecast(haze.weather, draws)
    distance = torch.lerp(distance, distance.new_ones(()), forecast("nearest"))
    distance = distance * (1 + (forecast("sky_distance") - 1) * sky.square())
    patches = torch.exp(forecast("patchiness") * draws.clouds(size, (3, 6, 12, 24)))
    if depth is not None:  # measured depth keeps its sharp edges
        distance, sky, patches = (
            functional.interpolate(m, depth.shape[2:], mode="bilinear") for m in (distance, sky, patches)
        )
        distance = torch.where(depth < 0, distance, depth)
        size = (depth.shape[2], depth.shape[3])
    transmission = torch.exp(-forecast("density") * distance * patches * (1 + _towards_blue(forecast("dispersion"))))
    exposure = forecast("exposure")
    clear, airlight = (
        (clear * exposure).clamp_(max=1),
        (_airlight(clear, forecast, draws, size) * exposure).clamp(max=1),
    )
    linear = draws.chance(forecast("linear_share"))

    hazy = _scatter(clear, transmission, airlight, linear)
    # A target that the hazy photo no longer shows would teach the network to invent one.
    kept = (transmission.mean(1, keepdim=True) * (haze.max_gain + (haze.max_sky_gain - haze.max_gain) * sky)).clamp(
        max=1
    )
    target = _scatter(clear, kept.expand_as(transmission), airlight, torch.zeros_like(linear))
    recorded = record(hazy, draws, noise=haze.noise, jpeg_share=haze.jpeg_share, jpeg_quality=haze.jpeg_quality)
    left_clear = transmission.amin((1, 2, 3), keepdim=True) == 1
    return recorded, torch.where(left_clear, recorded, target)
