"""Like many such projects, it imports the stack without declaring it."""

from pathlib import Path

import torch
import torch_npu
from setuptools import setup

seen = f"built for {torch.__version__} with {torch_npu.__version__}"
Path("distributed_ops.py").write_text(f"__version__ = {seen!r}\n")
setup(name="distributed-ops", version="1.0", py_modules=["distributed_ops"])
