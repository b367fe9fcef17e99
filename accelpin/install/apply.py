"""Change the environment: remove, install, verify and record."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from accelpin.host.installed import record_digest, scan
from accelpin.install.pip import Pip
from accelpin.install.provenance import mend_dist_info, write_receipts
from accelpin.install.stage import Staged
from accelpin.model.errors import BadInput, Failed
from accelpin.model.findings import Code, error
from accelpin.model.plan import Plan
from accelpin.model.target import Installed, Receipt, Target
from accelpin.model.urls import SafeUrl


@dataclass(frozen=True)
class Destination:
    """The target, and the options that say how pip writes to it."""

    target: Target
    accel: str
    user: bool = False
    break_system_packages: bool = False
    flags: tuple[str, ...] = ()

    def check(self) -> None:
        """Refuse what pip would refuse, before anything is downloaded."""
        target = self.target
        if target.managed_notice is not None and not self.break_system_packages:
            message = f"{target.python} is managed by the system (PEP 668)"
            hint = "use a virtual environment, or pass --break-system-packages"
            notice = filter(None, target.managed_notice.splitlines()[:4])
            raise BadInput(error(Code.BAD_TARGET, message, *notice, hint=hint))
        if self.user and target.user_site is None:
            message = f"{target.python} cannot see packages installed with --user"
            raise BadInput(error(Code.BAD_TARGET, message, hint="leave out --user"))
        site = next(folder for folder in (target.site, *target.site.parents) if folder.exists())
        if target.user_site is None and not os.access(site, os.W_OK):
            hint = "use an environment of your own"
            raise BadInput(error(Code.BAD_TARGET, f"{site} is not writable", hint=hint))

    def sites(self) -> list[Path]:
        """Return the folders of the target's path that pip installs to, and removes from."""
        target = self.target
        home = target.user_site if self.user and target.user_site else target.site
        twins = (home.resolve(), Path(str(home).replace("/lib/", "/lib64/")).resolve())
        return [folder for folder in target.search_path if folder.resolve() in twins]

    def folders(self) -> list[Path]:
        """Return where pip may put a package: its folder need not exist yet."""
        target = self.target
        return list(
            dict.fromkeys(filter(None, (*target.search_path, target.site, target.user_site)))
        )


def apply(
    plan: Plan,
    staged: Sequence[Staged],
    origins: Mapping[str, Mapping[str, Any]],
    destination: Destination,
    pip: Pip,
) -> str:
    """Carry out a plan and return pip's output. `origins` has each direct URL's description."""
    python = destination.target.python
    variables = {"PIP_BREAK_SYSTEM_PACKAGES": "1"} if destination.break_system_packages else {}
    flags = [*destination.flags, *(["--user"] if destination.user else [])]
    # Removal comes first: afterwards it would delete the files that the two share.
    output = pip.uninstall(python, plan.removals, variables) if plan.removals else ""
    try:
        if staged:
            output += pip.install(python, [item.wheel for item in staged], flags, variables)
    finally:
        missing = _record(plan, staged, origins, destination)
    if missing:
        message = f"pip reported success, but {python} cannot see the new {missing[0]}"
        hint = "run again with -v to see where pip has put it"
        raise Failed(error(Code.INSTALL_FAILED, message, hint=hint))
    return output


def _record(
    plan: Plan,
    staged: Sequence[Staged],
    origins: Mapping[str, Mapping[str, Any]],
    destination: Destination,
) -> list[str]:
    """Record what pip has put in place, even if it then failed. Return what is not in place."""
    sites = {folder: scan([folder]) for folder in destination.folders()}
    receipts: dict[Path, dict[str, Receipt]] = {}
    row, missing = plan.resolution.row, []
    for item in staged:
        name = item.pin.name
        copies = [found[name] for found in sites.values() if name in found]
        package = next((copy for copy in copies if _is_from(copy, item)), None)
        if package is None:
            missing.append(str(item.pin))
            continue
        mend_dist_info(package.info, origins.get(name), item.pin.requested)
        receipts.setdefault(package.info.parent, {})[name] = Receipt(
            version=str(item.pin.version),
            source=item.file.source,
            url=str(item.file.url),
            sha256=item.origin_sha256,
            accel=destination.accel,
            row=row.id if row and name in row.members else None,
            record_sha256=record_digest(package.info),
        )
    for site, added in receipts.items():
        write_receipts(site, added, set(sites[site]))
    return missing


def _is_from(package: Installed, item: Staged) -> bool:
    url = (package.direct_url or {}).get("url")
    return isinstance(url, str) and SafeUrl.parse(url).path == item.wheel.path.absolute()
