"""Prints, panoramas and loops, read back by other programs than those that wrote them."""

import json
import shutil
import subprocess
from fractions import Fraction

import av
import numpy as np
import py360convert
import pytest
import torch
from comfy.cli_args import args
from comfy_api.latest import InputImpl, Types
from PIL import Image, ImageSequence

from support.hosting import defaults, node_class, run
from support.pictures import cut_out, error, painted_field, photo, psnr

FORMATS = ["png", "png 16-bit", "tiff", "jpeg"]
PHOTO = photo(size=(131, 203))
WORKFLOW, PROMPT = {"nodes": [{"title": "円 </script>"}]}, {"1": {"class_type": "LoadImage"}}


@pytest.fixture
def save(base):
    """Runs a node as part of a workflow, and gives the paths of its files."""

    def save(node_id, workflow=WORKFLOW, **inputs):
        node = node_class(node_id).PREPARE_CLASS_CLONE(None)
        node.hidden.prompt, node.hidden.extra_pnginfo = PROMPT, {"workflow": workflow}
        with torch.inference_mode():
            return [base / name for name in node.execute(**defaults(node_id) | inputs).ui["escher_saved"]]

    return save


@pytest.fixture(scope="module")
def sphere():
    return painted_field(run("EscherSphereLayout", window_size=64)[0])


def zoom(**settings):
    spiral = run("EscherConformal")
    return run("EscherZoomLoop", image=run("EscherWarp", image=PHOTO, geometry=spiral)[0], geometry=spiral, **settings)


def tags(path):
    if not shutil.which("exiftool"):
        pytest.skip("exiftool is not on the PATH")
    (found,) = json.loads(subprocess.check_output(["exiftool", "-json", "-n", "-validate", "-all", path]))
    assert "Warning" not in found, found["Warning"]
    return found


def pixels(image):
    return torch.from_numpy(np.array(image))[None] / 255


@pytest.mark.parametrize("format", FORMATS)
def test_a_print_has_its_pixels_its_dpi_an_srgb_tag_and_the_workflow(save, format):
    (path,) = save("EscherSavePrint", images=PHOTO, format=format, dpi=360)
    assert psnr(pixels(Image.open(path)), PHOTO) > (38 if format == "jpeg" else 53)
    found = tags(path)
    if path.suffix == ".png":
        assert [round(found[f"PixelsPerUnit{axis}"] * 0.0254, 1) for axis in "XY"] == [360, 360]
        assert (found["PixelUnits"], found["SRGBRendering"]) == (1, 0)
        assert (json.loads(found["Workflow"]), json.loads(found["Prompt"])) == (WORKFLOW, PROMPT)
    else:
        assert (found["XResolution"], found["YResolution"]) == (360, 360)
        assert Image.open(path).info["dpi"] == (360, 360)
        assert "sRGB" in found["ProfileDescription"]
        assert (found["Make"], found["Model"]) == (f"workflow:{json.dumps(WORKFLOW)}", f"prompt:{json.dumps(PROMPT)}")


@pytest.mark.parametrize("channels", [3, 4])
def test_a_16_bit_gradient_keeps_all_its_steps(save, channels, figure):
    levels = np.arange(65536 * 5).reshape(-1, 5, 1) // 5 ^ np.array([0, 65535, 255, 4095][:channels])
    (path,) = save("EscherSavePrint", images=torch.from_numpy(levels)[None] / 65535, format="png 16-bit")
    with av.open(path) as file:
        read = next(file.decode()).to_ndarray(format="rgb48le" if channels == 3 else "rgba64le")
    figure(f"{len(np.unique(read[..., 0])):,} levels")
    assert np.array_equal(read, levels)


@pytest.mark.parametrize("format", FORMATS)
def test_transparency_is_kept_or_laid_on_white(save, format):
    colour, gone = cut_out()
    clear = torch.cat([colour, 1 - gone[..., None]], -1)
    expected = colour.lerp(torch.ones(3), gone[..., None]) if format == "jpeg" else clear
    for inputs in ({"images": clear}, {"images": colour, "coverage": 1 - gone}):
        assert error(pixels(Image.open(*save("EscherSavePrint", format=format, **inputs))), expected) < 0.003


def test_a_rendered_disc_has_no_dark_rim_and_a_soft_mask_no_bright_one(save):
    grey = torch.full((1, 64, 64, 3), 0.6)
    disc = run("EscherFieldRender", field=run("EscherTilingField", image=grey, geometry=run("EscherTiling")), width=64)
    for image, coverage in (disc, (grey, disc[1])):
        read = pixels(Image.open(*save("EscherSavePrint", images=image, coverage=coverage)))
        assert ((coverage > 0.1) & (coverage < 0.9)).sum() > 100
        assert (read[..., 3] - coverage).abs().max() < 0.003
        assert (read[..., :3][coverage > 0.1] - 0.6).abs().max() < 0.01


def test_grey_half_precision_batches_and_masks_of_other_sizes(save):
    batch = torch.cat([PHOTO, 1 - PHOTO])[..., :1].half()
    given, left = batch.clone(), torch.tensor([[[1.0] * 8 + [0] * 8]])
    paths = save("EscherSavePrint", images=batch, coverage=left, filename_prefix="batch %batch_num%")
    assert [path.name for path in paths] == ["batch 0_00001_.png", "batch 1_00002_.png"]
    read = torch.cat([pixels(Image.open(path)) for path in paths])
    assert error(read[..., :3], given) < 0.002 and torch.equal(batch, given)
    assert read[:, :, :90, 3].min() == 1 and read[:, :, 110:, 3].max() == 0
    # This is what Load Image gives for a picture without transparency.
    assert Image.open(*save("EscherSavePrint", images=PHOTO, coverage=torch.zeros(1, 64, 64))).mode == "RGB"


