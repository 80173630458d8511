"""Dehazing decoded frames in their own pixel format."""

import av
import numpy as np
from av.video.reformatter import Interpolation

from mlkd.media.video.colour import Converter
from mlkd.media.video.orientation import Turn
from mlkd.media.video.planes import PACKED, Plane, colour_planes, samples, workable_format
from mlkd.runtime.dehazer import Dehazer
from mlkd.runtime.field import Field
from mlkd.runtime.reduction import ORIENTATIONS, network_view
from mlkd.runtime.stream import SteadyEstimator

EXIF_ORIENTATIONS = {Turn(*turn): tag for tag, turn in ORIENTATIONS.items()}
VIEW_FORMAT = "rgb48le"  # flicker of a fraction of a level would be lost in eight bits


def _packed_view(plane: Plane, shape: tuple[int, int]) -> np.ndarray:
    """Reduce 8-bit RGB. swscale would turn every pixel into YUV first, so adding up rows is much faster."""
    height = len(plane.samples)
    group = max((count for count in range(1, min(height // shape[0], 257) + 1) if height % count == 0), default=1)
    sums = plane.samples.reshape(-1, group, *plane.samples.shape[1:]).sum(1, dtype=np.uint16)
    return network_view(sums[:, :, :3], shape) @ (plane.mix.T * np.float32(257 / group))


class FrameEstimator:
    """Estimates the fields of one video's frames, in order."""

    def __init__(self, dehazer: Dehazer) -> None:
        self._view_shape = dehazer.view_shape
        self._estimate = SteadyEstimator(dehazer)
        self._unpack = Converter()
        self._reduce = Converter(Interpolation.AREA)

    def __call__(self, frame: av.VideoFrame) -> tuple[av.VideoFrame, Field]:
        """Return the frame in a format that `correct` takes, and its field."""
        orientation = EXIF_ORIENTATIONS.get(Turn.of(frame), 1)
        frame = self._unpack(frame, workable_format(frame))
        rows, columns = self._view_shape(frame.height, frame.width)
        if frame.format.name in PACKED:
            view = _packed_view(colour_planes(frame)[0], (rows, columns))
        else:
            view = samples(self._reduce(frame, av.VideoFormat(VIEW_FORMAT, columns, rows)))
        return frame, self._estimate(view, orientation)


def correct(frame: av.VideoFrame, field: Field) -> None:
    """Apply an RGB field to the frame's own planes, in place."""
    frame.make_writable()  # the decoder predicts later frames from these pixels
    for plane in colour_planes(frame):
        # The gain is the same for red, green and blue, so it holds for any mix of them, about that mix's black.
        offset = field.offset @ plane.mix + (1 - field.gain) * np.float32(plane.black)
        Field(field.gain, offset).apply(plane.samples, out=plane.samples, peak=plane.peak)
