"""What all the nodes that save have in common: their names, and when they write."""

import time

import nodes
import pytest
import torch
from comfy_server import install, node, serve

from escher.hyperbolic.files import publish
from support.hosting import HOST, node_class, run
from support.pictures import photo

IMAGE = photo(size=(32, 48))
BALL = run("EscherTilingField", image=IMAGE, geometry=run("EscherTiling", p=5, q=3))
SAVERS = {
    "EscherSavePrint": {"images": IMAGE},
    "EscherSavePanorama": {"field": BALL, "width": 32},
    "EscherSaveLoop": {"video": run("EscherFieldFlight", field=BALL, seconds=0.1, width=32)},
    "EscherSaveField": {"field": BALL},
    "EscherExportViewer": {"field": BALL},
}
each_saver = pytest.mark.parametrize("saver", SAVERS)


def write(saver, prefix):
    return run(saver, **SAVERS[saver], filename_prefix=prefix)["escher_saved"][0]


@each_saver
def test_names_stay_inside_the_output_folder_and_stay_text(saver, base, tmp_path):
    (base / "output" / "a file").touch()
    for prefix in ("../up", "a/../../up", "..\\up", "%year%/../../up", f"{tmp_path}/absolute", "x" * 300, "a file/x"):
        assert "filename_prefix" in node_class(saver).validate_inputs(prefix)
        with pytest.raises(ValueError, match="filename_prefix"):
            write(saver, prefix)
    assert not [*tmp_path.iterdir(), *base.glob("up*")]
    for prefix, kept in [
        ("円の極限/é 'it' v1.2", "円の極限/é 'it' v1.2_"),
        ('"</script>', "__/script__"),
        ("", "escher_"),
        (" folder\\ ", "folder/escher_"),
        ("a..b\0", "a..b__"),
    ]:
        assert node_class(saver).validate_inputs(prefix) is True
        listed = write(saver, prefix)
        assert listed.startswith(f"output/{kept}")
        assert (base / listed).is_file()


@each_saver
def test_variables_and_linked_folders_work_as_in_save_image(saver, base, tmp_path):
    assert write(saver, "%year%/x").startswith(f"output/{time.localtime().tm_year}/x_")
    (base / "output" / saver).symlink_to(tmp_path)
    try:
        nodes.SaveImage().save_images(IMAGE, f"{saver}/stock")
    except Exception:  # newer hosts refuse a link
        assert "filename_prefix" in node_class(saver).validate_inputs(f"{saver}/ours")
    else:
        assert (tmp_path / write(saver, f"{saver}/ours").removeprefix(f"output/{saver}/")).is_file()
    (base / "output" / saver).unlink()


def test_checking_a_name_leaves_no_stray_folder(base):
    assert node_class("EscherSavePrint").validate_inputs("sizes/%width%x%height%/a") is True
    assert write("EscherSavePrint", "sizes/%width%x%height%/a") == "output/sizes/48x32/a_00001_.png"
    assert [path.name for path in (base / "output" / "sizes").iterdir()] == ["48x32"]


def test_prints_are_numbered_on_from_save_images():
    nodes.SaveImage().save_images(torch.cat([IMAGE, IMAGE]), "shared")
    assert run("EscherSavePrint", images=IMAGE, format="jpeg", filename_prefix="shared")["images"] == [
        {"filename": "shared_00003_.jpg", "subfolder": "", "type": "output"}
    ]


def test_a_set_of_files_appears_whole_or_not_at_all_and_replaces_nothing(tmp_path):
    def ours(path):
        path.write_text("ours")

    def fail(path):
        raise OSError("the disk is full")

    theirs = {"x_00001.b": "someone's", "x_00002.a.partial": "being written"}
    for name, text in theirs.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(OSError, match="full"):
        publish(tmp_path, "x", 1, {".a": ours, ".b": fail})
    publish(tmp_path, "x", 1, {".a": ours, ".b": ours})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == theirs | {
        "x_00003.a": "ours",
        "x_00003.b": "ours",
    }


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    install(base := tmp_path_factory.mktemp("saving"))
    with serve(HOST, base) as running:
        yield running


def saving(saver, prefix):
    sources = {
        "images": node("EmptyImage", width=32, height=32),
        "tiling": node("EscherTiling", p=5, q=3),
        "field": node("EscherTilingField", image=["images", 0], geometry=["tiling", 0]),
        "video": node("EscherFieldFlight", field=["field", 0], seconds=0.1, width=32),
    }
    inputs = {name: [name, 0] if name in sources else value for name, value in SAVERS[saver].items()}
    return sources | {"save": node(saver, **inputs, filename_prefix=prefix)}


@each_saver
def test_a_bad_prefix_stops_the_run_before_it_starts(server, saver):
    with pytest.raises(RuntimeError, match="filename_prefix '../up' cannot be used"):
        server.queue(saving(saver, "../up"))


@each_saver
def test_a_deleted_file_is_written_again_and_a_kept_one_is_not(server, saver):
    prompt = saving(saver, ["name", 0]) | {"name": node("PrimitiveString", value=f"{saver}/again")}

    def files_after_a_run():
        server.run(prompt)
        return list((server.base / "output" / saver).iterdir())

    for _ in range(3):
        (path,) = files_after_a_run()
        assert files_after_a_run() == [path]
        path.unlink()
