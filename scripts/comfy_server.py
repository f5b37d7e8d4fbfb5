"""A real ComfyUI on loopback, with all its folders in a place of our choosing."""

import json
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PACK = "ComfyUI-Escher"
START_SECONDS = 180

Prompt = dict[str, dict[str, Any]]


def node(class_type: str, **inputs: Any) -> dict[str, Any]:
    return {"class_type": class_type, "inputs": inputs}


def install(base: Path) -> None:
    """Copy the pack, and the toy model's pack, into base/custom_nodes."""
    skipped = shutil.ignore_patterns(".*", "__pycache__", "tests", "scripts", "demo-output")
    shutil.copytree(ROOT, base / "custom_nodes" / PACK, ignore=skipped)
    shutil.copytree(ROOT / "tests" / "toy", base / "custom_nodes" / "escher_toy", ignore=skipped)


@dataclass
class Server:
    url: str
    base: Path
    process: subprocess.Popen[bytes]

    def request(self, path: str, body: Any = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(
                urllib.request.Request(self.url + path, data, {"Content-Type": "application/json"})
            ) as reply:
                return json.loads(reply.read() or "null")
        except urllib.error.HTTPError as error:
            raise RuntimeError(f"{path}: {error.read().decode()}") from error

    def queue(self, prompt: Prompt) -> str:
        """Queue a prompt, with each node's defaults for the widgets that it leaves out."""
        filled = {}
        for name, entry in prompt.items():
            required = self.request(f"/object_info/{entry['class_type']}")[entry["class_type"]]["input"]["required"]
            options = {key: spec[1] for key, spec in required.items() if len(spec) > 1}
            defaults = {
                key: o["default"] if "default" in o else o["options"][0]
                for key, o in options.items()
                if "default" in o or o.get("options")
            }
            filled[name] = entry | {"inputs": defaults | entry["inputs"]}
        reply = self.request("/prompt", {"prompt": filled})
        if reply["node_errors"]:
            raise RuntimeError(json.dumps(reply["node_errors"]))
        return reply["prompt_id"]

    def wait(self, prompt_id: str) -> dict[str, Any]:
        """The UI outputs of a finished prompt, by node."""
        while not (history := self.request(f"/history/{prompt_id}")):
            time.sleep(0.05)
        status = history[prompt_id]["status"]
        if status["status_str"] != "success":
            kind, details = status["messages"][-1]
            raise RuntimeError(f"{kind} in {details.get('node_type')}: {details.get('exception_message', '')}")
        return history[prompt_id]["outputs"]

    def run(self, prompt: Prompt) -> dict[str, Any]:
        return self.wait(self.queue(prompt))


@contextmanager
def serve(host: Path, base: Path, *flags: str) -> Iterator[Server]:
    """Run the ComfyUI in `host`, on the GPU if there is one, with the packs in base/custom_nodes."""
    import torch

    if not (torch.cuda.is_available() or torch.backends.mps.is_available()):
        flags += ("--cpu",)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    (base / "input").mkdir(exist_ok=True)
    command = [sys.executable, "-B", str(host / "main.py"), "--listen", "127.0.0.1", "--port", str(port)]
    command += ["--disable-api-nodes", "--base-directory", str(base), "--database-url", "sqlite:///:memory:", *flags]
    log = base / "server.log"
    with log.open("wb") as output, subprocess.Popen(command, cwd=base, stdout=output, stderr=output) as process:
        try:
            server = Server(f"http://127.0.0.1:{port}", base, process)
            deadline = time.monotonic() + START_SECONDS
            while True:
                try:
                    server.request("/queue")
                    break
                except OSError:
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(
                            f"ComfyUI did not start:\n{log.read_text(errors='replace')[-3000:]}"
                        ) from None
                    time.sleep(0.2)
            yield server
        finally:
            process.terminate()
