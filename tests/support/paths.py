"""Where the checkout, the optional public data and the downloaded servers are."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
DEFAULT_BINARY = ROOT / "build" / "tailrace"


def fetched_server(*name: str) -> Path:
    """The path of a server that Debian does not package, downloaded on first use."""
    command = [str(ROOT / "tools" / "fetch-server.sh"), *name]
    return Path(subprocess.check_output(command, text=True).strip())
