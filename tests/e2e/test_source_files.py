"""A source's files are what its pages link to, and an error names those that were skipped."""

from urllib.parse import quote

import pytest
import tomli_w
from pytest_httpserver import HTTPServer
from werkzeug import Response

from tests.support.archives import Package
from tests.support.index import Index
from tests.support.world import MUSA, PLUGIN, TORCH

XPU = "--accel xpu"
XPU_TORCH = "torch 2.9.1+xpu: pytorch-triton-xpu==3.5.0"
XPU_TRITON = "pytorch-triton-xpu 3.5.0"
FROM_VENDOR = [f"{XPU_TRITON} vendor", "torch 2.9.1+xpu vendor"]
R2 = "https://download-r2.pytorch.org/whl"
MAIN = "https://download.pytorch.org/whl"


def write_lock(world, *wheels):
    """Write a lock as another tool would, from pairs of a URL and a sha256."""
    packages = []
    for url, sha256 in wheels:
        name, version = url.rpartition("/")[2].replace("%2B", "+").split("-")[:2]
        files = [{"url": url, "hashes": {"sha256": sha256}}]
        packages.append({"name": name.replace("_", "-"), "version": version, "wheels": files})
    document = {"lock-version": "1.0", "created-by": "other", "packages": packages}
    world.write("pylock.toml", tomli_w.dumps(document))


class PyTorchLayout:
    """Pages under /whl/xpu. The files are on a second host, and triton's are in /whl itself."""

    def __init__(self, world, pages, files):
        self.url = pages.url_for("/whl/xpu")
        self.files_url = files.url_for("/whl")
        for text, directory in ((XPU_TORCH, "/whl/xpu"), (XPU_TRITON, "/whl")):
            package = Package.parse(text)
            filename, data = package.wheel("vendor")
            world.vendor.put(package.name, filename, data)
            files.expect_request(f"{directory}/{filename}").respond_with_data(data)
            href = files.url_for(f"{directory}/{quote(filename)}")
            link = f'<a href="{href}#sha256={world.vendor.files[filename].sha256}">{filename}</a>'
            page = pages.expect_request(f"/whl/xpu/{package.name}/")
            page.respond_with_data(link, content_type="text/html")
        world.environ["ACCELPIN_SOURCE"] = f"xpu={self.url}"


@pytest.fixture
def layout(world, server):
    with HTTPServer("127.0.0.1", threaded=True) as files:
        yield PyTorchLayout(world, server, files)


class TestFilesOnAnotherHost:
    @pytest.mark.parametrize("lock", ["pylock.toml", "lock.txt"])
    def test_our_lock_passes_the_strict_check_and_installs(self, world, layout, lock):
        world.run(f"lock {XPU} torch -o {lock}")

        world.run(f"check --strict {lock}")
        world.run(f"sync {lock}")

        assert world.origins() == FROM_VENDOR

    def test_trusted_rules_must_say_where_the_files_are(self, world, layout):
        world.run(f"lock {XPU} torch")
        del world.environ["ACCELPIN_SOURCE"]
        rule = f'[platforms.xpu.sources.xpu]\nurl = "{layout.url}"\n'
        world.write("trusted.toml", rule)
        command = "check --strict --rules trusted.toml pylock.toml"

        assert "add the URL to `files` in [sources.xpu]" in world.run(command, status=1).out
        world.write("trusted.toml", f'{rule}files = ["{layout.files_url}/*"]')
        world.run(command)

    def test_a_lock_cannot_add_to_a_source_that_the_host_has_locked(self, world, layout):
        world.run(f"lock {XPU} torch")
        del world.environ["ACCELPIN_SOURCE"]
        rule = f'[platforms.xpu.sources.xpu]\nurl = "{layout.url}"\nlocked = true\n'
        world.host_rules.write_text(rule)

        assert "is outside its source" in world.run("check --strict pylock.toml", status=1).out

    def test_pips_lock_installs(self, world, layout):
        assert world.pip("lock", "-i", layout.url, "torch").returncode == 0

        world.install("-r pylock.toml", on=XPU)

        assert world.origins() == FROM_VENDOR

    def test_an_edited_lock_does_not_move_a_package(self, world, layout):
        """The editor changes every mention of the host, so `check` cannot see it."""
        world.run(f"lock {XPU} torch")
        lock = world.folder / "pylock.toml"
        lock.write_text(lock.read_text().replace(layout.files_url, f"{world.public.root}/files"))

        world.run("sync")

        assert world.origins() == FROM_VENDOR
        assert world.public.log == []

    @pytest.mark.parametrize(
        ("version", "code"), [("3.5.0", "wrong-source"), ("3.5.1", "not-at-source")]
    )
    def test_another_tools_lock_of_the_public_file_is_refused(self, world, layout, version, code):
        url = world.public.add(f"pytorch-triton-xpu {version}")
        (file,) = world.public.files.values()
        write_lock(world, (url, file.sha256))

        assert f"error[{code}]" in world.install("-r pylock.toml", status=1, on=XPU).err
        assert world.public.log == []


