"""Each row of the table in docs/adapting.md: refused as it is, and what --adapt makes of it."""

import json

import pytest

from tests.support.archives import Package, write_tree
from tests.support.world import MUSA, PLUGIN, TORCH

STACK = ["torch==2.9.1+musa5.2.0 (musa)", "torch-musa==2.9.1+musa5.2.0 (musa)"]
CUDA_WHEEL = "https://host.invalid/whl/cu118/{}-cp311-cp311-linux_x86_64.whl"


@pytest.fixture
def shop(musa):
    musa.vendor.add(f"{TORCH}: sympy>=1.13", "torchvision 0.24.1+musa5.2.0: torch==2.9.1")
    musa.public.add("sympy 1.12", "sympy 1.13.1", "sympy 1.14", "numpy 1.25", "numpy 1.26.4")
    musa.public.add("numpy 2.2", "numpy 2.3", "six 1.16", "six 1.17", "jax 0.4", "jax 0.5")
    musa.public.add("onnxruntime 1.19", "onnxruntime 1.20", "faiss-cpu 1.9")
    return musa


def adapted(world, lines, status=1, on=MUSA):
    """Return the plan with --adapt, after checking that the plain refusal foretells it."""
    world.write("r.txt", "\n".join(lines))
    plain = world.plan("-r r.txt", status, on)
    assert "\n  --adapt " in plain.err and "cannot get past" not in plain.err
    result = world.plan("--adapt -r r.txt", on=on)
    assert "Adapted:" in result.err
    assert not [name for name in world.public.asked() if name.startswith(("nvidia", "torch"))]
    return result


def names(result):
    return [line.split()[0] for line in result.added if line not in STACK]


@pytest.mark.parametrize(
    ("lines", "expected", "said"),
    [
        (["nvidia-cublas==1", "xformers", "six"], ["six==1.17"], "another attention setting"),
        (["six", CUDA_WHEEL.format("ext-1.0")], ["six==1.17"], "code that imports ext will fail"),
        (
            ["onnxruntime-gpu==1.19"],
            ["onnxruntime==1.19"],
            "onnxruntime-gpu==1.19 -> onnxruntime==1.19",
        ),
        (
            ["onnxruntime-gpu==1.18"],
            ["onnxruntime==1.19"],
            "onnxruntime-gpu==1.18 -> onnxruntime==1.19",
        ),
        (["onnxruntime-gpu==1.19", "onnxruntime==1.20"], ["onnxruntime==1.20"], "listed already"),
        (["faiss-gpu==1.7"], ["faiss-cpu==1.9"], "searches run on the CPU"),
        (["jax[cuda12]==0.4"], ["jax==0.4"], "-> jax==0.4"),
        (["torch==2.1.0+cu118"], ["sympy==1.14"], "torch==2.1.0+cu118 -> torch==2.9.1"),
        (["torch==2.9.1+cu128"], ["sympy==1.14"], "torchada"),
        (["torch>=2,<2.5"], ["sympy==1.14"], "musa SDK 5.2.0 has no torch<2.5,>=2"),
        (["torch==2.14.0"], ["sympy==1.14"], "-> torch==2.9.1"),
        ([CUDA_WHEEL.format("torch-2.1.0%2Bcu118")], ["sympy==1.14"], "-> torch==2.9.1"),
        (
            ["torch==2.1.0", "torchvision==0.16.0"],
            ["sympy==1.14", "torchvision==0.24.1+musa5.2.0"],
            "",
        ),
        (
            ["torch", "sympy==1.12", "six==1.16"],
            ["six==1.16", "sympy==1.13.1"],
            "requires sympy>=1.13",
        ),
        (["-i https://host.invalid/whl/cu121", "six"], ["six==1.17"], "is for another platform"),
    ],
)
def test_a_refused_line(shop, lines, expected, said):
    result = adapted(shop, lines)

    assert names(result) == expected
    assert said in " ".join(result.err.split())


def test_lines_that_pip_cannot_use(shop):
    lines = ["six @ file:///croot/six_1/work", "mkl-own @ file:///croot/x", "numpy=1.25=py38_0"]
    lines += ["zlib=1.2=h7b6447c_3", "python=3.8", "pytorch=1.10.1=py3.8_cuda10.2_0", "jax>=0.5.*"]

    result = adapted(shop, lines, status=2)

    assert names(result) == ["jax==0.5", "numpy==1.25", "six==1.17", "sympy==1.14"]
    assert set(STACK) < set(result.added) and "zlib" not in shop.public.asked()


