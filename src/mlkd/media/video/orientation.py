"""How a stored frame must be turned to stand upright."""

from typing import NamedTuple

import av
import av.filter
import numpy as np


class Turn(NamedTuple):
    """Swap the axes or not, then read the rows and the columns in these directions."""

    swap: bool = False
    down: int = 1
    across: int = 1

    @classmethod
    def of(cls, frame: av.VideoFrame) -> "Turn":
        a, b, _, c, d, *_ = display_matrix(frame) or (1, 0, 0, 0, 1)
        swap = abs(b) > abs(a)
        down, across = (b, c) if swap else (d, a)
        return cls(swap, -1 if down < 0 else 1, -1 if across < 0 else 1)


def display_matrix(frame: av.VideoFrame) -> list[int] | None:
    data = frame.side_data.get("DISPLAYMATRIX")
    return None if data is None else np.frombuffer(bytes(data), np.int32).tolist()


class Turner:
    """Turns the pixels themselves, for outputs that have nowhere to record a rotation."""

    def __init__(self, turn: Turn, like: av.VideoFormat) -> None:
        self._graph = graph = av.filter.Graph()
        filters = {"transpose": turn.swap, "vflip": turn.down < 0, "hflip": turn.across < 0}
        graph.link_nodes(
            graph.add("buffer", f"video_size={like.width}x{like.height}:pix_fmt={like.name}:time_base=1/1"),
            *(graph.add(name) for name, needed in filters.items() if needed),
            graph.add("format", like.name),
            graph.add("buffersink"),
        ).configure()

    def __call__(self, frame: av.VideoFrame) -> av.VideoFrame:
        """Return the frame upright, without its timing."""
        self._graph.vpush(frame)
        return self._graph.vpull()
