"""The copy of an image that the network sees."""

import numpy as np
import pyvips

from mlkd.runtime.field import peak_value

VIPS_FORMATS = {"uint8": "uchar", "uint16": "ushort", "float32": "float", "float64": "double"}
# For each EXIF orientation: whether to swap the axes, then the direction of the rows and of the columns.
ORIENTATIONS = {2: (False, 1, -1), 3: (False, -1, -1), 4: (False, -1, 1)} | {
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    swap, down, across = ORIENTATIONS.get(orientation, (False, 1, 1))
    return (pixels.swapaxes(0, 1) if swap else pixels)[::down, ::across]


def as_stored(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Undo `upright`."""
    return upright(pixels, {6: 8, 8: 6}.get(orientation, orientation))


def working_shape(height: int, width: int, long_side: int, multiple: int) -> tuple[int, int]:
    """Return the rows and columns nearest to the image's proportions that the network accepts."""
    unit = max(height, width) * multiple
    rows, columns = (max(1, (side * long_side + unit // 2) // unit) * multiple for side in (height, width))
    return rows, columns


def _resized(pixels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    height, width, channels = pixels.shape
    source = pyvips.Image.new_from_memory(
        np.ascontiguousarray(pixels).data, width, height, channels, VIPS_FORMATS[pixels.dtype.name]
    )
    image = source.premultiply(max_alpha=peak_value(pixels.dtype)) if channels in (2, 4) else source
    # libvips enlarges half a pixel off centre, so a small image is first blown up past the size and then reduced.
    zoom = (-(-shape[1] // width), -(-shape[0] // height))
    if max(zoom) > 1:
        image = image.zoom(*zoom)
    reduced = image.resize(shape[1] / image.width, vscale=shape[0] / image.height, kernel="linear").numpy()
    source.invalidate()  # or libvips's cache would keep the caller's pixels alive
    return reduced.reshape(*shape, channels)


def network_view(pixels: np.ndarray, shape: tuple[int, int] | None) -> np.ndarray:
    """Return the image as float32 RGB in [0, 1], resized to `shape` if that is given."""
    channels = pixels.shape[2]
    view = np.multiply(_resized(pixels, shape) if shape else pixels, 1 / peak_value(pixels.dtype), dtype=np.float32)
    if channels in (2, 4):
        # The black behind a map's transparent border would pass for deep shadow, and so for clear air.
        colour, alpha = view[:, :, :-1], view[:, :, -1:]
        colour = colour if shape else colour * alpha
        view = colour + (1 - alpha) * colour.sum((0, 1)) / max(float(alpha.sum()), 1e-6)
    return np.broadcast_to(view, (*view.shape[:2], 3))