def test_the_nearest_row(shop):
    for version in ("2.11.0", "2.13.0"):
        shop.vendor.add(f"torch {version}+musa5.2.0", f"torch-musa {version}+musa5.2.0")

    for pin, expected in (("2.10.0", "2.11.0"), ("2.11.1", "2.11.0"), ("3.0", "2.13.0")):
        assert f"torch=={expected}+musa5.2.0 (musa)" in adapted(shop, [f"torch=={pin}"]).added


def test_a_pin_yields_to_the_installed_stack(shop):
    shop.have(f"{TORCH}: sympy>=1.13", PLUGIN, "sympy 1.14")

    assert adapted(shop, ["torch==2.1.0", "sympy==1.12"]).added == []
    assert shop.vendor.log == []


def test_a_limit_and_what_follows_from_it(shop):
    shop.public.add("cv 1.0: numpy", "cv 2.0: numpy<2", "cv 3.0: numpy>=2", "cv 4.0: numpy>=2")
    shop.write("r.txt", "torch\nnumpy==2.2\ncv==3.0\nsix==1.16")

    assert "--adapt loosens that line" in shop.plan("-r r.txt").err
    assert names(shop.plan("--adapt -r r.txt")) == [
        "cv==2.0",
        "numpy==1.26.4",
        "six==1.16",
        "sympy==1.14",
    ]


@pytest.mark.parametrize("lines", ["numpy>=2", "numpy==2.2\nneedy"])
def test_a_real_need_still_beats_a_limit(shop, lines):
    shop.public.add("needy 1: numpy>=2")
    shop.write("r.txt", f"torch\n{lines}")

    assert "warning[limit-overridden]" in shop.plan("--adapt -r r.txt").err


def test_a_pin_on_a_dependency_moves_up_not_to_an_ancient_release(shop):
    shop.public.add("lib 0.1", "lib 1.0: torch==2.1.0 | six==1.16", "lib 2.0: torch | six>=1.17")
    shop.public.add("lib 3.0: torch")
    shop.public.add("other 1: lib<3")

    result = adapted(shop, ["lib==1.0", "six==1.16", "jax==0.4", "other"])

    assert names(result) == ["jax==0.4", "lib==2.0", "other==1", "six==1.17", "sympy==1.14"]


def test_a_denied_dependency(shop):
    shop.public.add("near 1.0", "near 2.0: nvidia-cublas", "app 1: near", "far 1.0: cupy")

    result = adapted(shop, ["app", "far", "six"])

    assert names(result) == ["app==1", "near==1.0", "six==1.17"]
    assert "far -> skipped" in " ".join(result.err.split())


def test_the_users_own_project_is_adapted_not_skipped(shop):
    shop.public.add("far 1.0: cupy")
    me = Package.parse("me 1.0: xformers | torch==2.1.0 | onnxruntime-gpu | far")
    write_tree(shop.folder / "me", me.project())

    assert names(adapted(shop, ["./me"])) == ["me==1.0", "onnxruntime==1.20", "sympy==1.14"]


@pytest.mark.parametrize(
    "lines", ["torch>=99", "six==1.16\nsix==1.17", "picky", "nowhere", "six==9"]
)
def test_what_adapt_does_not_invent(shop, lines):
    shop.public.add("picky 1.0: torch==2.1.0")
    shop.write("r.txt", lines)

    for more in ("", "--adapt"):
        assert "--adapt cannot fix this" in shop.plan(f"{more} -r r.txt", 1).err


def test_substitutions_differ_by_platform(shop):
    shop.vendor.add("flash-attn-3 0.2.4")
    shop.public.add("bitsandbytes 0.45")
    shop.write("r.txt", "flash_attn_3==3.0.0\nbitsandbytes\ntriton")

    assert names(shop.plan("--adapt -r r.txt")) == ["flash-attn-3==0.2.4", "triton==3.2.0"]
    assert names(shop.plan("--adapt -r r.txt", on="--accel cpu")) == ["bitsandbytes==0.45"]


