"""Views of fields whose true colour is known everywhere."""

import math

import numpy as np
import py360convert
import pytest
import torch

from escher.hyperbolic.space.surface import HYPERBOLIC
from escher.hyperbolic.viewing import bands
from escher.hyperbolic.viewing.cameras import Camera, camera_at
from escher.hyperbolic.viewing.flight import flight_frames, route
from escher.hyperbolic.viewing.projections import PROJECTIONS, View
from escher.ops.canvas import Canvas
from support.hosting import run
from support.pictures import centres, error, painted_field, pattern, psnr

DISC = painted_field(run("EscherDiscLayout", radius=2.5, window_size=128)[0])
BALL = painted_field(run("EscherSphereLayout", window_size=256)[0])
VIEWS = [(field, name) for field in (DISC, BALL) for name in PROJECTIONS[field.surface] if name != "cube"]


def view(field, **settings):
    return run("EscherFieldRender", field=field, **{"width": 320} | settings)


@pytest.mark.parametrize(("field", "name"), VIEWS, ids=[name for _, name in VIEWS])
def test_every_projection_matches_a_supersampled_truth(field, name, figure):
    image, coverage = view(field, projection=name, camera_x=0.5, camera_y=-0.3, rotation=25)
    size, camera, total = image.shape[1:3], camera_at(field.space, 0.5, -0.3, math.radians(25)), 0
    x, y = (v.double() for v in centres(*size))
    for i in range(36):
        screen = View(PROJECTIONS[field.surface][name], Canvas(*size))
        seen = screen.homogeneous(x + (i % 6 - 2.5) / 6, y + (i // 6 - 2.5) / 6)
        points = torch.tensordot(camera, seen[:3] / seen[3].abs(), 1)
        shown = (screen.rim(seen) > 0) & (points[2] < math.cosh(field.space.radius))
        total = total + torch.cat([pattern(points), torch.ones(1, *size)]).nan_to_num() * shown / 36
    score = psnr(image[0], total[:3].movedim(0, -1))
    figure(f"{score:.1f} dB")
    assert score > 33
    assert error(coverage[0], total[3]) < 0.003


@pytest.mark.parametrize(("name", "stretch"), [("poincare", 2), ("klein", 1), ("half_plane", 1), ("band", math.pi / 2)])
def test_hyperbolic_projections_are_upright_and_on_the_surface(name, stretch):
    x, y = torch.tensor([[0, 1e-4, 0, 0.3], [0, 0, 1e-4, -0.6]], dtype=torch.float64)
    seen = torch.stack(PROJECTIONS[HYPERBOLIC][name](x, y, Canvas(100, 200)))
    points = seen[:3] / seen[3]
    assert torch.allclose(points[2] ** 2 - points[:2].square().sum(0), torch.ones(4).double())
    assert torch.allclose(points[:2, 1:3] / 1e-4, stretch * torch.eye(2).double(), atol=1e-3)


def test_windows_at_the_rim_are_all_drawn():
    """The outer windows are white, and one that is missed leaves the field's mean colour."""
    layout = run("EscherDiscLayout", radius=4, window_size=64)[0]
    field = painted_field(layout, lambda points: (points[2] > 5).float().expand(3, -1))
    image, coverage = view(field, width=200)
    outer = (torch.hypot(*(v - 100 for v in centres(200, 200))) > 88) & (coverage[0] == 1)
    assert image[0][outer].min() > 0.99


def test_bands_of_rows_leave_no_trace(monkeypatch):
    whole = view(DISC, width=203, height=131)[0]
    monkeypatch.setattr(bands, "BAND_PIXELS", 1)
    assert psnr(view(DISC, width=203, height=131)[0], whole) > 60


def test_equirectangular_and_cube_agree_with_py360convert(figure):
    panorama, faces = view(BALL, width=1024)[0][0], view(BALL, projection="cube", width=256)[0]
    assert panorama.shape == (512, 1024, 3)
    theirs = torch.from_numpy(np.stack(py360convert.e2c(panorama.numpy(), 256, cube_format="list")))
    back = torch.from_numpy(py360convert.c2e(list(faces.numpy()), 512, 1024, cube_format="list"))
    figure(f"faces {psnr(faces, theirs):.1f} dB, panorama {psnr(panorama, back):.1f} dB")
    assert min(psnr(faces, theirs), psnr(panorama, back)) > 35


def test_the_sphere_has_clean_poles_and_wraps_around():
    panorama = view(BALL, width=1024)[0][0]
    assert error(panorama[:, 0], panorama[:, -1]) < 1.5 * error(panorama[:, 0], panorama[:, 1])
    assert max(panorama[0].std(0).max(), panorama[-1].std(0).max()) < 0.02


def test_the_junction_mask_is_between_windows():
    mask = view(DISC, show="junctions", zoom=1.2)[0][0, ..., 0]
    assert 0.1 < mask.mean() < 0.7
    ring = DISC.cover.centres[:, 0]
    x, y = (ring[:2] / (1 + ring[2]) * 1.2 * 160 + 160).long()
    assert mask[y, x] < 1e-6


@pytest.mark.parametrize(
    ("field", "path"), [(DISC, "auto"), (DISC, "there_and_back"), (DISC, "spin"), (BALL, "circle")]
)
def test_flights_close_without_a_jump(field, path):
    loop = route(field.space, path, 0.5)
    stops = torch.stack([loop.camera(frame / 60) for frame in range(60)])
    steps = (field.surface.invert(stops.roll(1, 0)) @ stops - torch.eye(3)).flatten(1).norm(dim=1)
    assert 0 < steps[0] <= steps[1:].max() * (1 + 1e-6) < 0.3
    video = run("EscherFieldFlight", field=field, path=path, seconds=0.5, fps=8, width=129, height=97)
    assert video.get_components().images.shape == (4, 98, 130, 3)


@pytest.mark.parametrize("name", ["equirectangular", "perspective", "little_planet"])
def test_a_glide_turns_once_around_the_sphere(name):
    screen = View(PROJECTIONS[BALL.surface][name], Canvas(160, 320))
    for index, frame in enumerate(flight_frames(BALL, screen, "auto", 0, 5, torch.device("cpu"), lambda: None)):
        assert psnr(frame.movedim(0, -1), view(BALL, projection=name, height=160, camera_x=0.8 * index)[0][0]) > 45


@pytest.mark.parametrize(
    ("own", "cameras", "used"),
    [("ball", "perspective", "perspective"), ("ball", "auto", "ball"), ("cube", "ball", "cube")],
)
def test_a_connected_camera_brings_its_projection(own, cameras, used):
    seen = view(BALL, width=32, projection=own, camera=Camera(cameras, 0.3))[0]
    assert torch.equal(seen, view(BALL, width=32, projection=used, camera_x=0.3)[0])


def test_views_that_cannot_be_are_refused():
    with pytest.raises(ValueError, match="this field is a sphere"):
        view(BALL, projection="klein")
    with pytest.raises(ValueError, match="out of sight"):
        view(DISC, camera_x=50)
    with pytest.raises(ValueError, match="never return"):
        run("EscherFieldFlight", field=DISC, path="glide")
