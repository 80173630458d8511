"""Haze on batches of clear photos, by the scattering model I = J·t + A·(1 − t) (equation 1)."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from mlkd.data.camera import record, regrade, retone, soften
from mlkd.data.depth import invent_depth, stretched
from mlkd.data.draws import Draws, chosen

Range = tuple[float, float]
GAMMA = 2.2
WELL_LIT = 0.5  # a photo's mean value
NIGHT = 0.1  # a photo whose median value is below this has too little light for bright haze
MAP_REDUCTION = 4  # haze varies slowly, so its maps are made this much smaller than the photo
LAMPS = 4


@dataclass(frozen=True, slots=True)
class Weather:
    """One kind of haze. Each photo draws its own values from the ranges."""

    share: float = 1.0  # of the photos, relative to the other kinds
    sky_share: float | None = None  # takes its place for photos that show sky
    late: bool = False  # left out of a run's early stages
    density: Range = (0.2, 2.0)  # optical depth at the farthest point; (0, 0) leaves photos clear
    nearest: Range = (0.1, 0.6)  # at the nearest point, as a share of that; below 0, that share of the depth is clear
    perspective: Range = (0.0, 0.0)  # at 0 depth grows evenly up the frame; at 3 nearly all of it is in the background
    sky_distance: Range = (1.0, 1.0)  # of the sky, relative to the farthest point; at 0 the sky stays as it is
    airlight: Range = (0.7, 1.0)
    scene_light: float = 0.0  # from 0 to 1: how far a dim scene dims its airlight, as one sun lights both
    sky_light: Range = (0.0, 0.0)  # from 0 to 1: how far the airlight takes the colour of the scene's own sky
    tint: float = 0.0  # spread of the airlight's colour
    blue: Range = (0.0, 0.0)  # the airlight's shift from red to blue
    dispersion: Range = (0.0, 0.0)  # how much more blue is scattered, and less red: fine particles
    patchiness: Range = (0.0, 0.0)  # spread of the logarithm of the density
    glow: float = 0.0  # spread of the airlight's brightness across the frame
    exposure: Range = (1.0, 1.0)  # scales the scene and the airlight alike
    contrast: Range = (1.0, 1.0)  # exponent of the clear scene's tones: above 1 deepens shadows and colours
    linear_share: float = 0.0  # of the photos mixed in linear light, not in stored values
    lamp_share: float = 0.0  # of the photos with lamps that glow in the haze

    def share_when(self, outdoors: bool) -> float:
        return self.sky_share if outdoors and self.sky_share is not None else self.share


@dataclass(frozen=True, slots=True)
class Haze:
    weather: tuple[Weather, ...] = (Weather(),)
    max_gain: float = 100.0  # denser haze than this gain undoes stays in the target
    max_sky_gain: float = 100.0
    taper: bool = False  # past those gains, the denser the haze, the less the target amplifies what shows through
    relative_depth: bool = False  # depth maps give only a layout, which each weather shapes as it does made-up depth
    purify: float = 0.0  # from 0 to 1: how much of a clear photo's own distant haze its target loses
    regrade: float = 0.0
    soft_share: float = 0.0  # of the photos slightly blurred, so that softness is not taken for haze
    noise: float = 0.0
    jpeg_share: float = 0.0
    jpeg_quality: tuple[int, int] = (70, 98)

    def without_late_weather(self) -> "Haze":
        return replace(self, weather=tuple(kind for kind in self.weather if not kind.late))


class _Forecast:
    """The weather that each image of a batch has drawn."""

    def __init__(self, kinds: tuple[Weather, ...], outdoors: Tensor, draws: Draws) -> None:
        table = outdoors.new_tensor([[kind.share_when(sky) for kind in kinds] for sky in (False, True)])
        shares = table[(outdoors.flatten() == 1).long()]
        # Evenly spaced draws give every batch nearly the same mix, which steadies the gradient.
        spots = (torch.arange(draws.count, device=shares.device) + draws.uniform()[0, 0, 0]) / draws.count
        drawn = (shares.cumsum(1)[:, :-1] / shares.sum(1, keepdim=True) <= spots[:, None]).sum(1)
        self._kinds = [kinds[index] for index in drawn.tolist()]
        self._draws = draws

    def __call__(self, name: str) -> Tensor:
        values = torch.tensor([getattr(kind, name) for kind in self._kinds], device=self._draws.generator.device)
        bounds = values.float().view(len(values), -1, 1, 1)
        return self._draws.uniform(bounds[:, :1], bounds[:, -1:])


def _towards_blue(amount: Tensor, draws: Draws) -> Tensor:
    """Return a colour shift. Its green varies, or the network would turn every other blue haze purple."""
    return torch.cat([-amount, amount * draws.uniform(-0.45, 0.45), amount], dim=1)


def _unevenness(like: Tensor, draws: Draws) -> Tensor:
    """Return how lit fog varies across a frame: in wisps, brighter above, and darker in a lens's corners."""
    down, across = (torch.linspace(-1, 1, side, device=like.device) for side in like.shape[2:])
    wisps = draws.clouds(like.shape[2:], (2, 4, 8, 16)) * draws.uniform(0.2, 1.3)
    shading = draws.uniform(-0.5, 1.5) * down[:, None] + draws.uniform() * (down[:, None].square() + across.square())
    return (wisps - shading) * (1 + 0.12 * draws.normal(3))


