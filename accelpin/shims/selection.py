"""Choose the shims that fix a project's failed imports."""

from __future__ import annotations

from collections.abc import Iterable

from accelpin.models.rules import ShimRule
from accelpin.policy.rules import Policy


def choose_shims(
    policy: Policy, missing: Iterable[str], *, uses_cuda: bool
) -> tuple[ShimRule, ...]:
    """Return the shims that a project needs, sorted by id.

    `missing` has the dotted path of each module or name that failed to import, such as
    `torch._six` or `torchaudio.set_audio_backend`. With `uses_cuda`, the platform's CUDA
    redirection is chosen too.
    """
    paths = set(missing)
    chosen = []
    for shim in policy.rules.shims:
        is_redirection = bool(shim.import_module)
        if (uses_cuda and is_redirection) or any(supplies(shim, path) for path in paths):
            chosen.append(shim)
    return merge_shims((), chosen)


def supplies(shim: ShimRule, path: str) -> bool:
    """Whether the shim adds the module or name with this dotted path."""
    if path in shim.adds_modules:
        return True
    module, _, name = path.rpartition(".")
    contents = shim.adds_modules.get(module, {})
    if isinstance(contents, str):
        return True  # an alias has every name of the module that it points to
    return name in contents or name in shim.adds_names.get(module, {})


def is_beyond_shims(policy: Policy, missing: str, needed: str) -> bool:
    """Whether a shim adds the `missing` module, but none adds what the code needs from it."""
    shims = policy.rules.shims
    has_module = any(missing in shim.adds_modules for shim in shims)
    return has_module and not any(supplies(shim, needed.removesuffix(".*")) for shim in shims)


def merge_shims(installed: Iterable[ShimRule], chosen: Iterable[ShimRule]) -> tuple[ShimRule, ...]:
    """Add shims to an installed set. A chosen shim replaces an installed one with the same id."""
    by_id = {shim.id: shim for shim in (*installed, *chosen)}
    return tuple(by_id[name] for name in sorted(by_id))
