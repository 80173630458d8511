"""Depth-wise convolution."""

from torch import nn


class DepthwiseConv(nn.Conv2d):
    def __init__(self, channels: int, kernel: int, dilation: int = 1) -> None:
        super().__init__(channels, channels, kernel, padding=kernel // 2 * dilation, dilation=dilation, groups=channels)
