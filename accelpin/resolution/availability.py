"""Describe what a source has, for errors about a version that it does not have."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.filenames import parse_version, split_valid_filename
from accelpin.models.files import SDIST_SUFFIXES, IndexFile, Listing
from accelpin.models.findings import Code, join_first
from accelpin.policy.rejections import Rejection
from accelpin.policy.versions import matches_entry
from accelpin.resolution.candidates import CandidateEvaluator
from accelpin.resolution.finder import CandidateFinder
from accelpin.resolution.graph import Dependency, RejectedDependency
from accelpin.resolution.messages import describe_row, describe_versions, join_hints

_MAX_REASONS = 4
_MAX_PLATFORMS = 4
_MAX_VERSIONS = 8
_MAX_FILES = 3


def reject_unavailable(finder: CandidateFinder, dependency: Dependency) -> RejectedDependency:
    """Reject a dependency on a vendor's package that has no build at all for this row."""
    candidates = finder.candidates
    name = dependency.name
    listing = candidates.listing(name)
    files = listing.files
    matching = [f for f in files if finder.problem.admits(name, dependency.specifier, f.version)]
    rejected = [file for file in matching or files if file in candidates.rejected]

    details = [*describe_row_versions(candidates, name), *describe_rejected(candidates, rejected)]
    has_labelled_builds = any(file.version.local for file in rejected)
    details += describe_unsupported_wheels(candidates, dependency, row_only=has_labelled_builds)
    details.append(describe_binding(candidates, name))
    missing = (
        f"compatible {name}" if files or listing.incompatible_versions or listing.skipped else name
    )
    rejection = Rejection(
        code_for(candidates, rejected),
        f"the source {candidates.source(name)} has no {missing}",
        source_hint(candidates, dependency),
    )
    return RejectedDependency(dependency, rejection, details=tuple(details), row_specific=True)


def code_for(candidates: CandidateEvaluator, rejected: Iterable[IndexFile]) -> Code:
    """Distinguish a source that has only another platform's builds from one that has none."""
    codes = {candidates.rejected[file].code for file in rejected}
    return Code.FOREIGN_BUILD if codes == {Code.FOREIGN_BUILD} else Code.NOT_AT_SOURCE


def available_versions(candidates: CandidateEvaluator, name: NormalizedName) -> list[Version]:
    """Return the versions that a source has for this platform in any row, newest first."""
    candidates.files(name)  # fills `rejected`
    versions = set()
    for file in candidates.listing(name).files:
        rejection = candidates.rejected.get(file)
        if rejection is None or rejection.code not in (Code.FOREIGN_BUILD, Code.WRONG_SOURCE):
            versions.add(file.version)
    return sorted(versions, reverse=True)


def describe_available(candidates: CandidateEvaluator, name: NormalizedName) -> str:
    """Say which versions a source has for this platform."""
    source = candidates.source(name)
    versions = [str(version) for version in available_versions(candidates, name)]
    if not versions:
        return f"the source {source} has no {name}"
    return f"the source {source} has {name} {join_first(versions, _MAX_VERSIONS)}"


def describe_rejected(candidates: CandidateEvaluator, files: Sequence[IndexFile]) -> Iterator[str]:
    """Yield one line for each reason against these files, starting with the newest file."""
    # A mirror's copies of the public files are mentioned only if there are no other files.
    from_vendor = [f for f in files if candidates.rejected[f].code is not Code.WRONG_SOURCE]
    by_reason: dict[str, list[IndexFile]] = {}
    for file in sorted(from_vendor or files, key=lambda file: file.version, reverse=True):
        by_reason.setdefault(candidates.rejected[file].reason, []).append(file)
    for reason, group in list(by_reason.items())[:_MAX_REASONS]:
        yield f"{group[0].name} {describe_versions(file.version for file in group)} {reason}"


def describe_unsupported_wheels(
    candidates: CandidateEvaluator, dependency: Dependency, row_only: bool = False
) -> Iterator[str]:
    """Name the misnamed files, and the matching versions that have only wheels for other targets.

    With `row_only`, leave out the versions that would not be used on another target either.
    """
    problem = candidates.problem
    name = dependency.name
    listing = candidates.listing(name)
    yield from describe_misnamed(name, listing)
    supported = {file.version for file in listing.files}
    versions = [
        version
        for version in filter(None, map(parse_version, listing.incompatible_versions))
        if version not in supported and problem.admits(name, dependency.specifier, version)
    ]
    if row_only:
        versions = [version for version in versions if _fits_row(candidates, name, version)]
    if not versions:
        return
    yield f"{name} {describe_versions(versions)} has no wheel for {problem.target}"

    tags = [
        tag.split("-") for tag in reversed(listing.incompatible_tags)
    ]  # interpreter-abi-platform
    interpreters = list(dict.fromkeys(tag[0] for tag in tags))
    platforms = list(dict.fromkeys(tag[2].split(".")[0] for tag in tags))
    yield (
        f"its other wheels are for {join_first(interpreters)}; "
        f"on {join_first(platforms, _MAX_PLATFORMS)}"
    )
    fitting = [version for version in versions if _fits_row(candidates, name, version)]
    yield from describe_other_tags(name, listing, wanted=set(fitting or versions).__contains__)


