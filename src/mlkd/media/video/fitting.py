"""Bringing every frame to the one size, format and orientation that an output has."""

import av

from mlkd.media.video.colour import Coding, Converter
from mlkd.media.video.orientation import Turn, Turner


class Fitter:
    def __init__(self, like: av.VideoFormat, coding: Coding, turn: Turn) -> None:
        """`like` gives the pixel format, and the size before the turn."""
        self.width, self.height = (like.height, like.width) if turn.swap else (like.width, like.height)
        self._like, self._coding = like, coding
        self._convert = Converter()
        self._turn = None if turn == Turn() else Turner(turn, like)

    def __call__(self, frame: av.VideoFrame) -> av.VideoFrame:
        frame = self._convert(frame, self._like, self._coding)
        return self._turn(frame) if self._turn else frame
