from tests.support.world import MUSA, TORCH


def test_every_file_has_its_reason(musa):
    musa.public.add("app 1.0: cv | torch", "numpy 1.26.4", "numpy 2.2.0", "cv 0.9", "cv 1.0: numpy")
    musa.public.add("cv 2.0: numpy>=2", "cv 2.1rc1")
    musa.public.add("cv 1.5", yanked="broken")
    musa.public.add("cv 3.0", requires_python=">=4")
    musa.public.add("cv 4.0", tag="cp27-none-win32")
    musa.write("r.txt", "\napp")

    lines = musa.run(f"explain {MUSA} cv -r r.txt").out.splitlines()

    assert lines.pop(-7).startswith("  cv-3.0-py3-none-any.whl requires Python >=4")
    assert lines == [
        "cv 1.0 is taken from public: PUBLIC/files/cv-1.0-py3-none-any.whl",
        "",
        "Rules",
        "  no rule denies it or assigns it a source, so it comes from the public index",
        "",
        "Why",
        "  r.txt:2 asks for app",
        "    app 1.0 requires cv",
        "",
        "Files at public (PUBLIC)",
        "  cv-2.1rc1-py3-none-any.whl is a pre-release",
        "  cv-2.0-py3-none-any.whl requires numpy>=2, which cannot be installed",
        "  cv-1.5-py3-none-any.whl was yanked: broken",
        "  cv-1.0-py3-none-any.whl is chosen",
        "  cv-0.9-py3-none-any.whl is older than the chosen one",
        "  1 other version with files only for other machines",
    ]


def test_a_pinned_package(musa):
    musa.vendor.add("torch 2.9.1", "torch 2.9.1+cu128", "torch 2.9.1+musa5.1.0")

    said = musa.run(f"explain {MUSA} torch").out

    assert "comes only from the source musa, by rule torch (built-in, musa.toml)" in said
    for reason in ("lacks the label +musa*", "is a CUDA build", "is for SDK 5.1.0, not 5.2.0"):
        assert reason in said


def test_a_refused_dependency_is_not_looked_up(musa):
    musa.public.add("app 1.0: nvidia-cublas")

    result = musa.run(f"explain {MUSA} nvidia-cublas app")

    assert result.out.startswith(
        "nvidia-cublas is not installed by this request; the requirements as"
    )
    assert "    app 1.0 requires nvidia-cublas\n" in result.out
    assert musa.public.asked() == ["app"]


def test_what_is_installed_and_what_is_locked(musa):
    musa.public.add("app 1.0: torch")
    musa.run(f"lock {MUSA} app")
    musa.install("app")

    assert musa.run("explain torch").out.startswith(f"{TORCH} is installed, and stays")
    said = musa.run("explain torch-musa -r pylock.toml").out
    assert (
        "  the request asks for app\n    app 1.0 requires torch\n"
        f"      {TORCH} requires torch-musa" in said
    )
    assert "accelpin installed it from musa: VENDOR/files/torch_musa-" in said
