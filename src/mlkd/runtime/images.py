"""The kinds of image that the API takes, to and from checked arrays."""

from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from mlkd.core.errors import DehazeError
from mlkd.core.pixels import white
from mlkd.core.planes import Plane, luma_mix, picking

if TYPE_CHECKING:
    from PIL.Image import Image

Picture = TypeVar("Picture", np.ndarray, "Image")
FLOAT_SLACK = 0.25  # resampling overshoots a little; [-1, 1] and [0, 255] overshoot a lot
EXIF_ORIENTATION = 0x0112


def checked_pixels(image: np.ndarray, peak: float | None = None) -> np.ndarray:
    """Return the array as rows × columns × channels, or say what is wrong with it."""
    if image.dtype.type not in (np.uint8, np.uint16, np.float32, np.float64):
        raise DehazeError(f"pixels must be uint8, uint16 or float32, not {image.dtype}")
    if image.ndim not in (2, 3) or not image.size or (image.ndim == 3 and image.shape[2] > 4):
        raise DehazeError(f"an image is height × width × channels, with 1 to 4 channels, not {image.shape}")
    if image.dtype.kind == "f":
        peak, least, most = peak or 1, image.min(), image.max()
        if not -FLOAT_SLACK <= least / peak <= most / peak <= 1 + FLOAT_SLACK:
            raise DehazeError(f"float pixels must be from 0 to {peak:g}, not from {least:g} to {most:g}")
    return np.atleast_3d(image).astype(image.dtype.newbyteorder("="), copy=False)


def colour_channels(pixels: np.ndarray) -> int:
    """Return how many channels come before any alpha."""
    return 1 if pixels.shape[2] < 3 else 3


def as_plane(pixels: np.ndarray, bgr: bool = False) -> Plane:
    """Describe checked pixels."""
    mix = luma_mix() if colour_channels(pixels) == 1 else picking("bgr" if bgr else "rgb")
    return Plane(pixels, mix, 0, white(pixels.dtype))


def from_pillow(image: Any) -> tuple[np.ndarray, int]:
    """Return a PIL image's pixels and EXIF orientation."""
    from PIL.Image import Image  # only now, to spare the command's start-up

    if not isinstance(image, Image):
        raise DehazeError(f"an image is a NumPy array or a PIL image, not {type(image).__name__}")
    try:
        orientation = image.getexif().get(EXIF_ORIENTATION, 1)
        if image.mode.startswith(("I", "F")):
            return np.asarray(image), orientation
        mode = ("L" if image.mode in ("1", "L", "LA", "La") else "RGB") + "A" * image.has_transparency_data
        return np.asarray(image if image.mode == mode else image.convert(mode)), orientation
    except (OSError, ValueError) as error:
        raise DehazeError(f"the PIL image cannot be read: {error}") from error


def to_pillow(pixels: np.ndarray, like: "Image") -> "Image":
    """Return the pixels in the mode of `like` and with its metadata. A palette cannot hold them, so it becomes RGB."""
    from PIL.Image import fromarray

    result = fromarray(pixels)
    if like.mode in ("CMYK", "YCbCr", "HSV", "LAB", "RGBa", "La", "RGBX"):
        result = result.convert(like.mode)
    result.info = {key: value for key, value in like.info.items() if key != "transparency"}
    return result
