"""What ships, and that it works where artists install it."""

import json
import posixpath
import re
import shutil
import subprocess
import sys
import urllib.parse
import urllib.request
import zipfile
from pathlib import Path

import pytest
from comfy_server import serve
from demo import jobs

from escher.nodes import NODES
from support.hosting import HOST, ROOT, node_class

TEMPLATES = sorted((ROOT / "workflows").glob("*.json"))
# As the first release described its nodes, less the choices that are the host's: samplers, schedulers and files.
RELEASED = json.loads((Path(__file__).parent / "released_nodes.json").read_text())
IDS = [node.__name__ for node in NODES]


def git(*arguments):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return subprocess.run(["git", *arguments], cwd=ROOT, check=True, capture_output=True, text=True).stdout.splitlines()


def archived():
    """What the registry packs: the tracked files, less .comfyignore."""
    return set(git("ls-files")) - set(git("ls-files", "-ci", "--exclude-from=.comfyignore"))


def from_archive(folder):
    """The folder's name is as awkward as a ZIP's."""
    files = archived()
    assert not [name for name in files if name.startswith(("tests/", "scripts/")) or name.endswith(".safetensors")]
    with zipfile.ZipFile(folder.parent / "node.zip", "w") as archive:
        for name in files:
            archive.write(ROOT / name, name)
    shutil.unpack_archive(folder.parent / "node.zip", folder / "Escher 円 v0.1 (1)")


def from_clone(folder):
    git("clone", "--quiet", ROOT.as_uri(), str(folder / "comfyui-escher"))


@pytest.mark.parametrize("installer", [from_archive, from_clone])
def test_an_installed_copy_makes_a_print_gallery(installer, tmp_path):
    packs = tmp_path / "custom_nodes"
    installer(packs)
    (pack,) = packs.iterdir()
    pip = [sys.executable, "-m", "pip"]
    before = subprocess.check_output([*pip, "freeze"])
    for line in (pack / "requirements.txt").read_text().splitlines():
        subprocess.run([*pip, "install", "--quiet", "--no-index", line], check=True)
    assert subprocess.check_output([*pip, "freeze"]) == before
    shutil.copytree(ROOT / "tests" / "toy", packs / "toy")
    with serve(HOST, tmp_path) as server:
        known = server.request("/object_info")
        assert {name for name, info in known.items() if pack.name in info["python_module"]} == set(IDS)
        assert sorted(server.request("/workflow_templates")[pack.name]) == [path.stem for path in TEMPLATES]
        assert known["EscherLoadField"]["input"]["required"]["file"][1]["options"] == ["example/world.escher"]
        made = jobs("")
        viewer = {"class_type": "EscherFieldViewer", "inputs": {"field": ["field", 0]}}
        saved = server.run(
            made["print_gallery"] | {"save": {"class_type": "SaveImage", "inputs": {"images": ["picture", 0]}}}
        )
        assert (tmp_path / "output" / saved["save"]["images"][0]["filename"]).stat().st_size > 50_000
        messages = server.run(made["circle_limit"] | {"viewer": viewer})
        assert "viewer" in messages and all(len(json.dumps(message)) < 200 for message in messages.values())
        (script,) = (url for url in server.request("/extensions") if "scher" in url)
        with urllib.request.urlopen(server.url + script.replace("escher.js", "viewer/viewer.mjs")) as reply:
            assert "javascript" in reply.headers["Content-Type"]
        templates = f"/api/workflow_templates/{urllib.parse.quote(pack.name)}"
        assert server.request(f"{templates}/{TEMPLATES[0].name}")["nodes"]
        with pytest.raises(RuntimeError):
            server.request(f"{templates}/..%2Fpyproject.toml")


def test_requirements_pin_nothing_and_are_the_hosts_own():
    ours = (ROOT / "requirements.txt").read_text().split()
    assert set(ours) <= set(re.findall(r"^[\w-]+", (HOST / "requirements.txt").read_text(), re.MULTILINE))
    assert not [line for line in ours if "torch" in line]
    assert f"dependencies = {json.dumps(ours)}" in (ROOT / "pyproject.toml").read_text(encoding="utf-8")


@pytest.mark.parametrize("node", NODES, ids=IDS)
def test_every_node_has_tooltips_a_help_page_and_a_template(node):
    inputs = {
        name: spec[1] for group in ("required", "optional") for name, spec in node.INPUT_TYPES().get(group, {}).items()
    }
    assert all(options.get("tooltip") for options in inputs.values())
    assert (
        (ROOT / "js" / "docs" / f"{node.__name__}.md")
        .read_text(encoding="utf-8")
        .startswith(f"# {node.define_schema().display_name}\n")
    )
    assert any(f'"type": "{node.__name__}"' in path.read_text(encoding="utf-8") for path in TEMPLATES)


@pytest.mark.parametrize("node_id", RELEASED)
def test_a_released_node_accepts_all_that_it_did(node_id):
    """Workflows store values and links by position, and API prompts know nothing of later inputs."""
    before, node = RELEASED[node_id], node_class(node_id)
    now = {"optional": {}} | node.INPUT_TYPES()
    assert list(now["required"]) == list(before["required"])
    assert list(now["optional"])[: len(before["optional"])] == list(before["optional"])
    assert list(node.RETURN_TYPES)[: len(before["outputs"])] == before["outputs"]
    for name, old in (before["required"] | before["optional"]).items():
        kind, new = (now["required"] | now["optional"])[name]
        assert (kind, new.get("control_after_generate")) == (old["type"], old.get("control_after_generate")), name
        assert set(old.get("options", ())) <= set(new.get("options", ())), name
        assert "min" not in old or new["min"] <= old["min"] <= old["max"] <= new["max"], name


def test_the_archives_pages_link_only_to_what_it_holds():
    files = archived()
    for page in (name for name in files if name.endswith(".md")):
        for link in re.findall(r'(?:\]\(|src=")(?!http)([^)"#]+)', (ROOT / page).read_text(encoding="utf-8")):
            assert posixpath.normpath(posixpath.join(posixpath.dirname(page), link)) in files, (page, link)


def test_the_mathematics_never_imports_the_host():
    for path in (path for folder in ("ops", "hyperbolic") for path in (ROOT / folder).rglob("*.py")):
        assert not re.search(
            r"^\s*(from|import) \.*(comfy|nodes|folder_paths)", path.read_text(encoding="utf-8"), re.MULTILINE
        ), path