def _airlight(photo: Tensor, sky: Tensor, forecast: _Forecast, draws: Draws) -> Tensor:
    colour = 1 + forecast("tint") * draws.normal(3) + _towards_blue(forecast("blue"), draws)
    light = (photo.mean((1, 2, 3), keepdim=True) / WELL_LIT).clamp(0.2, 1) ** forecast("scene_light")
    daylight = (photo.amax(1).flatten(1).median(1).values.view(-1, 1, 1, 1) / NIGHT).clamp(0.3, 1)
    airlight = forecast("airlight") * torch.minimum(light, daylight) * colour / colour.amax(1, keepdim=True)
    horizon = sky * photo.mean(1, keepdim=True) ** 4  # the palest part of a sky is the one seen through most air
    sky_colour = (photo * horizon).sum((2, 3), keepdim=True) / (horizon.sum((2, 3), keepdim=True) + 1e-6)
    airlight = torch.lerp(airlight, sky_colour, forecast("sky_light") * _outdoors(sky))
    return (airlight * (1 + forecast("glow") * _unevenness(photo, draws))).clamp(0, 1)


def _scatter(clear: Tensor, transmission: Tensor, airlight: Tensor, linear: Tensor) -> Tensor:
    veil = _resized(airlight ** torch.where(linear, GAMMA, 1.0), transmission) * (1 - transmission)
    maps = _resized(torch.cat([transmission, veil], dim=1).contiguous(), clear)
    hazy = torch.addcmul(maps[:, 3:], clear, maps[:, :3])
    for index in chosen(linear):
        radiance = torch.addcmul(
            maps[index, 3:], clear[index].clamp(min=1e-6).log_().mul_(GAMMA).exp_(), maps[index, :3]
        )
        hazy[index] = radiance.log_().div_(GAMMA).exp_()
    return hazy


def _resized(maps: Tensor, like: Tensor) -> Tensor:
    return maps if maps.shape[2:] == like.shape[2:] else functional.interpolate(maps, like.shape[2:], mode="bilinear")


def _outdoors(sky: Tensor) -> Tensor:
    return (sky.mean((2, 3), keepdim=True) * 30).clamp(max=1)


def _layout(photo: Tensor, depth: Tensor | None, draws: Draws) -> tuple[Tensor, Tensor]:
    """Return depth from 0 to 1 and the share of sky, at the size of `depth` if there is one."""
    if depth is None:
        return invent_depth(photo, draws)
    distance, sky = depth.clamp(max=1), (depth - 1).clamp(0, 1)
    if depth.min() < 0:
        made_up, likely_sky = (_resized(maps, depth) for maps in invent_depth(photo, draws))
        distance, sky = torch.where(depth < 0, made_up, distance), torch.where(depth < 0, likely_sky, sky)
    return distance, sky


def _shaped(layout: Tensor, sky: Tensor, forecast: _Forecast) -> Tensor:
    """A layout is even in nearness, as a ground plane is in the picture; true depth is the inverse of that."""
    perspective, nearest = forecast("perspective"), forecast("nearest")
    foreground = (-nearest).clamp(0, 0.99)
    layout = ((stretched(layout) - foreground) / (1 - foreground)).clamp_(min=0)
    distance = layout / (layout + (1 - layout) * torch.exp(perspective))
    distance = torch.lerp(distance, distance.new_ones(()), nearest.clamp(min=0))
    return distance * (1 + (forecast("sky_distance") - 1) * sky.square())


