"""How much memory a job on a field takes at its peak, within half again of what is measured."""

from typing import NamedTuple

WORKING = 95_000_000  # drawing and decoding one window, and what the allocator keeps
PICTURE = 5.0  # bytes for each pixel of a window, with its halvings
IDS = 45  # bytes for each latent cell, while its ID and weight are worked out


class Latents(NamedTuple):
    """A model's latents, by default FLUX's, and what a run does with them."""

    channels: int = 16
    stride: int = 8
    agreeing: bool = True  # every cell of every window is then a variable
    masked: bool = False

    @property
    def bytes_per_pixel(self) -> float:
        copies = 4 + 8 * self.agreeing + 4 * self.masked
        return (IDS + copies * 4 * self.channels) / self.stride**2


def needed(pixels: int, sampled: int = 0, latents: Latents | None = None) -> int:
    """For new windows with `pixels` in all, of which `sampled` go through the sampler together."""
    sampling = sampled * (latents or Latents()).bytes_per_pixel
    # The last to be sampled are decoded only when the sampler has let go of its latents.
    return WORKING + round(max(pixels * PICTURE, (pixels - sampled) * PICTURE + sampling))


def needed_to_enlarge(pixels: int, largest: int) -> int:
    """For upscaled windows. The upscaler holds the `largest` in floats three times."""
    return needed(pixels) + largest * 3 * 12
