"""Links to saved files, dates in their names, uploaded fields, and what a reload keeps."""

import re
import shutil
import time
import urllib.parse
import urllib.request

from comfy_server import node

from support.browsing import drag, eventually
from support.hosting import ROOT

SPHERE = ROOT / "tests/hyperbolic/fixtures/v1_sphere.escher"
LOADED = {"field": node("EscherLoadField", file="input/fields/v1_disc.escher")}


def linked_file(editor):
    """The file that the link in view names, once it is known to download."""
    link = editor.panel("a[download][href*='/view?']")
    path = editor.server.base / link.text_content()
    with urllib.request.urlopen(urllib.parse.urljoin(editor.server.url, link.get_attribute("href"))) as reply:
        assert reply.read() == path.read_bytes()
    return path


def test_a_link_survives_a_change_of_tab(editor):
    first = editor.open(LOADED | {"save": node("EscherSaveField", field=["field", 0], filename_prefix="<b>é & 1")})
    editor.look_at("save")
    editor.run()
    saved = linked_file(editor)
    editor.open(LOADED | {"save": node("EscherSaveField", field=["field", 0], filename_prefix="other")})
    editor.look_at("save")
    editor.run()
    assert linked_file(editor).name.startswith("other")
    editor.switch_to(first)
    assert linked_file(editor) == saved


def test_each_of_several_files_has_a_link_and_leaves_the_preview_its_room(editor):
    sphere = {"field": node("EscherLoadField", file="input/fields/v1_sphere.escher")}
    editor.open(sphere | {"save": node("EscherSavePanorama", field=["field", 0], format="cube faces", width=256)})
    editor.look_at("save")
    editor.on_node("save", "node.setSize([360, 600]); app.canvas.setDirty(true, true)")
    editor.run()
    panel = editor.panel("[data-escher-panel]")
    panel.locator("a").nth(5).wait_for(state="attached")
    assert len({editor.server.base / path for path in panel.locator("a").all_text_contents()}) == 6
    assert 12 < panel.bounding_box()["height"] < 60


def test_a_date_in_a_prefix_is_expanded(editor):
    prefix = f"%date:yyyy-MM-dd%/{editor.vue}_%export.title%"
    days = {time.strftime("%Y-%m-%d")}
    editor.open(
        LOADED | {"export": node("EscherExportViewer", field=["field", 0], title="sky", filename_prefix=prefix)}
    )
    editor.look_at("export")
    editor.run()
    saved = linked_file(editor)
    assert saved.parent.name in days | {time.strftime("%Y-%m-%d")} and saved.name.startswith(f"{editor.vue}_sky")
    assert editor.values("export")["filename_prefix"] == prefix


def test_a_reload_keeps_the_field_the_camera_the_picture_and_the_link(editor):
    nodes = {
        "paint": node("EmptyImage", width=64, height=64, color=0xFF),
        "gate": node("Gate", image=["paint", 0]),
        "tiling": node("EscherTiling", p=6, q=4),
        "field": node("EscherTilingField", image=["gate", 0], geometry=["tiling", 0]),
        "viewer": node("EscherFieldViewer", field=["field", 0], zoom=3),
        "save": node("EscherSaveField", field=["field", 0]),
    }
    editor.open(nodes)
    editor.run()
    editor.set("paint", color=0xFF00)
    editor.look_at("viewer")
    editor.view()
    drag(editor.page, editor.panel(".escher-viewer"), (0.5, 0.5), (0.6, 0.5), steps=1)
    editor.gate.touch()
    slow = editor.queue()
    editor.set("paint", color=0xFF01)  # as a seed changes once a run is queued
    editor.gate.unlink()
    editor.server.wait(slow)

    def green():
        assert editor.view()[..., 1].max() > 0.9

    eventually(editor.page, green)
    camera = editor.values("viewer")
    editor.reload()
    editor.look_at("viewer")
    green()
    assert editor.values("viewer") == camera and camera["camera_x"] < 0
    editor.look_at("save")
    assert linked_file(editor) == max((editor.server.base / "output/escher").glob("field_*"))
    editor.look_at("tiling")

    def picture():
        assert editor.panes()[0][0, 100, 144].tolist() == [0, 1, 0]

    eventually(editor.page, picture)


def chosen(editor):
    script = "app.graph.nodes.filter((node) => node.type === 'EscherLoadField').map((node) => node.widgets[0].value)"
    return editor.page.evaluate(script)


def has_chosen(editor, *files):
    def check():
        assert chosen(editor) == list(files)

    eventually(editor.page, check)


def test_a_field_is_uploaded_with_the_button(editor, tmp_path):
    file = shutil.copy(SPHERE, tmp_path / f"my 円 {editor.vue}.escher")
    editor.open(LOADED | {"viewer": node("EscherFieldViewer", field=["field", 0])})
    editor.look_at("field")
    with editor.page.expect_file_chooser() as chooser:
        editor.page.get_by_role("button", name="Upload a field").click()
    chooser.value.set_files(file)
    has_chosen(editor, f"input/{file.name}")
    assert editor.on_node("field", "return node.serialize().widgets_values") == [f"input/{file.name}"]
    editor.look_at("viewer")
    editor.run()
    assert editor.view().shape[2] == 2 * editor.view().shape[1]


def test_a_field_is_dropped_on_its_node_or_on_the_page(editor, tmp_path):
    one, other = (shutil.copy(SPHERE, tmp_path / f"{name}_{editor.vue}.escher") for name in ("one", "other"))
    editor.open(LOADED)
    editor.look_at("field")
    editor.drop(one, 480, 150)
    has_chosen(editor, f"input/{one.name}")
    editor.drop(other)
    has_chosen(editor, f"input/{one.name}", f"input/{other.name}")
    assert (editor.server.base / "input" / other.name).read_bytes() == SPHERE.read_bytes()


def test_a_field_over_the_upload_limit_is_refused_with_a_remedy(editor, tmp_path):
    with (file := tmp_path / f"large{editor.serial}.escher").open("wb") as large:
        large.truncate(101 * 2**20)
    editor.open(LOADED)
    editor.look_at("field")
    with editor.page.expect_file_chooser() as chooser:
        editor.page.get_by_role("button", name="Upload a field").click()
    chooser.value.set_files(file)
    message = editor.page.get_by_text(re.compile(f"{file.name} is 101 MB.* 100 MB.*input folder.*--max-upload-size"))
    message.last.locator("xpath=ancestor::*[.//button][1]//button").first.click()
    assert chosen(editor) == ["input/fields/v1_disc.escher"]
