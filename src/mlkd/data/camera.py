"""What a camera does to a scene: tone, focus, sensor noise and JPEG."""

import io

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from mlkd.data.draws import Draws, chosen


def regrade(photo: Tensor, draws: Draws, amount: float) -> Tensor:
    """Vary exposure, white balance and saturation, so that a small set of photos is not learnt by heart."""
    grey = photo.mean(1, keepdim=True)
    gain = (1 - amount * 0.4 * draws.uniform() ** 3) * (1 + amount * 0.025 * draws.normal(3))
    return (torch.lerp(grey, photo, 1 + amount * draws.uniform(-0.3, 0.1)) * gain).clamp_(0, 1)


def retone(photo: Tensor, exponent: Tensor) -> Tensor:
    """Raise each photo to its exponent. One that this darkens is exposed for longer, as a camera would."""
    toned = photo.clamp(min=1e-6).log_().mul_(exponent).exp_()
    before, after = (image.mean((1, 2, 3), keepdim=True) for image in (photo, toned))
    return toned.mul_((before / after).clamp(1, 2)).clamp_(max=1)


def soften(photo: Tensor, draws: Draws, share: float) -> Tensor:
    """Blur this share of the photos by up to a pixel, in place."""
    amounts = draws.uniform()
    for index in chosen(draws.chance(share)):
        photo[index].lerp_(functional.avg_pool2d(photo[index], 3, 1, 1, count_include_pad=False), amounts[index])
    return photo


def _through_jpeg(pixels: Tensor, quality: int) -> Tensor:
    buffer = io.BytesIO()
    Image.fromarray(pixels.permute(1, 2, 0).cpu().numpy()).save(buffer, "JPEG", quality=quality)
    return torch.from_numpy(np.array(Image.open(buffer))).permute(2, 0, 1)


def record(scene: Tensor, draws: Draws, *, noise: float, jpeg_share: float, jpeg_quality: tuple[int, int]) -> Tensor:
    """Return the scene with noise, rounded to 8 bits, and for some images compressed."""
    grain = draws.normal(1, *scene.shape[2:]) * (noise * draws.uniform() ** 2)
    pixels = (scene + grain).clamp_(0, 1).mul_(255).round_().to(torch.uint8)
    qualities = draws.uniform(*jpeg_quality).round() * draws.chance(jpeg_share)
    for index, quality in enumerate(qualities.flatten().tolist()):
        if quality:
            pixels[index] = _through_jpeg(pixels[index], int(quality))
    return pixels / 255
