"""Recognise a vendor's build of any package, by its label or by the libraries that it links to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.filenames import parse_version
from accelpin.models.files import Library, Listing
from accelpin.models.target import InstalledPackage
from accelpin.models.urls import SafeUrl
from accelpin.models.values import frozen
from accelpin.policy.evidence import library_stem
from accelpin.policy.rules import Policy


@frozen
class Offers:
    """Looks at the files that the user has made available for a denied name."""

    # The files outside the main index. No request is made for the files themselves.
    listing: Callable[[NormalizedName], Listing | None]
    libraries: Callable[[Path], Sequence[Library]]  # of a wheel on disk


NO_OFFERS = Offers(listing=lambda name: None, libraries=lambda path: ())


@frozen
class OfferedBuilds:
    """The versions of one package that are built for this platform, newest first."""

    usable: Sequence[Version] = ()
    for_other_targets: Sequence[Version] = ()
    other_pythons: Sequence[str] = ()  # the interpreter tags of the wheels for other targets
    unlabelled: frozenset[SafeUrl] = frozenset()  # wheels on disk that link to the SDK

    def __bool__(self) -> bool:
        return bool(self.usable or self.for_other_targets)

    def has_match(self, specifier: SpecifierSet) -> bool:
        """Whether a usable build matches a specifier."""
        return any(specifier.contains(version, prereleases=True) for version in self.usable)


def offered_builds(policy: Policy, offers: Offers, name: NormalizedName) -> OfferedBuilds:
    """Return the vendor's builds of a package that are on offer."""
    listing = offers.listing(name)
    if listing is None:
        return OfferedBuilds()

    def labelled(texts: Sequence[str]) -> list[Version]:
        versions = filter(None, (parse_version(text) for text in texts if "+" in text))
        return [version for version in versions if policy.is_native_label(version.local)]

    unlabelled = [
        file
        for file in listing.files
        if not policy.build_of(file.version.local) and is_vendor_wheel(policy, offers, file.url)
    ]
    usable = {*labelled(listing.versions), *(file.version for file in unlabelled)}
    pythons = {tag.partition("-")[0] for tag in listing.incompatible_tags}
    return OfferedBuilds(
        usable=sorted(usable, reverse=True),
        for_other_targets=sorted(labelled(listing.incompatible_versions), reverse=True),
        other_pythons=sorted(pythons),
        unlabelled=frozenset(file.url for file in unlabelled),
    )


def is_vendor_wheel(policy: Policy, offers: Offers, url: SafeUrl) -> bool:
    """Only a wheel on disk is looked into: a remote one may be the denied CUDA package."""
    if not url.is_local or not url.filename.endswith(".whl"):
        return False
    return links_to_sdk(policy, partial(offers.libraries, url.path))


def links_to_sdk(policy: Policy, libraries: Callable[[], Sequence[Library]]) -> bool:
    """Whether a distribution needs a library of this platform's SDK, and none of CUDA's."""
    if not policy.sdk_libraries:
        return False
    needed = {library_stem(name) for library in libraries() for name in library.needed}
    for build in policy.foreign_builds:
        # A wheel with a backend for each vendor is the public build.
        if not policy.is_imitated(build) and not needed.isdisjoint(build.libraries):
            return False
    return any(stem in policy.sdk_libraries for stem in needed)


def is_installed_vendor_build(
    policy: Policy,
    package: InstalledPackage,
    *,
    tags: Callable[[], Sequence[str]],
    libraries: Callable[[], Sequence[Library]],
) -> bool:
    """Whether an installed package is a build for this platform that a public one would replace."""
    is_denied = policy.denial(package.name) is not None
    label = package.version.local
    build = policy.build_of(label) if label else None
    if build and policy.is_native(build):
        # Where the public builds are the native ones, an index can give the package again.
        return is_denied or not build.public_labels
    if not policy.sdk_libraries:
        return False
    if not is_denied:
        # Reading libraries is slow. The public index accepts no wheel with a `linux_*` tag, and
        # what accelpin or conda has installed can be installed again.
        if package.record or package.is_from_conda:
            return False
        if not any("-linux_" in tag for tag in tags()):
            return False
    return links_to_sdk(policy, libraries)
