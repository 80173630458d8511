"""The MLKD block and SK fusion."""

import torch
from torch import Tensor, nn

from mlkd.core.architecture import Architecture
from mlkd.nn.depthwise import DepthwiseConv

EXPANSION = 4
REDUCTION = 8


def shuffle_channels(features: Tensor, heads: int) -> Tensor:
    """Interleave the heads' channels."""
    return nn.functional.channel_shuffle(features, heads)


def _pooled_bottleneck(width: int, outputs: int, *, bias: bool) -> nn.Sequential:
    narrow = max(width // REDUCTION, 4)
    return nn.Sequential(
        nn.AdaptiveAvgPool2d(1),
        nn.Conv2d(width, narrow, 1, bias=bias),
        nn.ReLU(),
        nn.Conv2d(narrow, outputs, 1, bias=bias),
    )


class LargeKernelAttention(nn.Module):
    """Multi-head large kernel attention (equations 2 to 4)."""

    def __init__(self, width: int, architecture: Architecture) -> None:
        super().__init__()
        inner = width * architecture.heads if architecture.expand else width
        self.shuffled_heads = architecture.heads if architecture.shuffle else 1
        self.norm = nn.BatchNorm2d(width)
        self.value = nn.Conv2d(width, inner, 1)
        # Depth-wise filters never mix channels, so one convolution serves all the heads.
        self.local = DepthwiseConv(inner, 5)
        self.dilated = DepthwiseConv(inner, 7, dilation=3)
        self.refine = DepthwiseConv(inner, 7) if architecture.shuffle else nn.Identity()
        self.project = nn.Conv2d(inner, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        value = self.value(self.norm(features))
        context = self.dilated(self.local(value))
        if self.shuffled_heads > 1:
            context = shuffle_channels(context, self.shuffled_heads)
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
        self.attention = _pooled_bottleneck(width, width, bias=True)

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
        self.select = _pooled_bottleneck(width, 2 * width, bias=False)

    def forward(self, decoded: Tensor, encoded: Tensor) -> Tensor:
        skipped = self.skip(encoded)
        decoded_logit, skipped_logit = self.select(decoded + skipped).chunk(2, dim=1)
        share = torch.sigmoid(decoded_logit - skipped_logit)  # a two-way softmax
        return decoded * (1 + share) + skipped * (1 - share)
