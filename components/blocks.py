"""Layers that several models share."""

from torch import nn

Kernel = int | tuple[int, int]


def conv_bn(inputs: int, outputs: int, kernel: Kernel = 3, dilation: int = 1, bias: bool = False) -> nn.Sequential:
    """A convolution and batch normalisation, padded so that height and width stay the same.

    Args:
        inputs: The number of input channels.
        outputs: The number of output channels.
        kernel: The kernel's side, or its rows and columns. Each must be odd.
        dilation: The distance between the kernel's taps.
        bias: Whether the convolution has a bias of its own.
    """
    rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
    padding = (dilation * (rows // 2), dilation * (columns // 2))
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=padding, dilation=dilation, bias=bias)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def conv_bn_relu(inputs: int, outputs: int, kernel: Kernel = 3, dilation: int = 1, bias: bool = False) -> nn.Sequential:
    """`conv_bn` with the same arguments, followed by a ReLU."""
    return conv_bn(inputs, outputs, kernel, dilation, bias).append(nn.ReLU(inplace=True))