def _own_transmission(photo: Tensor, layout: Tensor, sky: Tensor, amount: float) -> Tensor:
    """Estimate the air in a clear landscape from its farthest ground, whose shadows would be black without it."""
    far = layout.square().square() * (1 - sky)
    darkest = -functional.max_pool2d(-photo.amin(1, keepdim=True), 3, 1, 1)
    weight = _resized(far, photo).square()
    softest = (weight * torch.exp(-20 * darkest)).sum((2, 3), keepdim=True) / (weight.sum((2, 3), keepdim=True) + 1e-6)
    veil = (-torch.log(softest + 1e-9) / 20 - 0.1).clamp(0, 0.4)
    return 1 - amount * veil * _outdoors(sky) * far


def _lamp_glow(like: Tensor, draws: Draws) -> Tensor:
    """Return white, amber and red glows, which would otherwise make fog pass for night behind a veil."""
    down, across = (torch.linspace(0, 1, side, device=like.device) for side in like.shape[2:])
    row, glow = draws.uniform(0.35, 0.8), like.new_zeros(())
    for _ in range(LAMPS):
        apart = (down[:, None] - row - 0.04 * draws.normal()).square() + (across - draws.uniform()).square()
        warmth = draws.uniform() ** 2
        colour = torch.cat([torch.ones_like(warmth), 1 - 0.9 * warmth, (1 - 1.6 * warmth).clamp(min=0.05)], dim=1)
        glow = glow + draws.uniform(0, 3) * colour / (1 + apart / draws.uniform(0.01, 0.04).square())
    return 1 - torch.exp(-glow)


def add_haze(clear: Tensor, haze: Haze, seed: int, depth: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return hazy photos and their targets, for NCHW photos in [0, 1] on any device.

    `depth` is N×1×H×W, from 0 to 1 (farthest) and 2 for sky. Where it is missing or negative, depth is made up.
    """
    draws = Draws.seeded(seed, clear)
    clear = soften(regrade(clear.contiguous(), draws, haze.regrade), draws, haze.soft_share)
    rows, columns = (max(1, side // MAP_REDUCTION) for side in clear.shape[2:])
    photo = functional.adaptive_avg_pool2d(clear, (rows, columns))
    if depth is not None and haze.relative_depth:  # an estimate has no finer detail, and this is twice as fast
        depth = functional.avg_pool2d(depth.contiguous(), 2)
    layout, sky = _layout(photo, depth, draws)
    forecast = _Forecast(haze.weather, _outdoors(sky), draws)
    if any(kind.contrast != (1, 1) for kind in haze.weather):
        clear = retone(clear, forecast("contrast"))
        photo = functional.adaptive_avg_pool2d(clear, (rows, columns))
    distance = _shaped(layout, sky, forecast)
    if depth is not None and not haze.relative_depth:
        distance = torch.where(depth < 0, distance, layout)
    patches = _resized(torch.exp(forecast("patchiness") * draws.clouds(photo.shape[2:], (3, 6, 12, 24))), layout)
    scattering = forecast("density") * (1 + _towards_blue(forecast("dispersion"), draws))
    transmission = torch.exp(-scattering * (distance * patches))
    exposure, linear = forecast("exposure"), draws.chance(forecast("linear_share"))
    airlight = (_airlight(photo, _resized(sky, photo), forecast, draws) * exposure).clamp(max=1)
    clear = (clear * exposure).clamp_(max=1)
    hazy = _scatter(clear, transmission, airlight, linear)

    # A target that the hazy photo no longer shows would teach the network to invent one.
    max_gain = haze.max_gain + (haze.max_sky_gain - haze.max_gain) * sky
    seen = transmission.mean(1, keepdim=True)
    kept = (seen * max_gain).clamp(max=1)
    if haze.taper:
        kept = torch.maximum(seen, kept * kept.sqrt())
    if haze.purify:
        kept = kept / _own_transmission(photo, layout, sky, haze.purify)
    target = torch.lerp(_resized(airlight, clear), clear, _resized(kept, clear)).clamp_(0, 1)
    for index in chosen(draws.chance(forecast("lamp_share"))):
        glow = _lamp_glow(clear, Draws(draws.generator, 1))[0]
        hazy[index], target[index] = (image[index] + glow * (1 - image[index]) for image in (hazy, target))
    recorded = record(hazy, draws, noise=haze.noise, jpeg_share=haze.jpeg_share, jpeg_quality=haze.jpeg_quality)
    left_clear = (forecast("density") == 0) & (kept.amax((2, 3), keepdim=True) == 1)
    return recorded, torch.where(left_clear, recorded, target)
