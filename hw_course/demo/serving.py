"""Whoever can reach the page can run kernels on this machine. So it is served to this machine only."""

import socket
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hw_kernels.errors import UsageError

LAUNCHER = Path(__file__).with_name("launcher") / "demo.py"
LOOPBACK = ("localhost", "127.0.0.1", "::1")
# The same as `python -m streamlit`, except that Ctrl-C prints no traceback while Streamlit is starting.
STREAMLIT = """
import signal
signal.signal(signal.SIGINT, signal.SIG_DFL)
from streamlit.web.cli import main
main(prog_name="streamlit")
"""


def streamlit_command(arguments: Sequence[str], port: int | None = None) -> list[str]:
    """Flags outrank the environment, in which a cluster may have set another address."""
    flags = ["--server.address=localhost", "--browser.gatherUsageStats=false"]
    if port is not None:
        require_free(port)
        flags.append(f"--server.port={port}")
    return [sys.executable, "-P", "-c", STREAMLIT, "run", str(LAUNCHER), *flags, "--", *arguments]


def require_free(port: int) -> None:
    try:
        socket.create_server(("localhost", port)).close()
    except OSError as error:
        raise UsageError(f"port {port} is taken, or not allowed; choose another with --port") from error


def require_private(setting: Callable[[str], Any]) -> None:
    """`setting` looks up one of Streamlit's settings by name."""
    if setting("server.address") not in LOOPBACK:
        raise UsageError("the demo runs only with server.address = localhost; from afar, use an SSH tunnel")
    if setting("browser.gatherUsageStats"):
        raise UsageError("the demo runs only with browser.gatherUsageStats = false")
    if not (setting("server.enableCORS") and setting("server.enableXsrfProtection")):
        raise UsageError("the demo runs only with server.enableCORS and server.enableXsrfProtection left on")
