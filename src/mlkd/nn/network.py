"""MLKD-Net: a U-Net of MLKD blocks that predicts an affine map for each pixel."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mlkd.core.architecture import Architecture, paper_architecture
from mlkd.nn.blocks import Block, SKFusion


def cell_statistics(image: Tensor, cell: int) -> Tensor:
    """Return each cell's mean, minimum and maximum, since a mean alone hides the dark channel."""
    darkest = -functional.max_pool2d(-image, cell)
    return torch.cat([functional.avg_pool2d(image, cell), darkest, functional.max_pool2d(image, cell)], dim=1)


def reconstruct(image: Tensor, field: Tensor) -> Tensor:
    """Soft reconstruction, J = K·I − B + I, with the field (K, B) enlarged to the image's size."""
    if field.shape[2:] != image.shape[2:]:
        field = functional.interpolate(field, image.shape[2:], mode="bilinear")
    return (field[:, :1] + 1) * image - field[:, 1:]


def _upsampler(width: int, narrower: int) -> nn.Sequential:
    convolution = nn.Conv2d(width, narrower * 4, 1)
    with torch.no_grad():  # equal sub-pixel filters start free of stripes
        for parameter in convolution.parameters():
            parameter.copy_(parameter[::4].repeat_interleave(4, dim=0))
    return nn.Sequential(convolution, nn.PixelShuffle(2))


class MLKDNet(nn.Module):
    """Maps NCHW images in [-1, 1], of any size, to dehazed ones. Untrained, it returns its input."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        widths = architecture.widths
        self.stem = nn.Conv2d(3 if architecture.pool == 1 else 9, widths[0], 3, padding=1)
        self.levels = nn.ModuleList(
            nn.Sequential(*(Block(width, architecture) for _ in range(depth)))
            for width, depth in zip(widths, architecture.depths, strict=True)
        )
        self.down = nn.ModuleList(nn.Conv2d(widths[i], widths[i + 1], 2, stride=2) for i in (0, 1))
        self.up = nn.ModuleList(_upsampler(widths[i], widths[i + 1]) for i in (2, 3))
        self.fuse = nn.ModuleList(SKFusion(width) for width in widths[3:])
        self.head = nn.Conv2d(widths[4], 4, 3, padding=1)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def field(self, image: Tensor) -> Tensor:
        """Return K and the three channels of B, for sides divisible by `architecture.size_multiple`."""
        pool = self.architecture.pool
        full = self.levels[0](self.stem(image if pool == 1 else cell_statistics(image, pool)))
        half = self.levels[1](self.down[0](full))
        quarter = self.levels[2](self.down[1](half))
        half = self.levels[3](self.fuse[0](self.up[0](quarter), half))
        full = self.levels[4](self.fuse[1](self.up[1](half), full))
        return self.head(full)

    def forward(self, image: Tensor) -> Tensor:
        height, width = image.shape[2:]
        multiple = self.architecture.size_multiple
        padded = functional.pad(image, (0, -width % multiple, 0, -height % multiple), mode="replicate")
        return reconstruct(padded, self.field(padded))[:, :, :height, :width]


def build_network(architecture: str | Architecture) -> MLKDNet:
    """Return an untrained network: "mlkd-t", "mlkd-s" or any other architecture."""
    return MLKDNet(paper_architecture(architecture) if isinstance(architecture, str) else architecture)
