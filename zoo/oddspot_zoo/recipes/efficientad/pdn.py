"""The patch description network (PDN), the shape of both teacher and student."""

from torch import nn

# Hidden widths and the teacher's channels. "small" and "medium" are the published PDN-S and PDN-M.
SIZES = {
    "cpu": ((32, 64, 64), 64),
    "small": ((128, 256, 256), 384),
    "medium": ((256, 512, 512, 512, 384), 384),
}
STRIDE = 4  # of its two poolings


def pdn(size: str, multiple: int = 1) -> nn.Sequential:
    """A PDN with `multiple` times the teacher's channels, padded so that it gives one cell per 4x4 pixels.

    Layer numbers match the keys of the published teacher files.
    """
    hidden, channels = SIZES[size]
    widths = [3, *hidden, channels * multiple]
    if size == "medium":
        widths[-2] *= multiple
    kernels = [(4, 3), (4, 3), (1, 0), (3, 1), (4, 0), (1, 0)] if size == "medium" else [(4, 3), (4, 3), (3, 1), (4, 0)]
    layers: list[nn.Module] = []
    for index, (kernel, padding) in enumerate(kernels):
        layers += [nn.Conv2d(widths[index], widths[index + 1], kernel, padding=padding), nn.ReLU(inplace=True)]
        if index < 2:
            layers.append(nn.AvgPool2d(2, 2, padding=1))
    return nn.Sequential(*layers[:-1])
