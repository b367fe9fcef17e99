"""Wires the target, the policy and the catalog together for a command that resolves."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from packaging.utils import NormalizedName

from accelpin.build.backend import Builder
from accelpin.build.preparer import Bench, BuildOptions, SourcePreparer
from accelpin.build.source_tree import SourceTrees, split_revision
from accelpin.cache.store import Cache
from accelpin.cli.call import Call
from accelpin.cli.site import configured
from accelpin.concurrency import Workers
from accelpin.config.indexes import public_sources
from accelpin.config.layers import Layers
from accelpin.config.pip_options import Given
from accelpin.config.platforms import cache_folder
from accelpin.environment.installed import InstalledFiles
from accelpin.environment.pip_runner import Pip
from accelpin.index.listings import Listings
from accelpin.index.metadata import WheelReader
from accelpin.index.pages import PageParser
from accelpin.inputs.anyfile import add_any, add_group, add_script
from accelpin.inputs.options import parse_setting
from accelpin.inputs.reqfile import RequestReader
from accelpin.install.environment_lock import SCRATCH_PREFIX
from accelpin.install.prepare import WheelPreparer
from accelpin.models.errors import PolicyError, UsageError
from accelpin.models.findings import Code, Origin, error, warning
from accelpin.models.lock import LockedPackage
from accelpin.models.requirements import (
    BuildSettings,
    Option,
    Request,
    RequirementLine,
    SelectionPreferences,
)
from accelpin.models.rules import Platform
from accelpin.models.target import Environment, InstalledPackage, TargetPython
from accelpin.models.urls import SafeUrl
from accelpin.network.client import NetworkClient
from accelpin.network.download import Downloads
from accelpin.network.settings import NetworkSettings
from accelpin.policy.provenance import classify
from accelpin.policy.rules import Policy
from accelpin.repository import IndexRepository, Tools
from accelpin.resolution.candidates import runs_on
from accelpin.resolution.problem import Preference, Problem

LOOK_AHEAD_THREADS = 32


class Context:
    """Everything that is known before the request is read.

    `native` is the interpreter that runs builds, if `target` describes another machine.
    """

    def __init__(
        self,
        call: Call,
        layers: Layers,
        platform: Platform,
        target: TargetPython,
        native: TargetPython | None = None,
        may_build: bool = True,
    ) -> None:
        self._call, self._environ, self._console = call, call.environ, call.console
        self.layers, self.platform, self.target, self.native = layers, platform, target, native
        self._may_build = may_build
        rules, remarks = layers.effective(platform.name)
        call.console.tell(*remarks)
        self.policy = Policy(rules, target.markers)
        self.environment = Environment({}, {})
        self._configured = configured(call, target)
        self.given = Given([*self._configured, *call.given.options])
        call.console.animate = call.console.animate and self.given.last("progress-bar") != "off"
        self.scratch = Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX))
        if self.given.has("no-clean"):
            call.console.say(f"Build folders are kept in {self.scratch}")
        else:
            call.cleanup.callback(shutil.rmtree, self.scratch, ignore_errors=True)
        self.cache = self._open_cache()
        self.pip = Pip(native or target, call.environ, self.scratch)

    def see(self, installed: Mapping[NormalizedName, InstalledPackage]) -> None:
        """Take what is installed into account. Until then, the environment counts as empty."""
        others = {
            name: self.layers.signs(name).packages
            for name in (self.layers.platforms if installed else ())
            if name not in self.policy.rules.kin and not self.layers.is_channel(name)
        }
        stack = classify(self.policy, installed, InstalledFiles(), others)
        self.environment = Environment(installed, stack, bool(self.layers.value("upgrade-stack")))

    def reader(self) -> RequestReader:
        return RequestReader(self._environ, self._session(self.given).read)

    def read_request(self, arguments: Sequence[str]) -> Request:
        """Read the arguments and files, in pip's order. Bad lines are findings."""
        reader = self.reader()
        for option in self.given.all("constraint"):
            reader.add_file(option.value, constraints=True, origin=option.origin)
        for text in arguments:
            reader.add_argument(text)
        for option in self.given.all("editable"):
            reader.add_argument(option.value, editable=True)
        extras = self.given.values("extra")
        if extras and not any(path.endswith(".toml") for path in self.given.values("requirement")):
            hint = "for a package or a folder write NAME[EXTRA] or .[EXTRA]"
            raise UsageError(error(Code.USAGE, "--extra goes with -r pyproject.toml", hint=hint))
        for option in self.given.all("requirement"):
            self._check_python(option.value, add_any(reader, option.value, option.origin, extras))
        for text in self.given.values("group"):
            add_group(reader, text)
        for path in self.given.values("requirements-from-script"):
            self._check_python(path, add_script(reader, path))
        if self.given.has("only-deps") and self.given.all("requirement", "group", "no-deps"):
            message = "--only-deps goes with named packages, not with -r, --group or --no-deps"
            raise UsageError(error(Code.USAGE, message, hint="as in: --only-deps ."))
        return reader.request()

    def _check_python(self, path: str, requires: str | None) -> None:
        version = self.target.version
        if requires and not (
            self.given.has("ignore-requires-python") or runs_on(requires, version)
        ):
            message = f"{path} needs Python {requires}, not {version}"
            raise PolicyError(error(Code.NO_SOLUTION, message, hint="choose another with --python"))

    def _build_constraints(self) -> tuple[RequirementLine, ...]:
        reader = self.reader()
        for option in self.given.all("build-constraint"):
            reader.add_file(option.value, constraints=True, origin=option.origin)
        request = reader.request()
        if any(finding.is_error for finding in request.findings):
            raise UsageError(*request.findings)
        return request.constraints

    def warehouse(self, request: Request, keep: Sequence[LockedPackage] = ()) -> IndexRepository:
        """Return the catalog for a request; its `problem` prefers what is in `keep`."""
        index = self.layers.setting("index-url")
        stated = [option for option in self._call.given.options if option.name != "index-url"]
        stated += [Option("index-url", index[0], Origin(index[1]))] if index else []
        self.sources = sources = public_sources(
            self.policy, self._configured, stated, request.options, self.cache, self._environ
        )
        options = (*self.given.options, *request.options)
        tools = self._tools(Given([o for o in options if not o.inline]), sources.no_index, request)
        for entry in keep:
            if entry.url and entry.commit:
                tools.bench.checkouts.commits[split_revision(entry.url)[0], entry.revision] = (
                    entry.commit
                )
        return IndexRepository(
            tools,
            lambda repository: Problem(
                self.policy,
                repository,
                self.environment,
                self.target.version,
                self.platform.sdk,
                sources.public,
                sources.primary,
                request.requirements,
                request.constraints,
                SelectionPreferences.of(replace(request, options=options)),
                preferred={e.name: Preference(e.version, e.hashes) for e in keep if e.version},
            ),
        )

    def _tools(self, given: Given, no_index: bool, request: Request) -> Tools:
        session, target, console = self._session(given), self.target, self._console
        parser, workers = PageParser(target.tags), Workers(0)
        # While the cache answers, there is no wait that looking ahead could fill.
        session.on_connect(partial(workers.grow, LOOK_AHEAD_THREADS))
        self._call.cleanup.callback(workers.close)
        downloads = Downloads(session)
        isolated = not given.has("no-build-isolation")
        sources = target.prefix / "src" if target.is_virtual else Path("src")
        lasting = "dry-run" in self._call.accepted and not given.has("dry-run")

        @cache
        def native() -> SourcePreparer:
            assert self.native
            return (
                Context(self._call, self.layers, self.platform, self.native)
                .warehouse(request)
                .workshop
            )

        options = BuildOptions(
            _build_settings(given),
            self._build_constraints() if given.all("build-constraint") else (),
            Path(given.last("src") or sources).absolute() if lasting else self.scratch,
            isolated,
            given.has("check-build-dependencies"),
            self._may_build,
        )
        return Tools(
            parser,
            Listings(session, parser),
            downloads,
            WheelReader(session, downloads),
            workers,
            WheelPreparer(self.policy, downloads, self.cache, self.scratch, console.downloads),
            no_index,
            Bench(
                SourceTrees(downloads, self._environ, self.scratch, session.network.offline),
                Builder(
                    self.native or target,
                    self.pip,
                    self._environ,
                    self.scratch,
                    isolated,
                    self.cache,
                ),
                options,
                console,
                native if self.native else None,
            ),
        )

    def _session(self, given: Given) -> NetworkClient:
        stale = [
            name for option in given.all("refresh-package") for name in option.value.split(",")
        ]
        network = NetworkSettings(
            self._environ,
            offline=bool(self.layers.value("offline")),
            retries=int(given.number("retries", 5, least=0)),
            timeout=given.number("timeout", 15, least=0.001),
            proxy=given.last("proxy"),
            proxy_from_environment=not given.has("no-proxy-env"),
            cert=given.last("cert"),
            client_cert=given.last("client-cert"),
            trusted_hosts=tuple(option.value for option in given.all("trusted-host")),
            keyring=given.last("keyring-provider") in ("import", "subprocess"),
            refresh=frozenset([":all:"] if given.has("upgrade") else stale),
        )
        session = NetworkClient(network, self.cache, self._console.tell)
        for option in given.all("index-url", "extra-index-url", "find-links"):
            session.remember(SafeUrl.from_location(option.value))
        self._call.cleanup.callback(session.close)
        return session

    def _open_cache(self) -> Cache:
        if self.layers.value("no-cache-dir") or self.given.has("no-cache-dir"):
            return Cache(self.scratch)
        directory = cache_folder(self.layers)
        try:
            return Cache(directory)
        except OSError as exc:
            message = f"cannot use the cache in {directory}: {exc.strerror}; going on without it"
            self._console.tell(warning(Code.CACHE_UNUSABLE, message, hint="pass --cache-dir"))
            return Cache(self.scratch)


def _build_settings(given: Given) -> BuildSettings:
    try:
        return tuple(parse_setting(option.value) for option in given.all("config-settings"))
    except ValueError as exc:
        raise UsageError(error(Code.USAGE, str(exc), hint="as in -C key=value")) from None