def test_a_workflow_too_large_for_a_jpeg_is_left_out_and_the_picture_is_not(save, caplog):
    (path,) = save("EscherSavePrint", {"note": "long " * 14_000}, images=PHOTO, format="jpeg")
    assert psnr(pixels(Image.open(path)), PHOTO) > 38
    assert {"Make", "Model"} & tags(path).keys() == {"Model"}
    assert "workflow is too large for a JPEG" in caplog.text


def test_no_file_holds_the_workflow_when_the_host_says_so(save, sphere, monkeypatch):
    def holding():
        paths = [path for format in FORMATS for path in save("EscherSavePrint", images=PHOTO, format=format)]
        paths += save("EscherSavePanorama", field=sphere, width=32)
        paths += save("EscherSavePanorama", field=sphere, width=16, format="cube faces")
        paths += save("EscherSaveLoop", video=zoom(seconds=0.1), format="webp")
        return {word in path.read_bytes() for path in paths for word in (b"LoadImage", b"</script>")}

    assert holding() == {True}
    monkeypatch.setattr(args, "disable_metadata", True)
    assert holding() == {False}


def test_a_panorama_is_the_whole_sphere_with_its_gpano_tags(save, sphere):
    (path,) = save("EscherSavePanorama", field=sphere, width=511)
    assert psnr(pixels(Image.open(path)), run("EscherFieldRender", field=sphere, width=512)[0]) > 40
    found = tags(path)
    assert (found["ProjectionType"], found["UsePanoramaViewer"]) == ("equirectangular", True)
    for name in ("Image{}", "FullPano{}Pixels", "CroppedAreaImage{}Pixels"):
        assert (found[name.format("Width")], found[name.format("Height")]) == (512, 256)
    assert (found["CroppedAreaLeftPixels"], found["CroppedAreaTopPixels"]) == (0, 0)


def test_cube_faces_are_what_their_names_say(save, sphere):
    paths = save("EscherSavePanorama", field=sphere, width=128, format="cube faces")
    whole = run("EscherFieldRender", field=sphere, width=512)[0][0].numpy()
    expected = py360convert.e2c(whole, 128, cube_format="dict")
    faces = {path.stem.rpartition("_")[2]: pixels(Image.open(path))[0] for path in paths}
    assert list(faces) == ["front", "right", "back", "left", "up", "down"]
    assert len({path.stem.rpartition("_")[0] for path in paths}) == 1
    for name, face in faces.items():
        assert psnr(face, torch.from_numpy(expected[name[0].upper()].copy())) > 30


def test_only_a_sphere_has_a_panorama(save):
    with pytest.raises(ValueError, match="field is not a sphere.*Escher Field Render"):
        save("EscherSavePanorama", field=run("EscherTilingField", image=PHOTO, geometry=run("EscherTiling")))


def played(path):
    """The frames, and each one's milliseconds."""
    with Image.open(path) as loop:
        assert loop.info["loop"] == 0  # for ever
        frames = [(pixels(frame.convert("RGB")), frame.info["duration"]) for frame in ImageSequence.Iterator(loop)]
    return torch.cat([frame for frame, _ in frames]), [delay for _, delay in frames]


@pytest.mark.parametrize("format", ["gif", "webp"])
def test_a_loop_closes_and_keeps_its_pictures(save, format, figure):
    video = zoom(seconds=2)
    (path,) = save("EscherSaveLoop", video=video, format=format)
    (frames, _), given = played(path), video.get_components().images
    steps = (frames - frames.roll(1, 0)).abs().mean((1, 2, 3))
    closing = steps[0] / steps[[-1, 1]].mean()
    figure(f"{psnr(frames, given):.1f} dB; from the last frame to the first is {closing:.3f} of the steps beside it")
    assert 0.9 < closing < 1.1
    assert psnr(frames, given) > 30
    if format == "webp":
        assert tags(path)["Make"] == f"workflow:{json.dumps(WORKFLOW)}"


@pytest.mark.parametrize(
    ("format", "fps", "count"),
    [("gif", 30, 45), ("gif", 24, 36), ("gif", 60, 45), ("gif", 2, 3), ("webp", 60, 90), ("webp", 120, 90)],
)
def test_a_loop_lasts_as_long_as_its_video_at_any_rate(save, format, fps, count):
    frames, delays = played(*save("EscherSaveLoop", video=zoom(seconds=1.5, fps=fps), format=format, width=51))
    assert (frames.shape[:3], sum(delays)) == ((count, 33, 51), 1500)
    assert min(delays) > 10  # browsers stretch anything shorter to 100
    assert max(delays) - min(delays) <= 10


@pytest.mark.parametrize("format", ["gif", "webp"])
def test_a_loop_keeps_its_colours(save, format):
    red = torch.tensor([200, 40, 30]) / 255
    video = run("EscherZoomLoop", image=red.expand(1, 64, 64, 3), geometry=run("EscherConformal"), seconds=0.1)
    frames, _ = played(*save("EscherSaveLoop", video=video, format=format))
    assert (frames.mean((0, 1, 2)) - red).abs().max() < 2.5 / 255  # the wrong matrix is 14 off


def test_the_hosts_own_videos_are_saved_too(save):
    def video(images):
        return InputImpl.VideoFromComponents(Types.VideoComponents(images=images, frame_rate=Fraction(5)))

    images = torch.eye(3)[:, None, None].expand(3, 32, 48, 3)
    frames, delays = played(*save("EscherSaveLoop", video=video(images)))
    assert error(frames, images) < 0.02 and delays == [200] * 3
    with pytest.raises(ValueError, match="video has a single frame"):
        save("EscherSaveLoop", video=video(images[:1]))
