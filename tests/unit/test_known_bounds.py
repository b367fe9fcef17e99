"""Bounds that metadata does not state: a warning by default, and applied by --adapt."""

import os

import pytest
from packaging.version import Version

from accelpin.config.library_rules import load_library_rules
from accelpin.config.settings import load_layers
from accelpin.models.findings import Code
from tests.support.memory import built_in_policy, versions
from tests.support.releases import DatedRepository, adapted, messages, resolved

DIFFUSERS = (
    "diffusers 0.27.2: huggingface-hub",
    "diffusers 0.29.0: huggingface-hub",
    "diffusers 0.40.0: huggingface-hub",
    "huggingface-hub 0.25.2",
    "huggingface-hub 0.30.0",
)
OLD_STACK = ("torch 2.1.0+musa5.2.0", "torch-musa 2.1.0+musa5.2.0")
TRANSFORMERS = (
    "transformers 4.42.0: torch; extra == 'torch'",
    "transformers 4.50.0: torch>=2.0; extra == 'torch'",
    "transformers 5.0.0: torch>=2.2; extra == 'torch' | torch>=2.2; extra == 'all'",
    "transformers 5.1.0: torch>=2.4; extra == 'torch'",
)


class TestLimits:
    def test_by_default_there_is_a_warning_whose_hint_works(self):
        repository = DatedRepository(*DIFFUSERS)

        (finding,) = resolved(repository, "diffusers==0.27.2").findings

        assert finding.message == (
            "diffusers 0.27.2 works only with huggingface-hub<0.26, "
            "but will have huggingface-hub 0.30.0"
        )
        assert finding.hint.startswith("add 'huggingface-hub<0.26' to your requirements")
        assert resolved(repository, "diffusers==0.27.2", "huggingface-hub<0.26").findings == ()

    def test_adapt_applies_and_reports_it(self):
        result, changes = adapted(DatedRepository(*DIFFUSERS), "diffusers==0.27.2")

        assert changes == {"huggingface-hub 0.30.0": "huggingface-hub==0.25.2"}
        assert messages(result, Code.KNOWN_BOUND) == []

    def test_other_versions_are_unaffected(self):
        result, changes = adapted(DatedRepository(*DIFFUSERS), "diffusers==0.29.0")

        assert (versions(result)["huggingface-hub"], changes) == ("0.30.0", {})

    def test_a_pin_against_it_moves(self):
        lines = ["diffusers==0.27.2", "huggingface-hub==0.30.0"]

        _, changes = adapted(DatedRepository(*DIFFUSERS), *lines)

        assert changes == {"huggingface-hub==0.30.0": "huggingface-hub==0.25.2"}

    def test_a_minimum_against_it_moves_the_library(self):
        lines = ["diffusers==0.27.2", "huggingface-hub>=0.30"]

        _, changes = adapted(DatedRepository(*DIFFUSERS), *lines)

        assert changes == {"diffusers==0.27.2": "diffusers==0.29.0"}

    def test_one_that_cannot_be_met_stays_a_warning_and_the_others_apply(self):
        others = ["app 1: diffusers==0.27.2", "torchmetrics 0.10.3", "setuptools 80"]
        repository = DatedRepository(*DIFFUSERS, *others)

        result, changes = adapted(repository, "app", "huggingface-hub>=0.30", "torchmetrics")

        assert changes == {"no setuptools": "setuptools==80"}
        assert len(messages(result, Code.KNOWN_BOUND)) == 1

    def test_an_override_turns_it_off(self):
        overrides = ["diffusers:huggingface-hub"]

        result, changes = adapted(
            DatedRepository(*DIFFUSERS), "diffusers<0.29", overrides=overrides
        )

        assert (changes, messages(result, Code.KNOWN_BOUND)) == ({}, [])

    def test_a_limit_does_not_install_its_package(self):
        result, _ = adapted(DatedRepository(*DIFFUSERS, "transformers 4"), "diffusers==0.29.0")

        assert "transformers" not in result.packages


class TestRequires:
    PACKAGES = ("torchmetrics 0.10.3", "setuptools 80", "setuptools 84")

    @pytest.mark.parametrize(
        ("installed", "expected"),
        [
            ([], {"no setuptools": "setuptools==80"}),
            (["setuptools 84"], {"setuptools 84": "setuptools==80"}),
            (["setuptools 70"], {}),
        ],
    )
    def test_pkg_resources(self, installed, expected):
        repository = DatedRepository(*self.PACKAGES)

        by_default = resolved(repository, "torchmetrics", installed=installed)
        _, changes = adapted(repository, "torchmetrics", installed=installed)

        assert len(messages(by_default, Code.KNOWN_BOUND)) == len(expected)
        assert changes == expected


class TestNumPy:
    @pytest.mark.parametrize(
        ("package", "expected"),
        [
            ("ext 1 2023-10-01 binary: numpy", "1.26.4"),
            ("ext 1 2024-07-01 binary: numpy", "2.2.0"),
            ("ext 1 2023-10-01 wheel: numpy", "2.2.0"),
            ("ext 1 2023-10-01 binary", "2.2.0"),
            ("pandas 2.1.4 binary: numpy", "1.26.4"),
        ],
    )
    def test_a_wheel_that_was_compiled_for_numpy_1(self, package, expected):
        repository = DatedRepository(package, "numpy 1.26.4", "numpy 2.2.0")

        result, _ = adapted(repository, package.split()[0], "numpy")

        assert versions(result)["numpy"] == expected


