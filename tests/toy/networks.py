"""The toy's two networks: a stride-8 autoencoder and a flow denoiser. Both take any size."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import nn

CHANNELS = 16
THEMES = ("night", "day")
GALLERY = {"widths": (48, 96, 128, 160), "composes": True}


def conv(n_in, n_out, stride=1):
    return nn.Conv2d(n_in, n_out, 3, stride, 1)


class Block(nn.Module):
    def __init__(self, width, embedding=0):
        super().__init__()
        self.first, self.second = conv(width, width), conv(width, width)
        self.film = nn.Linear(embedding, 2 * width) if embedding else None
        nn.init.zeros_(self.second.weight)

    def forward(self, x, embedding=None):
        h = self.first(F.silu(x))
        if self.film is not None:
            gain, bias = self.film(embedding)[..., None, None].chunk(2, 1)
            h = torch.addcmul(bias, h, 1 + gain)
        return x + self.second(F.silu(h))


class Attention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.enter, self.leave = nn.Linear(width, 5 * width), nn.Linear(3 * width, width)
        nn.init.zeros_(self.leave.weight)

    def forward(self, x):
        cells = x.flatten(2).transpose(1, 2)
        *heads, a, b = self.enter(F.layer_norm(cells, cells.shape[2:])).chunk(5, 2)
        seen = F.scaled_dot_product_attention(*(v.unflatten(2, (4, -1)).transpose(1, 2) for v in heads))
        out = self.leave(torch.cat([seen.transpose(1, 2).flatten(2), F.silu(a), F.silu(b)], 2))
        return x + out.transpose(1, 2).reshape(x.shape)


class Autoencoder(nn.Module):
    """Pixels in [-1, 1] to latents of about unit variance, and back."""

    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(
            nn.PixelUnshuffle(4),
            conv(48, 64),
            nn.SiLU(),
            nn.PixelUnshuffle(2),
            nn.Conv2d(256, 96, 1),
            Block(96),
            nn.Conv2d(96, CHANNELS, 1),
            nn.BatchNorm2d(CHANNELS, affine=False),
        )
        self.decoder = nn.Sequential(
            conv(CHANNELS, 96),
            Block(96),
            nn.Conv2d(96, 256, 1),
            nn.PixelShuffle(2),
            Block(64),
            conv(64, 48),
            nn.PixelShuffle(4),
        )

    def encode(self, pixels):
        return self.encoder(pixels)

    def decode(self, latent):
        return self.decoder(latent)


class Denoiser(nn.Module):
    """A U-Net that predicts the clean latent, with skip preconditioning.

    One that `composes` knows where each cell lies, and sees the whole picture at its deepest level.
    """

    def __init__(self, channels=CHANNELS, widths=(64, 96, 128), composes=False):
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(16 + len(THEMES), 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU())
        self.enter, self.leave = conv(channels, widths[0]), conv(widths[0], channels)
        self.place = nn.Conv2d(3, widths[0], 1) if composes else None
        self.attend = nn.Sequential(*(Attention(widths[-1]) for _ in range(3 * composes)))
        self.down = nn.ModuleList(conv(a, b, 2) for a, b in pairwise(widths))
        self.up = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in pairwise(widths[::-1]))
        self.blocks = nn.ModuleList(Block(width, 64) for width in (*widths, *widths[::-1]))

    def forward(self, x, sigma, theme):
        phase = sigma[:, None] * torch.arange(1, 9, device=x.device) * 2
        embedding = self.embed(torch.cat([phase.sin(), phase.cos(), theme], 1).to(x.dtype))
        s = sigma[:, None, None, None].to(x.dtype)
        variance = s**2 + (1 - s) ** 2
        blocks = iter(self.blocks)
        h, skips = self.enter(x / variance.sqrt()), []
        if self.place is not None:
            rows, columns = ((torch.arange(n, device=x.device) + 0.5) * 4 / n - 2 for n in x.shape[2:])
            v, u = torch.meshgrid(rows, columns, indexing="ij")
            h = h + self.place(torch.stack([u, v, torch.maximum(u.abs(), v.abs()) * 2 - 2])[None].to(x.dtype))
        for down in self.down:
            skips.append(next(blocks)(h, embedding))
            h = down(skips[-1])
        second, first = next(blocks), next(blocks)  # the order of the stored weights
        h = second(self.attend(first(h, embedding)), embedding)
        for up in self.up:
            skip = skips.pop()
            h = F.interpolate(up(h), scale_factor=2)[..., : skip.shape[2], : skip.shape[3]]
            h = next(blocks)(skip + h, embedding)
        return (1 - s) / variance * x + s / variance.sqrt() * self.leave(F.silu(h))
