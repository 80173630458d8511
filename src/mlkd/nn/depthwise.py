"""Depth-wise convolution whose large kernels stay on oneDNN's vectorised path on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def _padded(features: Tensor, weight: Tensor, dilation: int) -> Tensor:
    return functional.pad(features, (weight.shape[-1] // 2 * dilation,) * 4)


def _convolve(features: Tensor, weight: Tensor, bias: Tensor | None, dilation: int) -> Tensor:
    if dilation == 1:
        return functional.conv2d(features, weight, bias, padding=weight.shape[-1] // 2, groups=len(weight))
    # Asked to pad a dilated kernel itself, oneDNN drops to code that is twenty times slower.
    return functional.conv2d(_padded(features, weight, dilation), weight, bias, dilation=dilation, groups=len(weight))


class _ForwardOnlyConvolution(torch.autograd.Function):
    """Computes both gradients as forward convolutions, since the backward kernels are slow above 3×3."""

    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, bias: Tensor, dilation: int) -> Tensor:
        context.save_for_backward(features, weight)
        context.dilation = dilation
        return _convolve(features, weight, bias, dilation)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        features, weight = context.saved_tensors
        planes = _padded(features.contiguous(), weight, context.dilation).flatten(0, 1)
        filters = gradient.contiguous().flatten(0, 1)[:, None]
        per_image = functional.conv2d(planes[None], filters, stride=context.dilation, groups=len(planes))
        return (
            _convolve(gradient, weight.flip(2, 3), None, context.dilation),
            per_image.reshape(-1, *weight.shape).sum(0),
            filters.sum((1, 2, 3)).view(-1, len(weight)).sum(0),
            None,
        )


class DepthwiseConv(nn.Conv2d):
    def __init__(self, channels: int, kernel: int, dilation: int = 1) -> None:
        super().__init__(channels, channels, kernel, padding=kernel // 2 * dilation, dilation=dilation, groups=channels)

    def forward(self, features: Tensor) -> Tensor:
        traced = torch.compiler.is_compiling() or torch.jit.is_tracing()  # type: ignore[attr-defined]
        if features.is_cpu and self.kernel_size[0] > 3 and not traced:
            # On a small map the outer taps meet only padding.
            side, dilation = self.kernel_size[0], self.dilation[0]
            idle = max(0, side // 2 - (max(features.shape[2:]) - 1) // dilation)
            weight = self.weight[:, :, idle : side - idle, idle : side - idle].contiguous()
            assert self.bias is not None
            return _ForwardOnlyConvolution.apply(features, weight.to(features), self.bias.to(features), dilation)
        return super().forward(features)