class TestPython:
    def test_a_version_that_fails_on_this_python(self):
        repository = DatedRepository("hydra-core 1.2.0", "hydra-core 1.3.0", "hydra-core 1.3.2")

        by_default = resolved(repository, "hydra-core==1.2.0")
        _, changes = adapted(repository, "hydra-core==1.2.0")
        _, on_old_python = adapted(repository, "hydra-core==1.2.0", python=Version("3.10"))

        assert messages(by_default, Code.KNOWN_BOUND) == [
            "hydra-core 1.2.0 does not work with Python 3.11"
        ]
        assert (changes, on_old_python) == ({"hydra-core==1.2.0": "hydra-core==1.3.0"}, {})

    def test_if_it_is_the_only_one_it_is_used_with_the_warning(self):
        result, changes = adapted(DatedRepository("hydra-core 1.2.0"), "hydra-core==1.2.0")

        assert (changes, len(messages(result, Code.KNOWN_BOUND))) == ({}, 1)


class TestStack:
    def test_a_bound_under_an_extra_counts_beside_an_images_torch(self):
        repository = DatedRepository(*TRANSFORMERS)

        by_default = resolved(repository, "transformers>=4.43", installed=OLD_STACK)
        _, changes = adapted(repository, "transformers>=4.43", installed=OLD_STACK)

        assert messages(by_default, Code.KNOWN_BOUND) == [
            "transformers 5.1.0 works only with torch>=2.4, but will have torch 2.1.0+musa5.2.0"
        ]
        assert changes == {"transformers 5.1.0": "transformers==4.50.0"}

    def test_without_torch_it_does_not(self):
        result, changes = adapted(DatedRepository(*TRANSFORMERS), "transformers")

        assert (versions(result), changes) == ({"transformers": "5.1.0"}, {})

    @pytest.mark.parametrize(
        "requirements",
        [
            "torch==2.5; extra == 'dev'",
            "torch==2.5; extra == 'integrate'",
            "torch==2.4.*; extra == 'pt24' | torch==2.5.*; extra == 'pt25'",
            "torch==2.5+cu124; extra == 'gpu'",
            "torch>=2.0; extra == 'train' | torch>=2.5; extra == 'fast'",
        ],
    )
    def test_extras_that_say_nothing_against_it(self, requirements):
        result = resolved(DatedRepository(f"lib 1: {requirements}"), "lib", installed=OLD_STACK)

        assert messages(result, Code.KNOWN_BOUND) == []

    def test_an_upper_bound_does_not_lead_to_an_older_version(self):
        repository = DatedRepository("lib 1", "lib 2: torch<2; extra == 'torch'")

        result, changes = adapted(repository, "lib", installed=OLD_STACK)

        assert (versions(result), changes) == ({"lib": "2"}, {})
        assert len(messages(result, Code.KNOWN_BOUND)) == 1

    def test_nor_to_a_parent_from_before_it_had_the_library(self):
        repository = DatedRepository("app 1", "app 2: lib", "lib 2: torch<2; extra == 'torch'")

        result, changes = adapted(repository, "app==2", installed=OLD_STACK)

        assert (versions(result), changes) == ({"app": "2", "lib": "2"}, {})

    def test_a_library_that_is_too_old_for_torch_moves(self):
        repository = DatedRepository("timm 0.3.2: torch", "timm 0.4.5: torch", "timm 1.0: torch")

        _, changes = adapted(repository, "timm==0.3.2", installed=OLD_STACK)

        assert changes == {"timm==0.3.2": "timm==0.4.5"}


class TestRuleFiles:
    def rules(self, tmp_path, text):
        path = tmp_path / "accelpin.toml"
        path.write_text(text)
        layers = load_layers({"rules": str(path)}, {"ACCELPIN_HOST_RULES": os.devnull})
        return layers.rules("musa")

    def test_they_are_not_read_at_start_up(self, tmp_path):
        assert self.rules(tmp_path, "").bounds == ()

    def test_a_user_adds_amends_and_disables_rules(self, tmp_path):
        text = (
            "[bounds.mine]\nnames = ['a']\nlimits = ['b<2']\nreason = 'why'\n"
            "[bounds.six-python]\nenabled = false\n"
            "[bounds.future-python]\nversions = '<0.9'\n"
        )
        built_in = load_library_rules(built_in_policy("musa").rules).bounds

        bounds = {rule.id: rule for rule in load_library_rules(self.rules(tmp_path, text)).bounds}

        assert set(bounds) == {rule.id for rule in built_in} - {"six-python"} | {"mine"}
        assert str(bounds["future-python"].versions) == "<0.9"

    def test_each_built_in_rule_has_evidence_and_an_effect(self):
        rules = load_library_rules(built_in_policy("musa").rules)

        for rule in (*rules.bounds, *rules.alternatives, *rules.build_failures):
            assert rule.evidence and rule.date, rule.id
        for rule in rules.bounds:
            assert rule.limits or rule.requires or rule.requires_python, rule.id
        for rule in rules.build_failures:
            assert rule.fix or rule.retry, rule.id