def test_a_file_compiled_with_hashes(shop):
    def hashed(text, filename):
        return f"{text} --hash=sha256:{shop.public.files[f'{filename}-py3-none-any.whl'].sha256}"

    lines = [hashed("torch==2.9.1", "torch-2.9.1"), hashed("nvidia-cublas==1", "nvidia_cublas-1")]
    shop.write("r.txt", "\n".join([*lines, hashed("sympy==1.14", "sympy-1.14")]))
    assert set(STACK) < set(shop.plan("--adapt -r r.txt").added)
    shop.plan("--adapt --require-hashes -r r.txt", 1)

    shop.write("r.txt", "\n".join([*lines, hashed("sympy==1.14", "six-1.16")]))
    assert "hash-mismatch" in shop.plan("--adapt -r r.txt", 1).err


def test_changes_are_in_the_report_and_the_lock(shop):
    shop.public.add("picky 1.0: torch==2.1.0 | six")
    shop.write("r.txt", "xformers\npicky")
    options = "--adapt --override picky:torch -r r.txt"

    report = json.loads(shop.plan(f"--report - {options}").out)["accelpin"]
    shop.run(f"lock {MUSA} {options}")

    assert {"adapted", "overridden"} < {finding["code"] for finding in report["findings"]}
    said = shop.run("sync --dry-run").err
    assert (
        "xformers -> skipped; its public" in said
        and "torch==2.1.0, which is replaced by torch" in said
    )
    shop.run("lock --check --override picky:torch -r r.txt")


@pytest.mark.parametrize(
    ("options", "rules", "expected"),
    [
        ("--override 'picky:six<1.17'", "", ["numpy==1.26.4", "six==1.16"]),
        ("--override '*:-six'", "", ["numpy==1.26.4"]),
        ("--override 'picky:six=>jax'", "", ["jax==0.5", "numpy==1.26.4"]),
        ("", "override = ['picky:-six', 'row:numpy<2.3']", ["numpy==2.2"]),
        (
            "--override row:-numpy",
            "[overrides.x]\nparents = 'picky'\nnames = 'six'",
            ["numpy==2.3"],
        ),
    ],
)
def test_overrides(shop, options, rules, expected):
    shop.public.add("picky 1.0: six==9 | torch | numpy")
    shop.write("accelpin.toml", rules)

    result = shop.plan(f"{options} picky")

    assert [name for name in names(result) if not name.startswith(("picky", "sympy"))] == expected
    assert "warning[overridden]: picky 1.0 requires six==9" in result.err


def test_an_override_lets_no_cuda_in(shop):
    shop.public.add("picky 1.0: six")

    assert "denied-dependency" in shop.plan("--override 'picky:six=>cupy' picky", 1).err
    assert "PARENT:REQUIREMENT" in shop.plan("--override torch picky", 2).err


def test_an_adapted_project_stays_adapted_once_it_is_installed(shop):
    shop.public.add("plug 1.0: me")
    me = Package.parse("me 1.0: xformers | torch==2.1.0 | onnxruntime-gpu | six")
    write_tree(shop.folder / "me", me.project())
    shop.install("--adapt ./me")

    assert shop.install("me").added == []
    assert shop.install("plug").added == ["plug==1.0 (public)"]
    assert shop.plan("-U --upgrade-strategy eager --upgrade-stack plug").added == []
    shop.plan("./me", 1)


def test_a_project_that_pip_installed_from_a_folder_is_adapted(shop):
    shop.public.add("plug 1.0: me")
    shop.have("me 1.0: xformers | torch==2.1.0 | six")
    assert "--adapt leaves out" not in shop.plan("plug", 1).err
    origin = json.dumps({"url": "file:///me", "dir_info": {"editable": True}})
    write_tree(shop.site, {"me-1.0.dist-info/direct_url.json": origin})

    assert names(adapted(shop, ["plug"])) == ["plug==1.0", "six==1.17", "sympy==1.14"]


def test_a_file_that_is_included_twice_is_adapted_once(shop):
    shop.write("base.txt", "xformers\ntorch==2.1.0+cu118")

    said = adapted(shop, ["-r base.txt", "-r base.txt"]).err

    assert "torch==2.1.0+cu118 -> torch==2.9.1" in said
    assert said.count("kernels for CUDA only") == 1


