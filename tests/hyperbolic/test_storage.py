"""Field files."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from escher.hyperbolic import storage
from support.hosting import ROOT, node_class, run
from support.measures import both_stages
from support.pictures import painted_field, photo, psnr

FIXTURES = Path(__file__).parent / "fixtures"
STORED = ["v1_disc", "v1_sphere", "v1_tiling", "v2_endless", "v2_frieze", "v2_wallpaper", "v2_mixed"]


def saved(field, prefix="field"):
    return run("EscherSaveField", field=field, filename_prefix=prefix)["escher_saved"][0]


def picture(field):
    return run("EscherFieldRender", field=field, width=160, camera_x=0.3)[0]


def load(path):
    return storage.load_field(path, 2**34)


@pytest.fixture(scope="module")
def tiling():
    return run("EscherTilingField", image=photo(size=(64, 64)), geometry=run("EscherTiling"))


def test_saving_and_loading_changes_no_pixel(disc, tiling):
    layouts = (
        run(f"Escher{kind}Layout", window_size=64, **sides)[0]
        for kind, sides in (("Sphere", {}), ("Endless", {}), ("Flat", {"width": 96, "height": 80}))
    )
    for field in (disc[1], tiling, *map(painted_field, layouts)):
        listed = saved(field)
        assert listed in node_class("EscherLoadField").INPUT_TYPES()["required"]["file"][1]["options"]
        assert torch.equal(picture(run("EscherLoadField", file=listed)), picture(field))


def test_a_loaded_field_repairs_as_the_original_did(disc, toy):
    world = both_stages(toy, run("EscherEndlessLayout", window_size=64)[0], steps=2)
    assert torch.equal(
        picture(run("EscherFieldRepair", field=run("EscherLoadField", file=saved(world[0])), **toy, steps=2)),
        picture(world[1]),
    )
    repaired = run("EscherFieldRepair", field=run("EscherLoadField", file=saved(disc[0])), **toy)
    assert torch.equal(picture(repaired), picture(disc[1]))


@pytest.mark.parametrize("name", STORED)
def test_files_of_every_version_open_whole_and_survive_saving_again(name, tmp_path):
    from skimage.io import imread

    field = load(FIXTURES / f"{name}.escher")
    assert psnr(picture(field)[0], torch.from_numpy(imread(FIXTURES / f"{name}.png")) / 255) > 40
    storage.save_field(field, tmp_path / "again.escher")
    again = load(tmp_path / "again.escher")
    assert torch.equal(picture(again), picture(field))
    assert again.window_size == field.windows[0].size
    assert [(w.is_repair, w.is_kept) for w in again.windows] == [(w.is_repair, w.is_kept) for w in field.windows]
    assert field.windows[0].is_kept == (name in ("v1_tiling", "v2_wallpaper", "v2_mixed"))


@pytest.mark.parametrize(
    "listed",
    ["output/../secret.escher", "output/..\\secret.escher", "temp/x.escher", "/secret.escher", "output/missing.escher"],
)
def test_loading_is_confined_too(tiling, base, listed):
    (base / "secret.escher").write_bytes((base / saved(tiling)).read_bytes())
    assert repr(listed) in node_class("EscherLoadField").validate_inputs(listed)
    with pytest.raises(ValueError, match="does not exist"):
        run("EscherLoadField", file=listed)


def test_a_field_in_a_linked_folder_is_listed_and_opens(tiling, base, tmp_path):
    storage.save_field(tiling, tmp_path / "far.escher")
    (base / "input" / "drive").symlink_to(tmp_path)
    assert "input/drive/far.escher" in node_class("EscherLoadField").INPUT_TYPES()["required"]["file"][1]["options"]
    assert torch.equal(picture(run("EscherLoadField", file="input/drive/far.escher")), picture(tiling))
    (base / "input" / "drive").unlink()


def test_bad_files_name_themselves_and_the_cause(tiling, tmp_path):
    storage.save_field(tiling, good := tmp_path / "good.escher")
    (tmp_path / "cut.escher").write_bytes(good.read_bytes()[:-100])
    (tmp_path / "text.escher").write_text("a shopping list")
    (tmp_path / "empty.escher").touch()
    torch.save({}, tmp_path / "pickle.escher")
    save_file({"weight": torch.zeros(1)}, tmp_path / "lora.escher")
    save_file(load_file(good), tmp_path / "future.escher", {storage.KEY: '{"version": 3}'})
    causes = {
        "cut": "cut short",
        "text": "not a field",
        "empty": "cut short",
        "pickle": "not a field",
        "lora": "not a field",
        "future": "newer",
    }
    for name, cause in causes.items():
        with pytest.raises(ValueError, match=f"'{name}.escher'.*{cause}"):
            load(tmp_path / f"{name}.escher")
    with pytest.raises(ValueError, match="good.escher.*free memory"):
        storage.load_field(good, 1000)


@pytest.mark.parametrize("name", STORED)
def test_fuzzed_files_load_and_render_or_are_refused(name, tmp_path):
    source, dice, path = FIXTURES / f"{name}.escher", random.Random(0), tmp_path / "fuzzed.escher"
    content = source.read_bytes()
    with safe_open(source, "pt") as file:
        header = json.loads(file.metadata()[storage.KEY])
    odd = [None, True, -1, 0, 1, 1e-300, 1e308, 10**400, float("nan"), "1", "tile", [], {}, {"p": 4}]
    refused = 0
    for attempt in range(150):
        if attempt % 2:
            data = bytearray(content)
            for _ in range(dice.randint(1, 3)):
                # The header, and the frames and sizes right behind it.
                data[dice.randrange(int.from_bytes(content[:8], "little") + 600)] = dice.choice(b"0129-\x00\x7f\xff")
            path.write_bytes(data)
        else:
            changed, tensors = json.loads(json.dumps(header)), {key: v.clone() for key, v in load_file(source).items()}
            target = dice.choice([changed, changed.get("tiling") or changed, tensors])
            key = dice.choice(sorted(target))
            v = target[key]
            target[key] = dice.choice([v[:0], v[:1], v.float(), v * 0, v * 9, v.sum()] if target is tensors else odd)
            save_file(tensors, path, {storage.KEY: json.dumps(changed)})
        try:
            field = load(path)
        except ValueError as error:
            assert "fuzzed.escher" in str(error)
            refused += 1
        else:
            assert run("EscherFieldRender", field=field, width=32)[0].isfinite().all()
    assert refused > 75


SAVE_FOREVER = """
import sys, types, pathlib, torch
sys.modules["escher"] = types.ModuleType("escher")
sys.modules["escher"].__path__ = [sys.argv[1]]
from escher.hyperbolic import field, files, storage, tiling
large = field.tiling_field(torch.rand(3, 4096, 4096), tiling.Tiling(4, 5))
while True:
    files.publish(pathlib.Path(sys.argv[2]), "killed", 1, {".escher": lambda path: storage.save_field(large, path)})
"""


@pytest.mark.skipif(os.name == "nt", reason="needs SIGSTOP")
def test_killing_a_save_leaves_no_broken_file(tmp_path):
    with subprocess.Popen([sys.executable, "-c", SAVE_FOREVER, ROOT, tmp_path], cwd=tmp_path) as child:
        while child.poll() is None:
            if any(tmp_path.glob("*.escher")):
                child.send_signal(signal.SIGSTOP)
                os.waitpid(child.pid, os.WUNTRACED)
                child.send_signal(signal.SIGKILL if any(tmp_path.glob("*.partial")) else signal.SIGCONT)
            time.sleep(0.01)
    assert any(tmp_path.glob("*.partial"))
    assert {load(path).windows[0].size for path in tmp_path.glob("*.escher")} == {4096}
