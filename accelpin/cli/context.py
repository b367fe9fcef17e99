"""Wires the target, the policy and the catalog together for a command that resolves."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import platformdirs

from accelpin.cli.catalog import Tools, Warehouse
from accelpin.cli.console import Console
from accelpin.cli.options import Given, from_pip_settings
from accelpin.cli.settings import choose_platform, load_layers
from accelpin.cli.sources import public_sources
from accelpin.formats.text import platform_line
from accelpin.host.installed import InstalledFiles, scan
from accelpin.host.interpreter import find_target
from accelpin.host.pipconfig import pip_settings
from accelpin.index.cache import Cache
from accelpin.index.download import Downloads
from accelpin.index.listings import Listings
from accelpin.index.metadata import WheelReader
from accelpin.index.network import Network
from accelpin.index.pages import Digester
from accelpin.index.session import Session
from accelpin.index.tasks import Workers
from accelpin.inputs.options import parse_setting
from accelpin.inputs.reqfile import RequestReader
from accelpin.install.build import Builder
from accelpin.install.checkout import Checkouts
from accelpin.install.pip import Pip
from accelpin.install.stage import Stage
from accelpin.model.errors import BadInput
from accelpin.model.findings import Code, Origin, error, warning
from accelpin.model.requirements import BuildSettings, Option, Request, Selection
from accelpin.model.target import Environment
from accelpin.model.urls import SafeUrl
from accelpin.policy.rules import Policy
from accelpin.policy.standing import classify
from accelpin.resolve.problem import Problem

LOOK_AHEAD_THREADS = 32


class Context:
    """Everything that is known before the request is read. `cleanup` ends its life."""

    def __init__(
        self,
        options: Sequence[Option],
        environ: Mapping[str, str],
        console: Console,
        cleanup: ExitStack,
    ) -> None:
        self._environ, self._console, self._cleanup = environ, console, cleanup
        own = Given(options)
        self.layers = load_layers(own, environ)
        self.target = find_target(self.layers.setting("python"), environ)
        installed = scan(self.target.search_path)
        self.platform = choose_platform(self.layers, environ, lambda: installed)
        console.say(
            platform_line(self.platform),
            f"Target: {self.target.python} (Python {self.target.version}, {self.target.chosen_by})",
        )
        rules, remarks = self.layers.effective(self.platform.name)
        console.tell(*remarks)
        self.policy = Policy(rules, self.target.markers)
        others = {
            name: self.layers.rules(name).detect.packages
            for name in self.layers.platforms
            if name != self.platform.name
        }
        stack = classify(self.policy, installed, InstalledFiles(), others)
        self.environment = Environment(installed, stack, bool(self.layers.value("upgrade-stack")))
        settings = pip_settings(self.target.prefix, environ, own.has("isolated"))
        self._configured, self._stated = from_pip_settings(settings), options
        self.given = Given([*self._configured, *options])
        self.scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="accelpin-")))
        self.cache = self._open_cache()
        self.pip = Pip(self.target, environ, self.scratch)

    def read_request(self, arguments: Sequence[str]) -> Request:
        """Read the arguments and files, in pip's order. Raises BadInput with every bad line."""
        session = self._session(self.given)
        reader = RequestReader(self._environ, session.read)
        for option in self.given.all("constraint"):
            reader.add_file(option.value, constraints=True, origin=option.origin)
        for text in arguments:
            reader.add_argument(text)
        for option in self.given.all("editable"):
            reader.add_argument(option.value, editable=True)
        for option in self.given.all("requirement"):
            reader.add_file(option.value, origin=option.origin)
        return reader.request()

    def warehouse(self, request: Request) -> Warehouse:
        """Return the catalog for a request; its `problem` is ready to resolve."""
        index = self.layers.setting("index-url")
        stated = [option for option in self._stated if option.name != "index-url"]
        stated += [Option("index-url", index[0], Origin(index[1]))] if index else []
        self.sources = sources = public_sources(
            self.policy, self._configured, stated, request.options, self.cache, self._environ
        )
        options = (*self.given.options, *request.options)
        tools = self._tools(Given([o for o in options if not o.inline]), sources.no_index)
        return Warehouse(
            tools,
            lambda catalog: Problem(
                self.policy,
                catalog,
                self.environment,
                self.target.version,
                self.platform.sdk,
                sources.public,
                sources.primary,
                request.wanted,
                request.constraints,
                Selection.of(replace(request, options=options)),
            ),
        )

    def _tools(self, given: Given, no_index: bool) -> Tools:
        session, target, console = self._session(given), self.target, self._console
        digester, workers = Digester(target.tags), Workers(LOOK_AHEAD_THREADS)
        self._cleanup.callback(workers.close)
        self.downloads = downloads = Downloads(session)
        isolated = not given.has("no-build-isolation")
        sources = target.prefix / "src" if target.is_virtual else Path("src")
        return Tools(
            digester,
            Listings(session, digester),
            WheelReader(session, downloads),
            workers,
            Checkouts(downloads, self._environ, self.scratch, session.network.offline),
            Builder(target, self.pip, self._environ, self.scratch, isolated),
            Stage(self.policy, downloads, self.cache, self.scratch, console.downloads),
            console,
            _build_settings(given),
            self.scratch if given.has("dry-run") else Path(given.last("src") or sources).absolute(),
            no_index,
        )

    def _session(self, given: Given) -> Session:
        stale = [
            name for option in given.all("refresh-package") for name in option.value.split(",")
        ]
        network = Network(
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
        session = Session(network, self.cache, self._console.tell)
        for option in given.all("index-url", "extra-index-url", "find-links"):
            session.remember(SafeUrl.of_place(option.value))
        self._cleanup.callback(session.close)
        return session

    def _open_cache(self) -> Cache:
        if self.layers.value("no-cache-dir") or self.given.has("no-cache-dir"):
            return Cache(self.scratch)
        named = self.layers.value("cache-dir")
        folder = Path(named or platformdirs.user_cache_dir("accelpin")).expanduser().absolute()
        try:
            return Cache(folder)
        except OSError as problem:
            message = f"cannot use the cache in {folder}: {problem.strerror}; going on without it"
            self._console.tell(warning(Code.CACHE_UNUSABLE, message, hint="pass --cache-dir"))
            return Cache(self.scratch)


def _build_settings(given: Given) -> BuildSettings:
    try:
        return tuple(parse_setting(option.value) for option in given.all("config-settings"))
    except ValueError as problem:
        raise BadInput(error(Code.USAGE, str(problem), hint="as in -C key=value")) from None