def test_conda_entries_that_share_a_line(shop):
    text = "channels: [pytorch, nvidia]\ndependencies: [python, cudnn, {pip: [six]}]"
    shop.write("e.yml", text)

    said = shop.plan("--adapt -r e.yml").err

    assert "  nvidia -> skipped" in said and "  cudnn -> skipped" in said
    assert "  python -> skipped" in said and said.count(" -> ") == 3


def test_a_failure_shows_what_was_adapted_before_it(musa):
    write_tree(musa.folder / "me", Package.parse("me 1.0: onnxruntime-gpu").project())

    said = musa.plan("--adapt cupy ./me", 1).err

    assert said.count("Adapted:") == 1 and "cupy -> skipped" in said
    assert said.index("me's onnxruntime-gpu -> onnxruntime") < said.index("requires onnxruntime")


def test_a_failed_build_shows_it_too(musa):
    musa.public.add_sdist("onnxruntime 1.0", code="raise SystemExit(1)")

    assert "onnxruntime-gpu -> onnxruntime" in musa.install("--adapt onnxruntime-gpu", 3).err
    musa.public.add_sdist("faiss-cpu 1.0", code="raise SystemExit(1)", static=True)
    assert "faiss-gpu -> faiss-cpu" in musa.install("--adapt faiss-gpu", 3).err


def test_a_skipped_line_names_the_override_that_keeps_it(shop):
    shop.public.add("top 1.0: xformers")

    assert "to keep it, pass --override 'top:-xformers'" in shop.plan("--adapt top").err
    assert names(shop.plan("--adapt --override 'top:-xformers' top")) == ["top==1.0"]


@pytest.mark.parametrize(("needs", "status"), [("torch==2.1.0", 1), ("xformers", 0)])
def test_an_archive_is_told_that_its_folder_adapts(shop, needs, status):
    shop.write(*Package.parse(f"me 1.0: {needs}").sdist())

    assert "unpack me and install its directory" in shop.plan("--adapt ./me-1.0.tar.gz", status).err


def test_a_projects_change_is_told_once_and_as_a_change(shop):
    write_tree(shop.folder / "me", Package.parse("me 1.0: xformers | torch==2.1.0").project())

    said = shop.plan("--adapt ./me").err

    assert "me's torch==2.1.0 -> torch " in said and "[overridden]" not in said


def test_the_lock_of_an_adapted_project_needs_no_deps(shop):
    write_tree(shop.folder / "me", Package.parse("me 1.0: xformers").project())

    shop.run(f"lock {MUSA} --adapt -o pylock.toml ./me")

    assert "no-deps = true" in (shop.folder / "pylock.toml").read_text()


@pytest.mark.parametrize(
    ("override", "status", "said"),
    [
        ("lbi:-cupy", 1, "lbi is not among the packages"),
        ("lib:-cuppy", 1, "lib does not require cuppy"),
        ("lib:-cupy --override row:-nunpy", 0, "row does not require nunpy"),
        ("l*:-cupy --override row:-numpy", 0, None),
    ],
)
def test_an_override_that_matches_nothing(shop, override, status, said):
    shop.public.add("lib 1.0: cupy")

    result = shop.plan(f"--override {override} lib", status)

    assert result.err.count("matches nothing") == bool(said) and (said or "") in result.err


def test_a_cap_that_the_result_meets_is_not_rewritten(shop):
    shop.write("c.txt", "torch<=2.14\nsympy<2\n")

    result = adapted(shop, ["-c c.txt", "torch==2.1.0", "sympy==1.12"])

    assert "torch==2.1.0 -> torch==2.9.1" in result.err and "c.txt" not in result.err


def test_with_no_sdk_a_pin_moves_to_the_preferred_one_not_to_the_nearest_build(shop):
    shop.vendor.add("torch 2.7.1+musa4.3.0", "torch-musa 2.7.1+musa4.3.0")

    assert adapted(shop, ["torch==2.1.0+cu121"], on="--accel musa").added[1:] == STACK


def test_the_reason_for_moving_torch_is_about_torch(world):
    world.vendor.add(TORCH, PLUGIN, "torchvision 0.24.1+musa5.2.0: torch")
    world.write("requirements.txt", "torch==2.0.1\ntorchvision\n")

    assert "has no torch 2.0.1" in world.plan("--adapt -r requirements.txt").err
