"""Decide which files of a project are allowed with one row, sort them, and record rejections."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.distribution import Distribution
from accelpin.models.errors import InvalidMetadataError, OperationError
from accelpin.models.files import CoreMetadata, FileKind, IndexFile, Listing, Source
from accelpin.models.findings import Code, error
from accelpin.models.metadata import requirements_of
from accelpin.models.requirements import Hash
from accelpin.models.rules import SourceBinding
from accelpin.policy.evidence import is_labelled
from accelpin.policy.rejections import Rejection
from accelpin.policy.rows import SelectedStack
from accelpin.policy.versions import base_of, nearest_first
from accelpin.resolution.history import is_only_too_new
from accelpin.resolution.history import supports_python as supports_python
from accelpin.resolution.messages import describe_row, join_hints
from accelpin.resolution.problem import Problem
from accelpin.resolution.version_order import VersionOrder
from accelpin.resolution.version_ranges import ALL_VERSIONS, VersionRange

VersionFilter = Callable[[Version], bool]


class CandidateEvaluator:
    """Checks a file in two steps: by its listing, and by its metadata when that is needed."""

    def __init__(self, problem: Problem, selected: SelectedStack) -> None:
        self.problem = problem
        self.selected = selected
        self.evaluator = problem.evaluator(selected)
        # Each reason completes a sentence that begins with the file's name.
        self.rejected: dict[IndexFile, Rejection] = {}
        # Of the rejected files, those that do not fit the target. True if only --adapt says so.
        self.unfit: dict[IndexFile, bool] = {}
        self._order = VersionOrder(problem)
        self.required_hashes: dict[NormalizedName, frozenset[Hash]] = {}
        self._pinned_versions: dict[NormalizedName, set[str]] = {}
        self._listings: dict[NormalizedName, Listing] = {}
        self._allowed_cache: dict[tuple[NormalizedName, int | None], list[IndexFile]] = {}
        self._version_order_cache: dict[NormalizedName, bool] = {}
        self._metadata_checked: set[IndexFile] = set()
        for line in (*problem.requirements, *problem.constraints):
            if not line.name:
                continue
            if line.hashes:
                earlier = self.required_hashes.get(line.name, line.hashes)
                self.required_hashes[line.name] = earlier & line.hashes
            for clause in line.specifier:
                if clause.operator in ("==", "==="):
                    self._pinned_versions.setdefault(line.name, set()).add(clause.version)

    def source(self, name: NormalizedName) -> Source:
        """Return the only source that may be asked for a package."""
        binding = self.problem.policy.binding(name)
        if binding is None:
            return self.problem.ordinary_source(name)
        return self.problem.policy.source(binding, self.selected.sdk, self.problem.primary)

    def listing(self, name: NormalizedName) -> Listing:
        """Return all files that a package's source has. Raises OperationError if it fails."""
        try:
            if name not in self._listings:
                self._listings[name] = self.problem.repository.listing(name, self.source(name))
            return self._listings[name]
        except OperationError as exc:
            binding = self.problem.policy.binding(name)
            if binding is None:
                raise
            cause = exc.findings[0]
            detail = f"{name} comes only from the source {binding.source}, by {binding}"
            mirror = f"to use a mirror or a directory, pass --source {binding.source}=WHERE"
            hint = join_hints(cause.hint, mirror, binding.advice)
            finding = replace(cause, details=(detail,), package=name, hint=hint)
            raise OperationError(finding) from None

    def files(self, name: NormalizedName) -> list[IndexFile]:
        """Return the files that the listing gives no reason to reject, best first. Thread-safe."""
        return list(self.matching_files(name, lambda version: True))

    def matching_files(
        self, name: NormalizedName, matches: VersionFilter, within: VersionRange = ALL_VERSIONS
    ) -> Iterator[IndexFile]:
        """Like `files`, but only for some versions, and decoding as few of them as possible.

        `within` only saves time: it must include every version that `matches`.
        """
        listing = self.listing(name)
        if self._order.applies_to(name):
            yield from self._in_version_order(name, listing, matches, within)
            return
        if not self._sorts_by_version(name, listing):
            yield from (f for f in self._allowed(name, listing, None) if matches(f.version))
            return
        preference = self.problem.preferred.get(name)
        if preference:
            versions = _preferred_first(listing, preference.version, within)
        else:
            versions = within.select(listing.versions)
        for position, version in versions:
            if matches(version):
                yield from self._allowed(name, listing, position)

    def _in_version_order(
        self, name: NormalizedName, listing: Listing, matches: VersionFilter, within: VersionRange
    ) -> Iterator[IndexFile]:
        """Yield the files of the versions that --as-of and --adapt allow, in their order."""
        positions = self._order.positions(name, matches, within)
        if self._sorts_by_version(name, listing):
            for position in positions:
                yield from self._allowed(name, listing, position)
            return
        versions = self.problem.history(name).versions
        rank = {versions[position]: number for number, position in enumerate(positions)}
        files = [file for file in self._allowed(name, listing, None) if file.version in rank]
        if self.problem.as_of:
            # A vendor's build on an extra index stays first, whatever its date.
            policy = self.problem.policy
            files.sort(key=lambda f: (not is_labelled(policy, name, f.version), rank[f.version]))
        yield from files

    def newer_files(
        self, name: NormalizedName, than: Version, matches: VersionFilter
    ) -> Iterator[IndexFile]:
        """Yield the listed files of newer versions, including those that are in `rejected`."""
        listing = self.listing(name)
        for position, version in enumerate(listing.each_version()):
            if version <= than:
                break
            if matches(version):
                by_version = self._sorts_by_version(name, listing)
                self._allowed(name, listing, position if by_version else None)  # fills `rejected`
                yield from listing.release(position)

    def rank(self, name: NormalizedName, version: Version) -> int | None:
        """Say how well a version fits the row, 0 being best, or None if it does not fit."""
        policy = self.problem.policy
        if not policy.binding(name) and name not in policy.row_members:
            return 0
        pinned = self._pinned_versions.get(name, ())
        is_pinned = str(version) in pinned or version.public in pinned
        # `==2.7.1` matches every post-release of such a package, so it does not select 2.7.1.
        is_ambiguous = name in policy.rules.stack.exact and not version.is_postrelease
        return self.selected.rank(name, version, demanded=is_pinned and not is_ambiguous)

    def is_preferred(self, file: IndexFile) -> bool:
        """Whether a lock or --adapt wants this file's version to be tried first."""
        preference = self.problem.preferred.get(file.name)
        return preference is not None and preference.version == file.version

    def is_usable(self, file: IndexFile) -> bool:
        """Read and check a file's metadata, and say whether the file may be installed."""
        if file not in self._metadata_checked and (inherited := self._invalid_wheel(file)):
            self.unfit[file] = True
            self.rejected[file] = inherited
            self._metadata_checked.add(file)
        if file not in self._metadata_checked:
            try:
                rejection = self._check_metadata(file, self.problem.repository.metadata(file))
            except InvalidMetadataError as exc:
                rejection = Rejection(Code.BAD_METADATA, f"cannot be used: {exc}")
                self.unfit[file] = False
            if rejection:
                self.rejected[file] = rejection
            self._metadata_checked.add(file)
        return file not in self.rejected

    def _invalid_wheel(self, file: IndexFile) -> Rejection | None:
        """--adapt does not build an sdist to get the invalid metadata of its wheel again."""
        adaptation = self.problem.adaptation
        if adaptation is None or file.name in adaptation.accepted:
            return None
        if file.kind is not FileKind.SDIST or file.direct:
            return None
        for other, rejection in list(self.rejected.items()):
            is_same_version = other.name == file.name and other.version == file.version
            if is_same_version and rejection.code is Code.BAD_METADATA:
                return rejection
        return None

    def _sorts_by_version(self, name: NormalizedName, listing: Listing) -> bool:
        """Whether `_sort_key` keeps the listing's order of versions, apart from a locked one."""
        if name not in self._version_order_cache:
            policy = self.problem.policy
            preference = self.problem.preferred.get(name)
            self._version_order_cache[name] = not (
                policy.binding(name)
                or name in policy.row_members
                or name in self.required_hashes
                or self.problem.selection.prefer_binary
                or (preference and preference.near)
                or "+" in "".join(listing.versions)  # some version has a local label
            )
        return self._version_order_cache[name]

    def _allowed(
        self, name: NormalizedName, listing: Listing, position: int | None
    ) -> list[IndexFile]:
        """Check and sort the files of the version at `position`, or with None, of all versions."""
        if (name, position) not in self._allowed_cache:
            listed = listing.files if position is None else listing.release(position)
            binding = self.problem.policy.binding(name)
            requires_label = binding is not None and self._requires_label(name, binding, listed)
            allowed = []
            for file in listed:
                if rejection := self._check_listed(file, binding, requires_label):
                    self.rejected[file] = rejection
                else:
                    allowed.append(file)
            if len(allowed) > 1:  # the sort is stable: of equal files, the first index wins
                allowed.sort(key=self._sort_key, reverse=True)
            preference = self.problem.preferred.get(name)
            if preference and preference.near and binding is None:
                nearest = nearest_first((file.version for file in allowed), preference.version)
                distance = {version: number for number, version in enumerate(nearest)}
                allowed.sort(key=lambda file: distance[file.version])
            self._allowed_cache.setdefault((name, position), allowed)  # a thread may be first
        return self._allowed_cache[name, position]

    def _sort_key(self, file: IndexFile) -> tuple[object, ...]:
        """Sort by the user's hashes, the lock, the row and the label, and then as pip does."""
        preference = self.problem.preferred.get(file.name)
        return (
            bool(self._has_required_hash(file)),
            self.is_preferred(file),
            bool(preference and file.hash in preference.hashes),
            -(self.rank(file.name, file.version) or 0),
            not (file.version.local and self.selected.other_sdk(file.name, file.version)),
            is_labelled(self.problem.policy, file.name, file.version),
            self.problem.selection.prefer_binary and file.kind is FileKind.WHEEL,
            file.version,
            -file.tag_priority,
            file.build,
            file.url.is_local,
        )

    def _requires_label(
        self, name: NormalizedName, binding: SourceBinding, files: Sequence[IndexFile]
    ) -> bool:
        """In a source that the user gave, a file without a label is inspected instead.

        The exception is an index that also has labelled files: there it mirrors the public file.
        """
        if not self.problem.policy.expects_label(binding):
            return False
        if not self.source(name).user_named:
            return True
        return any(not file.url.is_local and file.version.local in binding.labels for file in files)

    def _check_listed(
        self, file: IndexFile, binding: SourceBinding | None, requires_label: bool
    ) -> Rejection | None:
        """Check what the listing says about a file."""
        selection = self.problem.selection
        label = file.version.local
        if label and (build := self.problem.policy.foreign_label(file.name, label)):
            return Rejection(Code.FOREIGN_BUILD, f"is a {build.title} build")
        if self.evaluator.is_denied_file(file):
            return Rejection(Code.FOREIGN_BUILD, "lacks this platform's label")
        if binding and requires_label and label not in binding.labels:
            return Rejection(Code.WRONG_SOURCE, f"lacks the label +{binding.labels.items[0]}")
        if self.rank(file.name, file.version) is None:
            return self._outside_row(file)
        source_only = selection.source_only.value_for(file.name)
        if source_only is True and file.kind is FileKind.WHEEL:
            return Rejection(Code.NO_SOLUTION, "is excluded by --no-binary")
        if source_only is False and file.kind is not FileKind.WHEEL:
            return Rejection(Code.NO_SOLUTION, "is excluded by --only-binary")
        before = selection.uploaded_before
        if before and file.uploaded and file.uploaded >= before.isoformat()[:19]:  # to the second
            return Rejection(Code.NO_SOLUTION, "is excluded by --uploaded-prior-to")
        cutoff = self.problem.project.cutoff(file) if self.problem.project else None
        if cutoff and cutoff.time and (file.uploaded or "") >= cutoff.time.isoformat()[:19]:
            return Rejection(Code.NO_SOLUTION, f"is excluded by exclude-newer ({cutoff.origin})")
        if self._has_required_hash(file) is False:
            return Rejection(Code.HASH_MISMATCH, "has none of the hashes that were given")
        if rejection := self._check_python(file, file.requires_python):
            return rejection
        if reason := self._order.why_avoided(file.name, file.version):
            self.unfit[file] = True
            return Rejection(Code.NO_SOLUTION, reason)
        return None

    def _outside_row(self, file: IndexFile) -> Rejection:
        sdk = self.selected.other_sdk(file.name, file.version)
        if sdk:
            return Rejection(Code.NOT_AT_SOURCE, f"is for SDK {sdk}, not {self.selected.sdk}")
        stack = describe_row(self.problem.policy, self.selected.row)
        return Rejection(Code.NOT_AT_SOURCE, f"does not match {stack}")

    def _has_required_hash(self, file: IndexFile) -> bool | None:
        """Return None if the listing does not show it. The download is checked in any case."""
        required = self.required_hashes.get(file.name)
        if required is None or file.hash is None:
            return None
        if file.hash in required:
            return True
        if any(algorithm != file.hash[0] for algorithm, _ in required):
            return None
        return False

    def _check_python(self, file: IndexFile, requires_python: str | None) -> Rejection | None:
        if not requires_python or self.problem.selection.ignore_requires_python:
            return None
        python = self.problem.python
        if supports_python(requires_python, python):
            return None
        is_adapted = self.problem.adaptation and file.kind is FileKind.DIRECTORY
        if is_adapted and is_only_too_new(requires_python, python):
            return None  # the vendor's stack decides the Python; the result has a warning
        self.unfit[file] = False
        return Rejection(Code.NO_SOLUTION, f"requires Python {requires_python}, not {python}")

    def _check_metadata(self, file: IndexFile, metadata: CoreMetadata) -> Rejection | None:
        version = metadata.version
        if version.local and file.version.local and version.local != file.version.local:
            message = (
                f"{file.url.display} has the version {version} in its metadata, "
                "so it may be a different build"
            )
            hint = "pin another version, or ask the publisher to fix the file"
            raise OperationError(error(Code.BAD_ARCHIVE, message, hint=hint))
        if metadata.name != file.name:
            raise InvalidMetadataError(f"its metadata says {metadata.name} {version}")
        if Version(version.public) != Version(file.version.public):
            raise InvalidMetadataError(f"its metadata says version {version}")
        _, invalid = requirements_of(metadata, self.problem.policy.markers)
        if invalid:  # pip would refuse the file, even with --no-deps
            raise InvalidMetadataError(f"its requirement {invalid[0]!r} is invalid")
        evidence = self.evaluator.foreign_build(self._distribution(file, metadata))
        if evidence:
            reason = f"is a {evidence.build.title} build: {evidence.reason}"
            return Rejection(Code.FOREIGN_BUILD, reason)
        return self._check_python(file, metadata.requires_python)

    def _distribution(self, file: IndexFile, metadata: CoreMetadata) -> Distribution:
        """Reading a wheel's paths may cost a request, so only unlabelled stack wheels get that."""
        policy = self.problem.policy
        contents = None
        is_stack_wheel = policy.binding(file.name) and file.kind is FileKind.WHEEL
        if is_stack_wheel and not is_labelled(policy, file.name, file.version):
            contents = partial(self.problem.repository.contents, file)
        return Distribution(
            file.name, file.filename, version=file.version, metadata=metadata, contents=contents
        )


def _preferred_first(
    listing: Listing, preferred: Version, within: VersionRange
) -> Iterator[tuple[int, Version]]:
    """Yield each version with its position in the listing: the preferred one, then the newest."""
    base = base_of(preferred)
    for position, version in VersionRange(base, base).select(listing.versions):
        if version == preferred:
            yield position, version
            break
    for position, version in within.select(listing.versions):
        if version != preferred:
            yield position, version
