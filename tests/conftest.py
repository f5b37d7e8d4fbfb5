import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support import hosting

BASE = tempfile.TemporaryDirectory()
hosting.start(BASE.name)
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def figure(request, record_property):
    """Lists a measured figure at the end of the run."""
    return lambda text: record_property("figure", f"{request.node.name}: {text}")


def pytest_terminal_summary(terminalreporter):
    reports = [report for outcome in ("passed", "failed", "xfailed") for report in terminalreporter.getreports(outcome)]
    reports.sort(key=lambda report: report.location[:2])
    if figures := [text for report in reports for _, text in report.user_properties]:
        terminalreporter.section("measured figures")
        terminalreporter.line("\n".join(figures))


@pytest.fixture
def base():
    """The in-process host's base folder."""
    return Path(BASE.name)


@pytest.fixture(scope="session")
def toy():
    """The toy model's inputs to a sampling node."""
    from support.models import toy_inputs

    return toy_inputs()


@pytest.fixture(scope="session")
def weights():
    if not os.environ.get("ESCHER_TEST_MODELS"):
        pytest.skip("ESCHER_TEST_MODELS does not name a folder of real weights")
    return Path(os.environ["ESCHER_TEST_MODELS"])


@pytest.fixture(scope="session")
def disc(toy):
    """The default disc, before and after repair."""
    field = hosting.run("EscherFieldSampler", layout=hosting.run("EscherDiscLayout", window_size=256)[0], **toy)
    return field, hosting.run("EscherFieldRepair", field=field, **toy)


@pytest.fixture
def progress(monkeypatch):
    """Every (value, total, preview) that a progress bar reports."""
    import comfy.utils

    reports = []
    monkeypatch.setattr(comfy.utils, "PROGRESS_BAR_HOOK", lambda *report, **_: reports.append(report))
    return reports