@pytest.mark.parametrize(
    ("platform", "directory", "stem", "is_known"),
    [
        ("cpu", f"{R2}/cpu", "torch-2.9.1%2Bcpu", True),
        ("ascend", f"{R2}/cpu", "torchvision-0.24.1%2Bcpu", True),
        ("xpu", f"{R2}/xpu", "torch-2.9.1%2Bxpu", True),
        ("xpu", R2, "triton_xpu-3.7.0", True),
        ("xpu", MAIN, "pytorch_triton_xpu-3.5.0", True),
        ("rocm --sdk 6.4", f"{R2}/rocm6.4", "torch-2.9.1%2Brocm6.4", True),
        ("rocm --sdk 6.4", MAIN, "pytorch_triton_rocm-3.5.1", True),
        ("rocm --sdk 7.2", R2, "triton_rocm-3.7.0", True),
        ("cuda --sdk 12.8", f"{R2}/cu128", "torch-2.9.1%2Bcu128", True),
        ("cuda --sdk 12.8", R2, "triton-3.5.1", True),
        ("cpu", f"{R2}/nightly", "torch-2.9.1%2Bcpu", False),
        ("cpu", f"{R2}/cpu/%2e%2e/nightly", "torch-2.9.1%2Bcpu", False),
        ("xpu", R2, "torch-2.9.1", False),
        ("rocm-amd", f"{R2}/rocm7.14", "torch-2.9.1%2Brocm7.14.0", False),
        ("xpu", "https://download-r2.pytorch.org.invalid/whl", "triton_xpu-3.7.0", False),
    ],
)
def test_the_built_in_rules_know_pytorchs_hosts(world, platform, directory, stem, is_known):
    """`check` makes no request."""
    del world.environ["ACCELPIN_SOURCE"]
    write_lock(world, (f"{directory}/{stem}-py3-none-any.whl", "a" * 64))

    findings = world.check(f"--accel {platform} pylock.toml", status=None)

    assert any("wrong-source" in finding for finding in findings) != is_known


def test_a_source_that_redirects_to_the_public_index_does_not_have_the_package(musa, server):
    musa.public.add("triton 3.2.0")
    musa.vendor.answer(303, Location=f"{musa.public.url}/triton/")
    assert "redirects to the public index" in musa.install("triton", status=1).err

    mirror = Index(server, "mirror")
    mirror.add("triton 3.2.0")
    musa.vendor.answer(302, Location=f"{mirror.url}/triton/")
    assert musa.plan("triton").added == ["triton==3.2.0 (musa)"]


