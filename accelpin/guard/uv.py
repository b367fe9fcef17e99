"""The arguments of `uv pip install`, as those of `accelpin install`."""

from __future__ import annotations

import datetime
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from accelpin.config.arguments import Arguments, Parser, RecordOption, parse_boolean
from accelpin.config.commands import COMMANDS
from accelpin.guard import uv_project
from accelpin.guard.uv_table import INDEX_VARIABLES, OPTIONS, PRERELEASE
from accelpin.models.errors import UsageError
from accelpin.models.findings import COMMAND_LINE, Code, Finding, Origin, error, note
from accelpin.models.requirements import Option
from accelpin.models.urls import is_url
from accelpin.models.values import entity
from accelpin.policy.indexes import FIRST_INDEX

_BY_NAME = {option.name: option for option in OPTIONS}


@entity
class UvCommand:
    """What a `uv pip install` asks for."""

    arguments: Arguments  # of `accelpin install`
    settings: tuple[Option, ...]  # these count as pip's settings do
    overrides: tuple[Option, ...]  # requirements files
    excludes: tuple[Option, ...]
    exact: bool
    findings: tuple[Finding, ...]


def translate(words: Sequence[str], environ: Mapping[str, str], has_target: bool) -> UvCommand:
    """Read the arguments and uv's variables. Raises UsageError for all that cannot be honoured.

    With `has_target`, accelpin was given an interpreter, and only uv's --python replaces that.
    """
    parsed = _parse(words)
    given = Arguments([*_from_variables(parsed, environ), *parsed.options], parsed.positional)
    options: list[Option] = []
    errors: list[Finding] = []
    # In uv, --index comes before --extra-index-url wherever it is written.
    for option in sorted(given.options, key=lambda option: option.name != "index"):
        try:
            options += _translate_option(option, given)
        except UsageError as exc:
            errors += exc.findings
    if errors:
        raise UsageError(*errors)
    if given.has("python") or not has_target:
        options += uv_project.target(given, environ)
    settings = list(_index_settings(environ))
    if given.last("index-strategy") != "unsafe-best-match":
        settings.append(Option(FIRST_INDEX, "", COMMAND_LINE))
    return UvCommand(
        arguments=Arguments(options, given.positional),
        settings=tuple(settings),
        overrides=given.all("overrides"),
        excludes=given.all("excludes"),
        exact=given.has("exact"),
        findings=tuple(_notices(given)),
    )


def _parse(words: Sequence[str]) -> Arguments:
    """An option that is not in uv's table is `install`'s, as most of uv's are."""
    parser = Parser(prog="uv pip install", arguments="", description="", examples=())
    parser.allow_abbrev = False
    parser.set_defaults(options=[])
    parser.add_argument("positional", nargs="*")
    specs = [(option.flags, option.name, option.has_value) for option in OPTIONS]
    specs += [(spec.flags, spec.name, bool(spec.value)) for spec in COMMANDS["install"].specs]
    taken: set[str] = set()
    for all_flags, name, has_value in specs:
        flags = [flag for flag in all_flags.split() if flag not in taken]
        taken.update(flags)
        if flags:
            nargs = None if has_value else 0
            parser.add_argument(*flags, action=RecordOption, const=name, nargs=nargs)
    end = words.index("--") if "--" in words else len(words)
    parsed, unknown = parser.parse_known_intermixed_args(words[:end])
    if unknown:
        flag = unknown[0].partition("=")[0]
        raise _unsupported(flag, COMMAND_LINE, "check its spelling, or remove it")
    return Arguments(parsed.options, [*parsed.positional, *words[end + 1 :]])


def _from_variables(given: Arguments, environ: Mapping[str, str]) -> Iterator[Option]:
    for spec in OPTIONS:
        text = environ.get(spec.variable, "") if spec.variable else ""
        if not text or given.has(spec.name):
            continue
        origin = Origin(spec.variable)
        if spec.has_value:
            values = text.split() if spec.many else [text]
            yield from (Option(spec.name, value, origin) for value in values)
        elif parse_boolean(text, spec.variable, origin):
            yield Option(spec.name, "", origin)


def _index_settings(environ: Mapping[str, str]) -> Iterator[Option]:
    for variable, name in INDEX_VARIABLES.items():
        separator = "," if name == "find-links" else None
        for value in environ.get(variable, "").split(separator):
            if value:
                yield _index(Option(name, value, Origin(variable)), name)


def _translate_option(option: Option, given: Arguments) -> list[Option]:
    name = option.name
    if name not in _BY_NAME:
        return [option]
    spec = _BY_NAME[name]
    if spec.refused:
        raise _unsupported(f"--{name}", option.origin, spec.refused)
    if spec.means:
        return _options(spec.means, option)
    if name == "requirements":
        return [_requirements_file(option)]
    if name == "index-url":
        return [_index(option, "index-url")]
    if name in ("index", "extra-index-url"):
        return [_index(option, "extra-index-url")]
    if name == "extra":
        return [replace(option, value=extra) for extra in option.value.split(",")]
    if name == "all-extras":
        return [Option("extra", extra, option.origin) for extra in uv_project.all_extras(given)]
    if name == "exclude-newer":
        return [Option("uploaded-prior-to", _cutoff(option), option.origin)]
    if name == "prerelease" and option.value in PRERELEASE:
        return _options(PRERELEASE[option.value], option)
    if name == "prerelease" or (name == "resolution" and option.value != "highest"):
        raise _unsupported(f"--{name} {option.value}", option.origin, "remove it")
    if name == "no-sources" and (file := uv_project.file_with_sources(given)):
        hint = f"remove the option, or the table [tool.uv.sources] from {file}"
        raise _unsupported("--no-sources", option.origin, hint)
    return []


def _options(means: str, option: Option) -> list[Option]:
    result = []
    for word in means.split():
        name, equals, value = word.partition("=")
        result.append(Option(name, value if equals else option.value, option.origin))
    return result


def _requirements_file(option: Option) -> Option:
    path = "/dev/stdin" if option.value == "-" else option.value
    is_script = path.endswith(".py") and os.path.basename(path) != "setup.py"
    return Option("requirements-from-script" if is_script else "requirement", path, option.origin)


def _index(option: Option, name: str) -> Option:
    """uv accepts NAME=URL too, and the name of an index in its configuration."""
    location = re.sub(r"^[\w.-]+=", "", option.value)
    if name != "find-links" and not is_url(location) and not os.path.isdir(location):
        raise _unsupported(f"--{option.name} {location}", option.origin, "specify the index's URL")
    return Option(name, location, option.origin)


def _cutoff(option: Option) -> str:
    """In uv a date includes that whole day, in the local time zone."""
    duration = re.fullmatch(r"(\d{1,4}) ?(day|week)s?", option.value)
    if duration:
        days_in_unit = 7 if duration[2] == "week" else 1
        return f"P{int(duration[1]) * days_in_unit}D"
    try:
        return (datetime.date.fromisoformat(option.value) + datetime.timedelta(days=1)).isoformat()
    except (ValueError, OverflowError):
        return option.value  # a time, or else an error that `install` reports


def _notices(given: Arguments) -> Iterator[Finding]:
    for option in given.all("torch-backend"):
        message = f"--torch-backend {option.value} is ignored: the platform decides torch's source"
        yield note(Code.INDEX_IGNORED, message, origin=option.origin)
    if not given.has("no-config"):
        yield from uv_project.unread_settings(given)


def _unsupported(what: str, origin: Origin, hint: str) -> UsageError:
    message = f"accelpin cannot honour `uv pip install {what}`"
    return UsageError(error(Code.USAGE, message, origin=origin, hint=hint))
