"""A demo on a port of its own, and Chromium to look at it."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest

QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


def free_port():
    with socket.create_server(("localhost", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(command, port, **options):
    """Runs the command until the block ends -> its process."""
    environment = options.pop("env", os.environ) | {"STREAMLIT_SERVER_HEADLESS": "true"}
    with subprocess.Popen([str(word) for word in command], env=environment, **options) as server:
        try:
            deadline = time.monotonic() + 90
            while not is_listening(port):
                assert server.poll() is None and time.monotonic() < deadline, "the demo did not start"
                time.sleep(0.1)
            yield server
        finally:
            server.kill()


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def chromium(*flags):
    """.ci/run sets HW_NEEDS_BROWSER, so that there a missing browser is a failure and not a skip."""
    from playwright.sync_api import sync_playwright

    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("HW_NEEDS_BROWSER") else pytest.skip)("there is no chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=[*QUIET, *flags])
        yield browser
        browser.close()
