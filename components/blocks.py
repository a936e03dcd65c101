"""Layers that several models share."""

from torch import nn

Kernel = int | tuple[int, int]


def conv_bn(inputs: int, outputs: int, kernel: Kernel = 3, dilation: int = 1, bias: bool = False) -> nn.Sequential:
    """Keeps the size."""
    rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
    padding = (dilation * (rows // 2), dilation * (columns // 2))
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, 1, padding, dilation, bias=bias), nn.BatchNorm2d(outputs))


def conv_bn_relu(inputs: int, outputs: int, kernel: Kernel = 3, dilation: int = 1, bias: bool = False) -> nn.Sequential:
    return conv_bn(inputs, outputs, kernel, dilation, bias).append(nn.ReLU(inplace=True))
