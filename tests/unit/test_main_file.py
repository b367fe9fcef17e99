"""The guard runs accelpin/__main__.py by its path."""

import os
import shutil
import subprocess
import sys

from accelpin import __version__
from tests.support.world import ROOT


def test_a_module_beside_the_file_hides_no_top_level_module(tmp_path):
    main = shutil.copy(ROOT / "accelpin" / "__main__.py", tmp_path)
    for name in ("signal", "argparse", "packaging"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported the wrong module')")
    environ = {**os.environ, "PYTHONPATH": str(ROOT)}

    output = subprocess.check_output([sys.executable, main, "--version"], env=environ, text=True)

    assert __version__ in output
