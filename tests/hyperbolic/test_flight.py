"""Flights, and band views that reach far."""

import math
from itertools import islice

import comfy.model_management as management
import pytest
import torch

from escher.hyperbolic.viewing import flight
from escher.hyperbolic.viewing.bands import bands
from escher.hyperbolic.viewing.cameras import camera_at
from escher.hyperbolic.viewing.flight import flight_frames, route
from escher.hyperbolic.viewing.projections import view_of
from escher.hyperbolic.viewing.render import render
from escher.ops.canvas import Canvas
from support.hosting import run
from support.pictures import error, gradient, painted_field, photo, psnr

CPU = torch.device("cpu")
FIELDS = {
    "disc": painted_field(run("EscherDiscLayout", radius=2.5, window_size=128)[0]),
    "sphere": painted_field(run("EscherSphereLayout", window_size=256)[0]),
    "tiling": run("EscherTilingField", image=photo(), geometry=run("EscherTiling", colours=2)),
    "wallpaper": run("EscherTilingField", image=photo(), geometry=run("EscherTiling", q=4)),
}
FLIGHTS = [
    ("disc", "poincare", 1, "auto", 45),
    ("disc", "klein", 1, "there_and_back", 35),
    ("disc", "poincare", 4, "spin", 45),
    ("tiling", "poincare", 1, "auto", 34),
    ("tiling", "poincare", 3, "circle", 35),
    ("sphere", "equirectangular", 1, "auto", 45),
    ("sphere", "perspective", 1, "auto", 45),
    ("sphere", "little_planet", 1, "auto", 45),
    ("sphere", "ball", 1, "circle", 45),
]


def idle():
    pass


def drawn(field, view, camera):
    out = torch.empty(4, view.canvas.height, view.canvas.width)
    return render(field, bands(field.surface, view, CPU), camera, out, idle)[:3]


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize(("name", "projection", "zoom", "path", "least"), FLIGHTS)
def test_frames_from_an_atlas_are_what_their_cameras_see(
    name, projection, zoom, path, least, moved, monkeypatch, figure
):
    field = FIELDS[name]
    view = view_of(field.space, projection, Canvas(160, 288), zoom)
    start = camera_at(field.space, 0.3, -0.2, 0.4) if moved else None
    monkeypatch.setattr(flight, "render", None)
    frames = islice(flight_frames(field, view, path, 0.5, 200, CPU, idle, start), 0, None, 66)
    cameras = [route(field.space, path, 0.5, start).camera(share) for share in (0, 0.33, 0.66, 0.99)]
    worst = min(psnr(frame, drawn(field, view, camera)) for frame, camera in zip(frames, cameras, strict=True))
    figure(f"{worst:.1f} dB")
    assert worst > least


def test_a_close_view_of_a_wide_circle_never_leaves_its_atlas(monkeypatch):
    field = run("EscherTilingField", image=photo(), geometry=run("EscherTiling"))
    view, loop = view_of(field.space, "poincare", Canvas(64, 64), 4), route(field.space, "circle", 3)
    monkeypatch.setattr(flight, "render", None)
    frames = list(flight_frames(field, view, "circle", 3, 600, CPU, idle))
    assert min(psnr(frames[i], drawn(field, view, loop.camera(i / 600))) for i in range(0, 600, 7)) > 30


@pytest.mark.parametrize("path", ["auto", "circle", "there_and_back", "spin"])
@pytest.mark.parametrize("name", FIELDS)
def test_a_flight_leaves_from_its_camera_and_returns_without_a_jump(name, path):
    field = FIELDS[name]
    view = view_of(
        field.space, {-1: "poincare", 0: "flat", 1: "perspective"}[field.surface.curvature], Canvas(64, 64), 2
    )
    start = camera_at(field.space, 0.7, -0.2, 0.4)
    loop = route(field.space, path, 0.5, start)
    first, later, last = (drawn(field, view, loop.camera(share)) for share in (0, 0.3, 1 - 1e-5))
    assert min(psnr(first, drawn(field, view, start)), psnr(first, last)) > 45 > psnr(first, later)


@pytest.mark.parametrize("path", ["auto", "circle", "there_and_back"])
def test_a_flight_on_a_sphere_keeps_the_horizon_level(path):
    space = FIELDS["sphere"].space
    loop = route(space, path, 0.5, camera_at(space, 0.7, -0.3))
    assert max(abs(loop.camera(i / 7)[1, 0]) for i in range(7)) < 1e-9


def test_cancel_stops_the_planning_of_a_long_flight(monkeypatch):
    calls = []

    def cancelled(*arguments):
        calls.append(management.interrupt_current_processing())
        return camera_at(*arguments)

    monkeypatch.setattr(flight, "camera_at", cancelled)
    with pytest.raises(management.InterruptProcessingException):
        run("EscherFieldFlight", field=FIELDS["tiling"], path="circle", distance=200, seconds=600, fps=120, width=64)
    assert len(calls) < 5


@pytest.mark.parametrize("upright", [False, True])
@pytest.mark.parametrize("length", [8, 40])
def test_a_long_band_is_sharp_and_seamless_to_its_ends(length, upright):
    field = run("EscherTilingField", image=photo(), geometry=run("EscherTiling", p=4, q=6, symmetry="mirror"))
    sides = dict(zip(("width", "height"), (96 * length, 96)[:: -1 if upright else 1], strict=True))
    picture = run("EscherFieldRender", field=field, projection="band", camera_x=0.01, camera_y=0.02, **sides)[0]
    picture = picture.transpose(1, 2) if upright else picture
    detail = torch.stack([gradient(part).mean() for part in picture.split(96 * 2, 2)])
    assert 0.85 < detail.min() / detail.mean() <= detail.max() / detail.mean() < 1.15
    steps = picture.diff(dim=2).abs().mean((0, 1, 3))
    assert steps.max() < 1.5 * steps[96 * (length // 2 - 2) : 96 * (length // 2 + 2)].max()


def test_a_long_band_is_what_a_camera_further_on_sees():
    travel = 192 * 5 * math.pi / 96
    for field, shift in ((FIELDS["tiling"], 0), (FIELDS["disc"], -10)):
        long = run("EscherFieldRender", field=field, projection="band", width=192 * 11, height=96, camera_x=shift)[0]
        far = run("EscherFieldRender", field=field, projection="band", width=192, camera_x=shift + travel * 0.4)[0]
        assert error(long[:, :, 192 * 7 : 192 * 8], far) < 0.002 < far.std()
