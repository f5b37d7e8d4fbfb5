"""Train the toy models in tests/toy/. Each takes half an hour to an hour on one core.

    python scripts/train_toy.py                      # the autoencoder, and the denoiser of patterns
    python scripts/train_toy.py --gallery            # the denoiser of galleries, for that autoencoder
    python scripts/train_toy.py --taef2 --out DIR    # a denoiser of patterns in TAEF2's latent space

Run it with the Python of .venv. --taef2 needs ESCHER_TEST_MODELS and ComfyUI 0.33 in COMFYUI_PATH.
"""

import argparse
import os
import random
import runpy
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from toy_scenes import gallery, pattern

TOY = Path(__file__).resolve().parents[1] / "tests" / "toy"
GALLERIES = {256: (3000, 8), 384: (3000, 4), 512: (2100, 2)}  # by side: how many are drawn, and a batch

Batch = tuple[Tensor, Tensor]  # latents, and their themes


def fit(network: nn.Module, loss_of: Callable[[], Tensor], steps: int) -> None:
    """Muon on the hidden weights and Adam on the rest, in bfloat16."""
    matrices = [p for p in network.parameters() if p.ndim > 1 and min(p.shape[:2]) >= 48]
    rest = [p for p in network.parameters() if all(p is not m for m in matrices)]
    # torch's Muon takes matrices only, so it updates flat views of the kernels.
    flat = [p.detach().view(len(p), -1) for p in matrices]
    optimisers = [torch.optim.Muon(flat, 0.012, weight_decay=0.02), torch.optim.Adam(rest, 2e-3, (0.9, 0.98))]
    ramps = [
        torch.optim.lr_scheduler.LambdaLR(o, lambda i: min((i + 1) / 50, 1, 1.6 * (1 - i / steps))) for o in optimisers
    ]
    for step in range(steps):
        with torch.autocast("cpu", torch.bfloat16):
            loss = loss_of()
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for view, matrix in zip(flat, matrices, strict=True):
            assert matrix.grad is not None
            view.grad = matrix.grad.reshape(view.shape)
        for optimiser, ramp in zip(optimisers, ramps, strict=True):
            optimiser.step()
            ramp.step()
        if step % 200 == 0:
            print(f"{type(network).__name__} {step}/{steps}: {loss.item():.4f}", flush=True)
    network.eval()


def crop(picture: Tensor, side: int) -> Tensor:
    y, x = (random.randint(0, n - side) for n in picture.shape[1:])
    return picture[:, y : y + side, x : x + side]


def train_autoencoder(network: nn.Module, pictures: Tensor, steps: int) -> None:
    def patch(side: int) -> Tensor:
        # Warps shrink, magnify and mix the drawings, and photographs bring other colours.
        pixels = crop(random.choice(pictures), int(side * random.choice([1, 1, 1, 1, 0.5, 1.5, 2.5])))
        pixels = F.interpolate(pixels[None], side, mode="bilinear", antialias=True)[0]
        if random.random() < 0.25:
            pixels = pixels[torch.randperm(3)] * random.uniform(-0.7, 0.7) + torch.rand(3, 1, 1) * 0.6 - 0.3
        return pixels

    def loss() -> Tensor:
        side, count = random.choice([(64, 14), (128, 4)])
        pixels = torch.stack([patch(side) for _ in range(count)]).contiguous(memory_format=torch.channels_last)
        latent = network.get_submodule("encoder")(pixels)
        # Strong noise makes the latent redundant, which a small denoiser learns far sooner.
        noise = torch.randn_like(latent) * torch.rand(count, 1, 1, 1) * 0.7
        decoded = network.get_submodule("decoder")(latent + noise)
        return F.smooth_l1_loss(decoded.float(), pixels, beta=0.1)

    fit(network, loss, steps)


def crops(latents: Tensor) -> Batch:
    # Mixed sizes keep the network from relying on a nearby border.
    side, count = random.choice([(20, 16), (32, 6), (44, 4)])
    picks = torch.randint(len(latents), (count,))
    return torch.stack([crop(latents[i], side) for i in picks]), picks % 2


def wholes(latents: dict[int, Tensor]) -> Batch:
    side = random.choice(list(latents))
    picks = torch.randint(len(latents[side]), (GALLERIES[side][1],))
    return latents[side][picks], picks % 3 // 2


def encoded(encode: Callable[[Tensor], Tensor], pictures: Iterable[Tensor]) -> Tensor:
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        return torch.cat([encode(picture[None]).float() for picture in pictures])


def train_denoiser(network: nn.Module, batch: Callable[[], Batch], steps: int, logits: tuple[float, float]) -> None:
    """`logits` are the mean and spread of the noise levels' logits; large shapes are decided at high levels."""

    def loss() -> Tensor:
        clean, themes = batch()
        clean = clean.contiguous(memory_format=torch.channels_last)
        theme = F.one_hot(themes, 2) * (torch.rand(len(clean), 1) > 0.1)
        sigma = torch.sigmoid(logits[0] + logits[1] * torch.randn(len(clean)))
        s = sigma[:, None, None, None]
        predicted = network((1 - s) * clean + s * torch.randn_like(clean), sigma, theme.float())
        return ((predicted - clean) ** 2 * (s**2 + (1 - s) ** 2) / (s**2 + 0.02)).mean()

    fit(network, loss, steps)


def taef2_encoder() -> Callable[[Tensor], Tensor]:
    """TAEF2's encoder, with FLUX.2's packed 2 x 2 tokens spread out into single cells."""
    sys.path.insert(0, os.environ["COMFYUI_PATH"])
    from comfy.cli_args import args

    args.cpu = True
    from comfy.taesd.taesd import TAESD

    network = TAESD(f"{os.environ['ESCHER_TEST_MODELS']}/taef2_encoder.pth", latent_channels=128)
    return lambda pixels: F.pixel_shuffle(network.encode(pixels), 2)


def save(network: nn.Module, path: Path) -> None:
    save_file({key: value.half().contiguous() for key, value in network.state_dict().items()}, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=TOY)
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--gallery", action="store_true")
    kind.add_argument("--taef2", action="store_true")
    parser.add_argument("--steps", type=int)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    random.seed(0)
    torch.manual_seed(0)
    networks = runpy.run_path(str(TOY / "networks.py"))
    if options.gallery:
        autoencoder = networks["Autoencoder"]().eval()
        autoencoder.load_state_dict(load_file(TOY / "autoencoder.safetensors"))
        scenes = {
            side: encoded(autoencoder.encode, (gallery(i % 3 // 2, side) for i in range(count)))
            for side, (count, _) in GALLERIES.items()
        }
        denoiser = networks["Denoiser"](**networks["GALLERY"])
        train_denoiser(denoiser, lambda: wholes(scenes), options.steps or 34000, (1.4, 1.25))
        save(denoiser, options.out / "gallery.safetensors")
        return
    steps = options.steps or 14000
    pictures = torch.stack([pattern(i % 2) for i in range(700)])
    if options.taef2:
        encode = taef2_encoder()
    else:
        autoencoder = networks["Autoencoder"]()
        train_autoencoder(autoencoder, pictures, steps // 3)
        save(autoencoder, options.out / "autoencoder.safetensors")
        encode = autoencoder.encode
    latents = encoded(encode, pictures)
    denoiser = networks["Denoiser"](latents.shape[1])
    train_denoiser(denoiser, lambda: crops(latents), steps, (0.7, 1))
    save(denoiser, options.out / ("denoiser_taef2.safetensors" if options.taef2 else "denoiser.safetensors"))


if __name__ == "__main__":
    main()
