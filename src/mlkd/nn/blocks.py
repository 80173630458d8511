"""The MLKD block and SK fusion."""

import torch
from torch import Tensor, nn

from mlkd.core.architecture import Architecture
from mlkd.nn.depthwise import DepthwiseConv

EXPANSION = 4
REDUCTION = 8


class ChannelShuffle(nn.Module):
    """Interleaves the heads' channels."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.channel_shuffle(features, self.heads) if self.heads > 1 else features


def _squeezed(width: int) -> int:
    return max(width // REDUCTION, 4)


def _squeeze(width: int, *, bias: bool) -> nn.Sequential:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(width, _squeezed(width), 1, bias=bias), nn.ReLU())


class LargeKernelAttention(nn.Module):
    """Multi-head large kernel attention (equations 2 to 4)."""

    def __init__(self, width: int, architecture: Architecture) -> None:
        super().__init__()
        inner = width * architecture.heads if architecture.expand else width
        self.norm = nn.BatchNorm2d(width)
        self.value = nn.Conv2d(width, inner, 1)
        # Depth-wise filters never mix channels, so one convolution serves all the heads.
        self.local = DepthwiseConv(inner, 5)
        self.dilated = DepthwiseConv(inner, 7, dilation=3)
        self.shuffle = ChannelShuffle(architecture.heads) if architecture.shuffle else nn.Identity()
        self.refine = DepthwiseConv(inner, 7) if architecture.shuffle else nn.Identity()
        self.project = nn.Conv2d(inner, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        value = self.value(self.norm(features))
        context = self.shuffle(self.dilated(self.local(value)))
        # The gate meets the unshuffled value: that is where one head acts on another.
        return self.project(value * torch.sigmoid(self.refine(context)))


class ChannelMixer(nn.Module):
    """A feed-forward network scaled by channel attention."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(width)
        self.widen = nn.Conv2d(width, width * EXPANSION, 1)
        self.local = DepthwiseConv(width * EXPANSION, 3)
        self.narrow = nn.Conv2d(width * EXPANSION, width, 1)
        self.attention = _squeeze(width, bias=True).append(nn.Conv2d(_squeezed(width), width, 1))

    def forward(self, features: Tensor) -> Tensor:
        mixed = self.narrow(torch.relu_(self.local(self.widen(self.norm(features)))))
        return mixed * torch.sigmoid(self.attention(mixed))


class Block(nn.Module):
    def __init__(self, width: int, architecture: Architecture) -> None:
        super().__init__()
        self.spatial = LargeKernelAttention(width, architecture)
        self.channel = ChannelMixer(width)

    def forward(self, features: Tensor) -> Tensor:
        features = features + self.spatial(features)
        return features + self.channel(features)


class SKFusion(nn.Module):
    """Join a skip connection to the decoder by a softmax over the two, channel by channel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.skip = nn.Conv2d(width, width, 1)
        self.squeeze = _squeeze(width, bias=False)
        self.decoded_logit = nn.Conv2d(_squeezed(width), width, 1, bias=False)
        self.skipped_logit = nn.Conv2d(_squeezed(width), width, 1, bias=False)

    def forward(self, decoded: Tensor, encoded: Tensor) -> Tensor:
        skipped = self.skip(encoded)
        summary = self.squeeze(decoded + skipped)
        share = torch.sigmoid(self.decoded_logit(summary) - self.skipped_logit(summary))  # a two-way softmax
        return decoded + skipped + share * (decoded - skipped)
