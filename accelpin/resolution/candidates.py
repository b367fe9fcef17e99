"""Which files of a project the rules allow within one row, best first, and why not the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice, takewhile

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.distribution import Distribution
from accelpin.models.errors import InvalidMetadataError, OperationError
from accelpin.models.files import CoreMetadata, FileKind, IndexFile, Listing, Source
from accelpin.models.findings import Code, error
from accelpin.models.metadata import requirements_of
from accelpin.models.requirements import Hash
from accelpin.models.rules import SourceBinding
from accelpin.policy.evaluator import Evaluator
from accelpin.policy.evidence import is_labelled
from accelpin.policy.rejections import Rejection
from accelpin.policy.rows import SelectedStack
from accelpin.policy.versions import nearest_first
from accelpin.resolution.problem import Problem


class CandidateEvaluator:
    def __init__(self, problem: Problem, selected: SelectedStack) -> None:
        self.problem = problem
        self.selected = selected
        self.evaluator = Evaluator(selected, problem.environment, problem.requirements)
        # Each reason continues a sentence that begins with the file's name.
        self.rejected: dict[IndexFile, Rejection] = {}
        self.hashes: dict[NormalizedName, frozenset[Hash]] = {}
        self._demanded: dict[NormalizedName, set[str]] = {}
        self._files: dict[tuple[NormalizedName, int | None], list[IndexFile]] = {}
        self._plain: dict[NormalizedName, bool] = {}
        self._listings: dict[NormalizedName, Listing] = {}
        self._checked: set[IndexFile] = set()
        for line in (*problem.requirements, *problem.constraints):
            if line.name and line.hashes:
                both = self.hashes.get(line.name, line.hashes) & line.hashes
                self.hashes[line.name] = both
            for clause in line.specifier:
                if line.name and clause.operator in ("==", "==="):
                    self._demanded.setdefault(line.name, set()).add(clause.version)

    def source(self, name: NormalizedName) -> Source:
        policy, binding = self.problem.policy, self.problem.policy.binding(name)
        if binding is None:
            return self.problem.public
        return policy.source(binding, self.selected.sdk, self.problem.primary)

    def listing(self, name: NormalizedName) -> Listing:
        try:
            if name not in self._listings:
                self._listings[name] = self.problem.repository.listing(name, self.source(name))
            return self._listings[name]
        except OperationError as exc:
            binding = self.problem.policy.binding(name)
            if binding is None:
                raise
            why = f"{name} comes only from the source {binding.source}, by {binding}"
            way = f"--source {binding.source}=WHERE names a mirror or a folder"
            first = exc.findings[0]
            hint = "; ".join(filter(None, (first.hint, way, binding.advice)))
            raise OperationError(replace(first, details=(why,), package=name, hint=hint)) from None

    def files(self, name: NormalizedName) -> list[IndexFile]:
        """Return the files that pass on what the listing says. Safe to call from any thread."""
        return list(self.offers(name, lambda version: True))

    def offers(
        self, name: NormalizedName, wanted: Callable[[Version], bool]
    ) -> Iterator[IndexFile]:
        """Yield those of the wanted versions, best first, opening as few releases as it takes."""
        listing = self.listing(name)
        if not self._goes_by_version(name, listing):
            yield from (file for file in self._allowed(name, listing, None) if wanted(file.version))
            return
        releases: Iterable[tuple[int, Version]] = enumerate(listing.each_version())
        if preference := self.problem.preferred.get(name):
            first = preference.version
            found = islice(((n, v) for n, v in enumerate(listing.each_version()) if v == first), 1)
            releases = chain(found, ((n, v) for n, v in releases if v != first))
        for position, version in releases:
            if wanted(version):
                yield from self._allowed(name, listing, position)

    def newer(
        self, name: NormalizedName, than: Version, wanted: Callable[[Version], bool]
    ) -> Iterator[IndexFile]:
        """Yield the listed files above a version. Those that are out are in `rejected` by then."""
        listing = self.listing(name)
        for position, version in enumerate(takewhile(than.__lt__, listing.each_version())):
            if wanted(version):
                self._allowed(
                    name, listing, position if self._goes_by_version(name, listing) else None
                )
                yield from listing.release(position)

    def _goes_by_version(self, name: NormalizedName, listing: Listing) -> bool:
        """Whether nothing but a lock's preference comes before the version in `_preference`."""
        if name not in self._plain:
            policy, preference = self.problem.policy, self.problem.preferred.get(name)
            self._plain[name] = not (
                policy.binding(name)
                or name in policy.row_members
                or name in self.hashes
                or self.problem.selection.prefer_binary
                or (preference and preference.near)
                or "+" in "".join(listing.versions)
            )
        return self._plain[name]

    def _allowed(
        self, name: NormalizedName, listing: Listing, position: int | None
    ) -> list[IndexFile]:
        """Screen and order the files of one release, or of all."""
        if (name, position) not in self._files:
            listed = listing.files if position is None else listing.release(position)
            binding = self.problem.policy.binding(name)
            needs_label = binding is not None and self._needs_label(name, binding, listed)
            allowed = []
            for file in listed:
                if rejection := self._screen(file, binding, needs_label):
                    self.rejected[file] = rejection
                else:
                    allowed.append(file)
            if len(allowed) > 1:  # stable, so that of equal files the first place listed wins
                allowed.sort(key=self._preference, reverse=True)
            preference = self.problem.preferred.get(name)
            if preference and preference.near and binding is None:
                order = nearest_first((file.version for file in allowed), preference.version)
                locations = {version: position for position, version in enumerate(order)}
                allowed.sort(key=lambda file: locations[file.version])
            self._files.setdefault((name, position), allowed)
        return self._files[name, position]

    def rank(self, name: NormalizedName, version: Version) -> int | None:
        """Return a version's place in the row; None if it does not belong."""
        policy = self.problem.policy
        if not policy.binding(name) and name not in policy.row_members:
            return 0
        named = {str(version), version.public} & self._demanded.get(name, set())
        # `==2.7.1` means any post release of it, so it does not single out plain 2.7.1.
        vague = name in policy.rules.stack.exact and not version.is_postrelease
        return self.selected.rank(name, version, demanded=bool(named) and not vague)

    def _needs_label(
        self, name: NormalizedName, binding: SourceBinding, files: Sequence[IndexFile]
    ) -> bool:
        """In a place that the user names, an unlabelled build may pass inspection instead.

        But not on an index that has labelled builds: there it is a mirror of the public file.
        """
        source = self.source(name)
        if not self.problem.policy.expects_label(binding):
            return False
        remote = (file for file in files if not file.url.is_local)
        return not source.user_named or any(file.version.local in binding.labels for file in remote)

    def _screen(
        self, file: IndexFile, binding: SourceBinding | None, needs_label: bool
    ) -> Rejection | None:
        policy, label = self.problem.policy, file.version.local
        if label and (build := policy.foreign_label(file.name, label)):
            return Rejection(Code.FOREIGN_BUILD, f"is a {build.title} build")
        if binding and needs_label and label not in binding.labels:
            return Rejection(Code.WRONG_SOURCE, f"lacks the label +{binding.labels.items[0]}")
        if self.rank(file.name, file.version) is None:
            sdk = self.selected.other_sdk(file.name, file.version)
            reason = (
                f"is for SDK {sdk}, not {self.selected.sdk}"
                if sdk
                else "does not belong to this row"
            )
            return Rejection(Code.NOT_AT_SOURCE, reason)
        source_only = self.problem.selection.source_only.side(file.name)
        if source_only is not None and source_only == (file.kind is FileKind.WHEEL):
            option = "--no-binary" if source_only else "--only-binary"
            return Rejection(Code.NO_SOLUTION, f"is ruled out by {option}")
        before = self.problem.selection.uploaded_before
        if before and file.uploaded and file.uploaded >= before.isoformat()[:19]:
            return Rejection(Code.NO_SOLUTION, "is ruled out by --uploaded-prior-to")
        if self._has_wanted_hash(file) is False:
            return Rejection(Code.HASH_MISMATCH, "has none of the hashes that were given")
        return self._check_python(file.requires_python)

    def _has_wanted_hash(self, file: IndexFile) -> bool | None:
        """None if the listing cannot tell; the download is checked in any case."""
        wanted = self.hashes.get(file.name)
        if wanted is None or file.hash is None:
            return None
        if file.hash in wanted:
            return True
        return False if all(algorithm == file.hash[0] for algorithm, _ in wanted) else None

    def _check_python(self, requires: str | None) -> Rejection | None:
        if not requires or self.problem.selection.ignore_requires_python:
            return None
        if runs_on(requires, self.problem.python):
            return None
        return Rejection(Code.NO_SOLUTION, f"needs Python {requires}, not {self.problem.python}")

    def is_preferred(self, file: IndexFile) -> bool:
        preference = self.problem.preferred.get(file.name)
        return preference is not None and preference.version == file.version

    def _preference(self, file: IndexFile) -> tuple[object, ...]:
        """pip's order, below a lock's, the row's and the label's."""
        policy, preference = self.problem.policy, self.problem.preferred.get(file.name)
        return (
            bool(self._has_wanted_hash(file)),
            self.is_preferred(file),
            bool(preference and file.hash in preference.hashes),
            -(self.rank(file.name, file.version) or 0),
            not (file.version.local and self.selected.other_sdk(file.name, file.version)),
            is_labelled(policy, file.name, file.version),
            self.problem.selection.prefer_binary and file.kind is FileKind.WHEEL,
            file.version,
            -file.tag_priority,
            file.build,
            file.url.is_local,
        )

    def is_usable(self, file: IndexFile) -> bool:
        """Read a file's metadata and say whether the file is still in."""
        if file not in self._checked:
            try:
                rejection = self._examine(file, self.problem.repository.metadata(file))
            except InvalidMetadataError as exc:
                rejection = Rejection(Code.BAD_METADATA, f"cannot be used: {exc}")
            if rejection:
                self.rejected[file] = rejection
            self._checked.add(file)
        return file not in self.rejected

    def _examine(self, file: IndexFile, metadata: CoreMetadata) -> Rejection | None:
        policy, stated = self.problem.policy, metadata.version
        labels = {stated.local, file.version.local} - {None}
        if len(labels) > 1:
            message = f"{file.url.display} calls itself {stated}, so it may be another build"
            raise OperationError(
                error(Code.BAD_ARCHIVE, message, hint="pin another release, or have it mended")
            )
        if metadata.name != file.name:
            raise InvalidMetadataError(f"its metadata says {metadata.name} {stated}")
        if Version(stated.public) != Version(file.version.public):
            raise InvalidMetadataError(f"its metadata says version {stated}")
        _, invalid = requirements_of(metadata, policy.markers)
        if invalid:  # pip would refuse the file, even with --no-deps
            raise InvalidMetadataError(f"its requirement {invalid[0]!r} is invalid")
        evidence = self.evaluator.foreign_build(self._distribution(file, metadata))
        if evidence:
            reason = f"is a {evidence.build.title} build: {evidence.reason}"
            return Rejection(Code.FOREIGN_BUILD, reason)
        return self._check_python(metadata.requires_python)

    def _distribution(self, file: IndexFile, metadata: CoreMetadata) -> Distribution:
        """Listing a wheel may cost a request, so only an unlabelled stack package is listed."""
        policy = self.problem.policy
        contents = None
        is_stack_wheel = policy.binding(file.name) and file.kind is FileKind.WHEEL
        if is_stack_wheel and not is_labelled(policy, file.name, file.version):
            contents = partial(self.problem.repository.contents, file)
        return Distribution(
            file.name, file.filename, version=file.version, metadata=metadata, contents=contents
        )


@cache
def runs_on(requires: str, python: Version) -> bool:
    """Whether a Python meets a Requires-Python."""
    try:
        return SpecifierSet(requires).contains(python, prereleases=True)
    except ValueError:
        return True  # pip ignores it too
