"""What the release was given when it made the fixtures. The tests give the same again."""

import dataclasses
import json
import os
import subprocess
import zipfile
from pathlib import Path

from werkzeug import Response

import accelpin
from tests.support.archives import Package, library, write_tree

MUSA = "--accel musa --sdk 5.2.0"
INDEXES = Path(__file__).parent / "fixtures" / "indexes"
REQUEST = "--allow nvidia-allowed --override app:-nvidia-cublas -r requirements.in"
OTHER_MACHINE = "--platform manylinux_2_28_ppc64le --python-version 3.8"


def serve(world):
    """List the stored files on the world's indexes, and write the requirements."""
    for index in (world.public, world.vendor):
        for path in sorted((INDEXES / index.name).iterdir()):
            project = path.name.partition("-")[0]
            index.put(project, path.name, path.read_bytes(), _metadata(path))
    world.write("requirements.in", "app\ntorch\ntriton\nnvidia-allowed\n")


def _metadata(path):
    if path.suffix != ".whl":
        return None
    with zipfile.ZipFile(path) as wheel:
        (name,) = (name for name in wheel.namelist() if name.endswith("/METADATA"))
        return wheel.read(name)


def sign_links(world, token):
    """Let the public index give the package `signed` only to a link with this query."""
    filename = "signed-1-py3-none-any.whl"
    link = f"{world.public.root}/files/{filename}?token={token}"
    page = f'<a href="{link}#sha256={world.public.files[filename].sha256}">{filename}</a>'

    def answer(request):
        if request.path.rstrip("/").endswith("/simple/signed"):
            return Response(page, content_type="text/html")
        if request.path.endswith(filename) and request.args.get("token") != token:
            return Response("", 403)
        return None

    world.public.intercept = answer


def _project(text):
    """Each test backend writes seen_by_build.py. Here only the stored sdist may."""
    files = Package.parse(text).project(static=True)
    module = f"seen_by_{text.split()[0]}".encode()
    return {**files, "backend.py": files["backend.py"].replace(b"seen_by_build", module)}


def write_projects(world):
    """Write requirements that are not wheels of an index. Return the repository's commit."""
    local = "local-1-py3-none-any.whl"
    world.write(f"wheels/{local}", (INDEXES / "public" / local).read_bytes())
    write_tree(world.folder / "directory", _project("directory 1"))
    repository = world.folder / "repository"
    write_tree(repository, _project("repository 1"))
    files = (
        "built --config-settings=mode=fast\n"
        f"direct @ {world.public.root}/files/direct-1-py3-none-any.whl\n"
        f"./wheels/{local}\n"
        "signed\n"
    )
    world.write("files.in", files)
    world.write("projects.in", f"{files}./directory\nrepository @ git+{repository.as_uri()}@main\n")
    git = ["git", "-C", str(repository), "-c", "user.name=test", "-c", "user.email=test@localhost"]
    environ = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    for words in ("init -q -b main", "add .", "commit -q -m first", "rev-parse HEAD"):
        output = subprocess.check_output([*git, *words.split()], env=environ, text=True)
    return output.strip()


def _write_problems(world):
    lines = (
        "--extra-index-url https://download.pytorch.org/whl/cu121",
        "torch==2.9.1+cu121",
        "nvidia-cublas-cu12",
        "lib",
        "not a requirement",
    )
    world.write("problems.txt", "\n".join(lines))


def _check(world, output_format):
    _write_problems(world)
    command = f"check {MUSA} --offline --format {output_format} problems.txt"
    return _document(world, command)


def _report(world):
    world.have("lib 1", "side 1")
    world.write("more.in", f"lib==2\nside\ndirect[fast] @ {_url(world, 'direct-1')}\n")
    return _document(world, f"install {MUSA} {REQUEST} -r more.in --dry-run --report -")


def _url(world, stem):
    return f"{world.public.root}/files/{stem}-py3-none-any.whl"


def _inspect(world):
    kernels = library("kernels.so", "libcudart.so.12")
    world.wheel("needs-gpu 1", files={"needs_gpu/kernels.so": kernels})
    plain = library("plain.so", "libopenblas.so.0")
    world.wheel("either 1", files={"either/kernels.so": kernels, "either/plain.so": plain})
    world.wheel("elsewhere 1+cu121", tag="cp27-cp27m-win32")
    world.have("torch 2.9.1+musa5.2.0")
    wheels = " ".join(sorted(f"wheels/{name}" for name in os.listdir(world.folder / "wheels")))
    return _document(world, f"inspect {MUSA} --format json {wheels} torch")


def _doctor(world):
    world.have("torch 2.9.1+musa5.2.0", "torch-musa 2.9.1+musa5.2.0", "triton 3.2.0")
    world.have("app 1: absent", "nvidia-cublas 1", "mkl 2024.0.0")
    return _document(world, f"doctor {MUSA} --format json")


def _document(world, command):
    """Return the exit status and the JSON output, with the real paths and addresses."""
    process = world.spawn(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    output = process.communicate()[0]
    return {"status": process.returncode, "document": json.loads(output)}


def _python_interface(world):
    _write_problems(world)
    world.have("lib 1", "side 1")
    common = {"accel": "musa", "sdk": "5.2.0", "environ": world.environ}
    request = {
        "files": "requirements.in",
        "sources": {"musa": world.vendor.url},
        "python": world.python,
        "options": ["--allow", "nvidia-allowed", "--override", "app:-nvidia-cublas"],
    }
    plan = accelpin.plan("lib==2", "side", **request, **common)
    results = {
        "check": accelpin.check("problems.txt", options=["--offline"], **common),
        "plan": plan,
        "changes": [package.name for package in plan.changes],
        "resolve": accelpin.resolve("side", **common).packages,
    }
    try:
        accelpin.resolve("nvidia-cublas", **common)
    except accelpin.Error as error:
        results["error"] = {"status": error.status, "findings": error.findings}
    return json.loads(json.dumps(results, default=dataclasses.asdict))


OUTPUTS = {
    "check": lambda world: _check(world, "json"),
    "sarif": lambda world: _check(world, "sarif"),
    "report": _report,
    "inspect": _inspect,
    "doctor": _doctor,
    "python": _python_interface,
}
