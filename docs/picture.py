"""Run the demo on a terminal, and draw its first command as demo.svg."""

import contextlib
import io
import os
import pty
import re
import subprocess
from pathlib import Path

from rich.console import CONSOLE_SVG_FORMAT, Console
from rich.text import Text

DOCS = Path(__file__).resolve().parent


def demo_output():
    ours, theirs = pty.openpty()
    environ = {**os.environ, "TERM": "xterm", "NO_COLOR": "", "PIP_PROGRESS_BAR": "off"}
    environ["PIP_CONSTRAINT"] = os.devnull
    demo = subprocess.Popen(
        DOCS.parent / "examples/demo/run", env=environ, stdout=theirs, stderr=theirs
    )
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):  # how Linux says that the other side has closed
        while chunk := os.read(ours, 65536):
            shown += chunk
    if demo.wait():
        raise SystemExit(shown.decode())
    return shown.decode().replace("\r", "")


def main():
    text = "$ " + demo_output().split("\n$ ")[1].rstrip()
    # The machine's own folders and index are no part of the picture.
    text = re.sub(r"/\S*/(?=env/|stand-in)", "", re.sub(r"\(\w+://[^)]*\)", "(...)", text))
    console = Console(record=True, width=124, file=io.StringIO())
    console.print(Text.from_ansi(re.sub(r"(?m)^\$ .*", "\033[1m\\g<0>\033[0m", text)))
    no_web_fonts = re.sub(r"\s*@font-face \{\{.*?\}\}", "", CONSOLE_SVG_FORMAT, flags=re.DOTALL)
    console.save_svg(DOCS / "demo.svg", title="", code_format=no_web_fonts, unique_id="t")


if __name__ == "__main__":
    main()