class TestSkippedFiles:
    @pytest.mark.parametrize(
        ("filename", "reason"),
        [
            ("torch_musa-2.9.1+musa5.2.0-cp27-cp27mu-linux_x86_64.whl", "its tags"),
            ("torch_musa-2.9.1%2Bmusa5.2.0-py3-none-any.whl", "%2B in place of +"),
            ("torch_musa-2.9.1 musa5.2.0-py3-none-any.whl", "a valid version"),
            ("torch_musa-2.9.1-musa5.2.0-py3-none-any.whl", "other dash"),
            ("torch-musa-2.9.1+musa5.2.0-py3-none-any.whl", "other dash"),
            ("torch_musa-2.9.1+musa5.2.0-py3-none-any (1).whl", "no space"),
            ("torch_musa-2.9.1+musa5.2.0-py3-none-any.whl.1", "does not end like"),
            ("torch_musa.whl", "NAME-VERSION-PYTHON-ABI-PLATFORM.whl"),
        ],
    )
    @pytest.mark.parametrize("kind", ["directory", "index"])
    def test_the_error_names_the_file(self, world, kind, filename, reason):
        world.wheel(TORCH)
        world.write(f"wheels/{filename}", "")
        world.write("wheels/torch_musa-2.9.1-py3-none-any.whl.sha256", "")
        world.vendor.add(TORCH)
        world.vendor.put("torch-musa", filename, b"")
        source = "wheels" if kind == "directory" else world.vendor.url

        said = world.plan(f"--source musa={source} torch", status=1).err

        (line,) = {line for line in said.splitlines() if "was skipped" in line}
        assert f"{filename} was skipped: " in line
        assert reason in line

    def test_fixing_the_name_gets_past_the_error(self, world):
        world.wheel(PLUGIN)
        path = world.wheel(TORCH)
        misnamed = path.rename(path.with_name(quote(path.name)))
        assert "fix its name" in world.plan("--source musa=wheels torch", status=1).err

        misnamed.rename(path)

        assert len(world.plan("--source musa=wheels torch").added) == 2

    def test_the_nearest_wheels_are_named_also_from_the_cache(self, world):
        world.vendor.max_age = 600
        for tag in ("cp26-none-win32", "cp27-none-win32", "cp31-none-win32", "cp27-none-any"):
            world.vendor.add(TORCH, tag=tag)
        first = world.plan("torch", status=1).err.partition("its tags\n")[0]

        assert "torch-2.9.1+musa5.2.0-cp27-none-any.whl was skipped" in first
        assert first in world.plan("--offline torch", status=1).err

    @pytest.mark.parametrize("requirement", ["torch", "torch==2.9.1"])
    def test_beside_a_build_for_another_sdk(self, world, requirement):
        world.vendor.add("torch 2.9.1+musa5.1.0", PLUGIN)
        world.vendor.add(TORCH, "torch 2.5.0+musa4.0.0", tag="cp27-none-any")

        said = world.plan(requirement, status=1).err

        assert "torch-2.9.1+musa5.2.0-cp27-none-any.whl was skipped" in said
        assert "musa4.0.0-cp27" not in said

    def test_a_file_of_another_project_on_the_page(self, world):
        world.public.put("alpha", *Package("alfa", "1.0").wheel())

        said = world.plan("alpha", status=1).err

        assert "alfa-1.0-py3-none-any.whl was skipped: its name says that it is alfa" in said

    def test_a_misnamed_file_does_not_hide_a_subdirectory(self, world):
        world.write("wheels/torch.whl", "")
        for text in (TORCH, PLUGIN):
            world.wheel(text, f"wheels/{text.split()[0]}")

        assert len(world.plan("--source musa=wheels torch").added) == 2

    def test_a_sign_in_page_with_a_download_is_not_an_index(self, world):
        page = "<title>Hotel</title><a href='vpn.zip'>Get our client</a>"
        world.public.intercept = lambda request: Response(page, content_type="text/html")

        assert "a page titled 'Hotel'" in world.plan("alpha", status=3).err

    def test_when_listing_the_available_versions(self, world):
        world.vendor.add(TORCH, tag="cp27-none-any")

        said = world.run(f"rules {MUSA} --live", status=1).err

        assert "torch-2.9.1+musa5.2.0-cp27-none-any.whl was skipped" in said
