"""An installed copy carries all that it needs: it runs a benchmark and the demo far from this checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from browsing import chromium, free_port, serving

ROOT = Path(__file__).parents[1]
PACKAGES = ["hw_course", "hw_asr", "hw_llm_decode", "hw_kernels", "scratch_reference"]

pytestmark = pytest.mark.slow


def run(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def pip(*arguments):
    run(sys.executable, "-m", "pip", *arguments, "--no-deps", "--quiet")


def wheel(folder):
    pip("wheel", ROOT, "--wheel-dir", folder)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """The last commit, without any uncommitted edits."""
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_runs_the_benchmark(source, tmp_path):
    site = tmp_path / "site"
    pip("install", source(tmp_path), "--target", site)
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}

    # The dependencies come from this environment, whose editable install must not stand in for the copy.
    for package in PACKAGES:
        origin = run(sys.executable, "-c", f"import {package}; print({package}.__file__)", **elsewhere)
        assert Path(origin.strip()).is_relative_to(site)

    output = run(site / "bin" / "hw", "bench", "asr", "--kernels", "torch", "--limit", "1", "--json", **elsewhere)
    report = json.loads(output)
    assert report.keys() >= {"schema", "machine", "rows"}
    (row,) = report["rows"]
    assert row["status"] == "PASS"
    assert 0 <= row["wer"] < 1


def test_a_wheel_serves_the_demo_to_this_machine_only(tmp_path):
    site, port = tmp_path / "site", free_port()
    pip("install", wheel(tmp_path), "--target", site)
    environment = os.environ | {"PYTHONPATH": str(site), "STREAMLIT_BROWSER_GATHER_USAGE_STATS": "true"}
    command = [site / "bin" / "hw", "demo", "--port", port]

    with chromium() as browser, serving(command, port, cwd=tmp_path, env=environment) as server:
        process = psutil.Process(server.pid)
        assert any(word.startswith(str(site)) for word in process.cmdline())
        assert {each.laddr.ip for each in process.net_connections()} <= {"127.0.0.1", "::1"}

        page = browser.new_page()
        page.set_default_timeout(120_000)
        page.goto(f"http://localhost:{port}")
        page.get_by_text("Upload", exact=True).click()
        assert "25MB" in page.get_by_test_id("stFileUploader").inner_text()
        page.get_by_role("link", name="Swap").click()
        page.get_by_role("tab", name="Recorded on an H100").click()
        assert "baseline" in page.locator(".ablation").inner_text()
