"""cnnlab's `airbench94` network and its four downsamplers, in PyTorch."""

import torch
from torch import Tensor, nn

CHANNELS = (64, 256, 256)
WHITENING_IMAGES, LARGEST_POOLED_SIDE = 1500, 15


class Whitening(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("kernel", torch.zeros(24, 3, 2, 2))
        self.bias = nn.Parameter(torch.zeros(24))

    def fit(self, images: Tensor) -> None:
        """To (N, H, W, C) images."""
        patches = images[:WHITENING_IMAGES].unfold(1, 2, 1).unfold(2, 2, 1).reshape(-1, 12).double()
        variances, axes = torch.linalg.eigh(patches.T @ patches / len(patches))
        filters = (axes * (variances + 5e-4).rsqrt()).T.reshape(12, 3, 2, 2)
        self.kernel.copy_(torch.cat([filters, -filters]))
        self.bias.zero_()

    def forward(self, x: Tensor, learns: bool) -> Tensor:
        return nn.functional.conv2d(x, self.kernel, self.bias if learns else self.bias.detach())


class IdentityConv(nn.Conv2d):
    """Its first filters begin by passing one channel through each."""

    def __init__(self, channels: int, features: int) -> None:
        super().__init__(channels, features, 3, padding=1, bias=False)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        passing = self.weight.detach()[: self.in_channels]
        passing.zero_()[:, :, 1, 1].diagonal().fill_(1)


def cropped(x: Tensor) -> Tensor:
    """cnnlab pads an odd side before only. Dropping the last outputs costs less than padding so."""
    return x[:, :, :-1, :-1]


class StridedConv(nn.Conv2d):
    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, 3, stride=2, padding=1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return cropped(super().forward(x))

    def reset_parameters(self) -> None:
        nn.init.kaiming_normal_(self.weight)


class Blur(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        taps = torch.tensor([0.25, 0.5, 0.25])
        self.register_buffer("kernel", taps.outer(taps).repeat(channels, 1, 1, 1))
        inside = torch.tensor([0.75] + [1.0] * (LARGEST_POOLED_SIDE - 1))
        self.register_buffer("inside", inside.outer(inside))  # the weight that is not on padding

    def forward(self, x: Tensor) -> Tensor:
        x = cropped(nn.functional.conv2d(x, self.kernel, None, 2, 1, groups=len(self.kernel)))
        return x / self.inside[: x.shape[2], : x.shape[3]].to(x.dtype)


def norm_and_gelu(channels: int) -> list[nn.Module]:
    norm = nn.BatchNorm2d(channels, eps=1e-12, momentum=0.4)
    norm.weight.requires_grad_(False)
    return [norm, nn.GELU()]


DOWNSAMPLERS = {
    "max": lambda channels: [nn.MaxPool2d(2)],
    "avg": lambda channels: [nn.AvgPool2d(2)],
    "blur": lambda channels: [Blur(channels)],
    "strided_conv": lambda channels: [StridedConv(channels), *norm_and_gelu(channels)],
}


class Airbench(nn.Module):
    """(N, 32, 32, 3) standardized images to (N, 10) logits, computed in the images' dtype."""

    def __init__(self, downsample: str, width: float) -> None:
        super().__init__()
        layers, channels = [nn.GELU()], 24
        for features in (round(width * count) for count in CHANNELS):
            layers += [IdentityConv(channels, features), *DOWNSAMPLERS[downsample](features)]
            layers += [*norm_and_gelu(features), IdentityConv(features, features)]
            layers, channels = [*layers, *norm_and_gelu(features)], features
        self.whitening, self.body = Whitening(), nn.Sequential(*layers)
        self.head = nn.Linear(channels, 10, bias=False)

    @torch.no_grad()
    def restart(self, images: Tensor) -> None:
        """In place, so that all seeds share the compiled programs and the CUDA graphs."""
        self.whitening.fit(images)
        for layer in (*self.body, self.head):
            if hasattr(layer, "reset_parameters"):
                layer.reset_parameters()

    def forward(self, images: Tensor, whitening_learns: bool = False) -> Tensor:
        is_half = images.dtype == torch.float16
        with torch.autocast(images.device.type, torch.float16, is_half, cache_enabled=False):
            x = self.body(self.whitening(images.permute(0, 3, 1, 2), whitening_learns))
            return self.head(x.amax((2, 3))).float() / 9
