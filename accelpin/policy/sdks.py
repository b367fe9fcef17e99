"""Which builds serve an SDK version, and at which addresses they are."""

from __future__ import annotations

import re

from accelpin.models.rules import Rules, SourceRule
from accelpin.policy.versions import is_in_series, nearest_sdk, same_sdk, sdk_key

ANY_SDK = "*"  # in `by-sdk`, the key of the address for the SDKs that have no entry


class Sdks:
    """Relates an SDK version to those that a platform's rows list."""

    def __init__(self, rules: Rules) -> None:
        self._accepts_nearest = rules.stack.nearest_sdk
        self._listed = list(dict.fromkeys(sdk for row in rules.rows for sdk in row.sdk))
        self._nearest: dict[str, str | None] = {}

    def nearest(self, sdk: str) -> str | None:
        """Return the listed SDK whose rows apply."""
        if sdk not in self._nearest:
            self._nearest[sdk] = nearest_sdk(sdk, self._listed)
        return self._nearest[sdk]

    def listed_as(self, sdk: str) -> str | None:
        """Return the listed SDK that this one counts as, such as 6.4 for 6.4.1, or None."""
        nearest = self.nearest(sdk)
        if nearest and same_sdk(sdk, nearest):
            return nearest
        if self._accepts_nearest and any(is_in_series(sdk, listed) for listed in self._listed):
            return nearest
        return None

    def is_built_for(self, built_for: str, sdk: str) -> bool:
        """Whether a build for the SDK `built_for` is the build that is meant for `sdk`."""
        if same_sdk(built_for, sdk):
            return True
        if listed := self.listed_as(sdk):
            return self.listed_as(built_for) == listed
        return self._accepts_nearest and is_in_series(sdk, built_for)

    def accepts(self, built_for: str, sdk: str) -> bool:
        """Whether such a build may be used with `sdk`.

        Some vendors publish no builds for most SDK versions. An unlisted version then takes the
        builds of the nearest listed one, or of a version between the two.
        """
        if self.is_built_for(built_for, sdk):
            return True
        nearest = self.nearest(sdk)
        if not self._accepts_nearest or nearest is None or self.listed_as(sdk):
            return False
        is_between = sdk_key(nearest) <= sdk_key(built_for) <= sdk_key(sdk)
        return is_between or same_sdk(built_for, nearest)


def urls_for(source: SourceRule, sdk: str | None) -> list[str]:
    """Return a source's addresses for an SDK. An unlisted one has its own, and the nearest's."""
    if not sdk:
        return [source.url]
    listed = [key for key in source.by_sdk if key != ANY_SDK]
    nearest = nearest_sdk(sdk, listed)
    url = source.by_sdk[nearest] if nearest else source.url
    template = source.by_sdk.get(ANY_SDK)
    if template is None or any(is_in_series(sdk, key) for key in listed):
        return [url]
    major, minor, *_ = (*re.findall(r"\d+", sdk), "0", "0")
    return [template.replace("{major}", major).replace("{minor}", minor), url]