def describe_misnamed(name: NormalizedName, listing: Listing) -> Iterator[str]:
    """Name the last few files that were skipped because of their names."""
    reasons = {}
    for filename in reversed(listing.skipped):
        parts = split_valid_filename(filename)
        if parts is None:
            reasons[filename] = _why_invalid(filename)
        elif parts[0] != name:
            reasons[filename] = f"its name says that it is {parts[0]}, not {name}"
    for filename, reason in list(reasons.items())[:_MAX_FILES]:
        yield f"{filename} was skipped: {reason}"
    if len(reasons) > _MAX_FILES:
        yield "more files were skipped because of their names"


def describe_other_tags(
    name: NormalizedName, listing: Listing, wanted: Callable[[Version], bool] | None = None
) -> Iterator[str]:
    """Name the wheels of the newest wanted version that were skipped because of their tags."""
    by_version: dict[Version, list[str]] = {}
    for filename in listing.skipped:
        project, text, _, _ = split_valid_filename(filename) or ("", "", "", "")
        version = parse_version(text)
        if project == name and version and (wanted is None or wanted(version)):
            by_version.setdefault(version, []).append(filename)
    if by_version:
        for filename in by_version[max(by_version)][:_MAX_FILES]:
            yield f"{filename} was skipped: the target does not support its tags"


def _why_invalid(filename: str) -> str:
    if not filename.endswith((".whl", *SDIST_SUFFIXES)) or filename.endswith(".whl.zip"):
        return "its name does not end like that of a wheel (.whl) or an sdist (.tar.gz)"
    if "%2B" in filename.upper():
        return "its name has %2B in place of +"
    if not filename.endswith(".whl"):
        return "its name is not NAME-VERSION.tar.gz with a valid version"
    return (
        "its name is not NAME-VERSION-PYTHON-ABI-PLATFORM.whl"
        " with a valid version, and with no space or other dash"
    )


def _fits_row(candidates: CandidateEvaluator, name: NormalizedName, version: Version) -> bool:
    if version.local and candidates.problem.policy.foreign_label(name, version.local):
        return False
    return candidates.rank(name, version) is not None


def describe_row_versions(candidates: CandidateEvaluator, name: NormalizedName) -> Iterator[str]:
    """Say which versions of a package the row lists, unless it is the anchor."""
    policy = candidates.problem.policy
    row = candidates.selected.row
    if name in row.members and name != policy.anchor:
        versions = " or ".join(row.members[name])
        yield f"the rules list {name} {versions} for {describe_row(policy, row)}"


def describe_binding(candidates: CandidateEvaluator, name: NormalizedName) -> str:
    """Say which rule keeps a vendor's package from being looked up elsewhere."""
    return f"{name} comes from no other source, by {candidates.problem.policy.binding(name)}"


def source_hint(candidates: CandidateEvaluator, dependency: Dependency) -> str:
    """Say how else the user can get a vendor's package."""
    name = dependency.name
    binding = candidates.problem.policy.binding(name)
    assert binding
    if not candidates.source(name).locations:
        return (
            f"no index is known for {name}: put the vendor's wheels in a directory, "
            f"and pass --source {binding.source}=DIRECTORY"
        )
    check_sdk = _sdk_hint(candidates, dependency)
    other_source = f"to get {name} from another index or a directory, pass --source {name}=WHERE"
    has_misnamed = any(describe_misnamed(name, candidates.listing(name)))
    rename = "if a skipped file is the right one, fix its name" if has_misnamed else None
    return join_hints(rename, binding.advice, check_sdk, other_source)


def _sdk_hint(candidates: CandidateEvaluator, dependency: Dependency) -> str | None:
    """Name the SDK of the newest matching build, if its label has another one."""
    name = dependency.name
    for version in available_versions(candidates, name):
        sdk = candidates.selected.other_sdk(name, version)
        if sdk and candidates.problem.admits(name, dependency.specifier, version):
            return f"if the machine has SDK {sdk}, pass --sdk {sdk}"
    return "check --sdk" if _is_listed_for_other_sdk(candidates, dependency) else None


def _is_listed_for_other_sdk(candidates: CandidateEvaluator, dependency: Dependency) -> bool:
    """Whether the source has a matching version that a row of another SDK lists."""
    versions = {
        file.version
        for file in candidates.listing(dependency.name).files
        if dependency.specifier.contains(file.version, prereleases=True)
    }
    for row in candidates.problem.policy.rules.rows:
        if all(sdk == candidates.selected.sdk for sdk in row.sdk):
            continue
        for listed in row.members.get(dependency.name, ()):
            if any(matches_entry(listed, version) for version in versions):
                return True
    return False
