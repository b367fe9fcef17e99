"""Real, tiny wheels, source projects and ELF libraries."""

import base64
import functools
import hashlib
import io
import subprocess
import tarfile
import tempfile
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

# An in-tree backend with no needs of its own. `{code}` runs first, and may set SEEN and MORE.
BACKEND = """\
import os, shutil, zipfile
SEEN, MORE = "", []
{code}

def get_requires_for_build_wheel(config_settings=None):
    return MORE

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    (name,) = os.listdir("prebuilt")
    path = shutil.copy(os.path.join("prebuilt", name), wheel_directory)
    seen = SEEN(config_settings) if callable(SEEN) else SEEN
    with zipfile.ZipFile(path, "a") as wheel:
        wheel.writestr("seen_by_build.py", "SEEN = %r" % (seen,))
    return name
"""


@dataclass
class Package:
    name: str
    version: str
    requires: list = field(default_factory=list)
    files: dict = field(default_factory=dict)
    headers: list = field(default_factory=list)
    module: str = ""
    tag: str = "py3-none-any"
    stated_version: str = ""

    @classmethod
    def parse(cls, text, **more):
        """Read "NAME VERSION: REQUIREMENT | REQUIREMENT"."""
        head, _, tail = text.partition(":")
        requires = [part.strip() for part in tail.split("|") if part.strip()]
        return cls(*head.split(), requires, **more)

    @property
    def stem(self):
        return f"{self.name.replace('-', '_')}-{self.version}"

    def metadata(self, standard="2.1"):
        lines = [f"Metadata-Version: {standard}", f"Name: {self.name}"]
        lines += [f"Version: {self.stated_version or self.version}", *self.headers]
        lines += [f"Requires-Dist: {requirement}" for requirement in self.requires]
        return "".join(f"{line}\n" for line in lines).encode()

    def members(self, source):
        """The module says which source it came from."""
        info = f"{self.stem}.dist-info"
        module = self.module or self.name.replace("-", "_")
        tags = f"Root-Is-Purelib: true\nTag: {self.tag}\n"
        members = {
            f"{module}/__init__.py": f"ORIGIN = '{self.name} {self.version} {source}'\n".encode(),
            **{k: v.encode() if isinstance(v, str) else v for k, v in self.files.items()},
            f"{info}/METADATA": self.metadata(),
            f"{info}/WHEEL": f"Wheel-Version: 1.0\n{tags}".encode(),
        }
        record = [f"{path},sha256={_digest(data)},{len(data)}\n" for path, data in members.items()]
        return {**members, f"{info}/RECORD": "".join([*record, f"{info}/RECORD,,\n"]).encode()}

    def wheel(self, source="local"):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for path, data in self.members(source).items():
                archive.writestr(zipfile.ZipInfo(path), data)
        return f"{self.stem}-{self.tag}.whl", buffer.getvalue()

    def project(self, build_requires=(), code="", backend="backend", static=False):
        filename, wheel = self.wheel("built")
        system = f"requires = {list(build_requires)!r}\nbuild-backend = {backend!r}\n"
        return {
            "pyproject.toml": f"[build-system]\n{system}backend-path = ['.']\n".encode(),
            "backend.py": BACKEND.format(code=code).encode(),
            "PKG-INFO": self.metadata("2.2" if static else "2.1"),
            f"prebuilt/{filename}": wheel,
        }

    def sdist(self, **options):
        members = {f"{self.stem}/{path}": data for path, data in self.project(**options).items()}
        return f"{self.stem}.tar.gz", tar(members)


def _digest(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


def tar(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, data in members.items():
            member = tarfile.TarInfo(path)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def write_tree(folder, members):
    for path, data in members.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder


@functools.cache
def library(soname, *needed, kernels=False):
    """Compile a shared library that links to the given ones."""
    source = "int marker;"
    if kernels:
        source += '__attribute__((used, section(".nv_fatbin"))) static const int k[2] = {1};'
    with tempfile.TemporaryDirectory() as folder:
        write_tree(Path(folder), {name: library(name) for name in needed})
        command = ["gcc", "-shared", "-fPIC", "-nostdlib", f"-Wl,-soname,{soname}", "-o", "out"]
        command += ["-xc", "-", "-xnone", "-Wl,--no-as-needed", *(f"./{name}" for name in needed)]
        subprocess.run(command, input=source.encode(), cwd=folder, check=True)
        return Path(folder, "out").read_bytes()
