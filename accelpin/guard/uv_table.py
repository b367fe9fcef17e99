"""The options and environment variables of `uv pip install`, and what each is to accelpin."""

from __future__ import annotations

from accelpin.models.values import frozen


@frozen
class UvOption:
    """One option. With neither `means` nor `refused`, `guard/uv.py` handles it or it is ignored."""

    flags: str  # the first long flag is its name
    has_value: bool = False
    means: str = ""  # accelpin's options; one without a value takes this option's value
    refused: str = ""  # what to do instead
    variable: str = ""  # it applies if the option is not given
    many: bool = False  # whether that variable holds a list

    @property
    def name(self) -> str:
        return next(flag[2:] for flag in self.flags.split() if flag.startswith("--"))


def _with_value(flags: str, means: str = "", variable: str = "", many: bool = False) -> UvOption:
    return UvOption(flags, has_value=True, means=means, variable=variable, many=many)


def _refused(flags: str, hint: str, variable: str = "") -> UvOption:
    return UvOption(flags, has_value=True, refused=hint, variable=variable)


_TRANSLATED = (
    _with_value("-e --editable", "editable"),
    _with_value("-c --constraints --constraint", "constraint", "UV_CONSTRAINT", many=True),
    _with_value(
        "-b --build-constraints --build-constraint",
        means="build-constraint",
        variable="UV_BUILD_CONSTRAINT",
        many=True,
    ),
    _with_value("-C --config-setting --config-settings", "config-settings"),
    _with_value(
        "--allow-insecure-host --trusted-host", "trusted-host", "UV_INSECURE_HOST", many=True
    ),
    UvOption("-U --upgrade", means="upgrade= upgrade-strategy=eager"),
    UvOption("--reinstall --force-reinstall", means="force-reinstall="),
    UvOption("--no-build", means="only-binary=:all:"),
    UvOption("--refresh", means="refresh-package=:all:"),
    UvOption("--no-progress", means="progress-bar=off"),
    UvOption("--no-compile-bytecode --no-compile", means="no-compile="),
    UvOption("-n --no-cache --no-cache-dir", means="no-cache-dir=", variable="UV_NO_CACHE"),
    UvOption("--offline", means="offline=", variable="UV_OFFLINE"),
    UvOption("--require-hashes", means="require-hashes=", variable="UV_REQUIRE_HASHES"),
    UvOption("--no-build-isolation", means="no-build-isolation=", variable="UV_NO_BUILD_ISOLATION"),
    UvOption(
        "--break-system-packages",
        means="break-system-packages=",
        variable="UV_BREAK_SYSTEM_PACKAGES",
    ),
)
_HANDLED = (
    _with_value("-r --requirements --requirement"),
    _with_value("--overrides --override", variable="UV_OVERRIDE", many=True),
    _with_value("--excludes --exclude", variable="UV_EXCLUDE", many=True),
    _with_value("--extra"),
    _with_value("-p --python", variable="UV_PYTHON"),
    _with_value("-i --index-url --default-index"),
    _with_value("--index"),
    _with_value("--extra-index-url"),
    _with_value("--index-strategy", variable="UV_INDEX_STRATEGY"),
    _with_value("--prerelease", variable="UV_PRERELEASE"),
    _with_value("--resolution", variable="UV_RESOLUTION"),
    _with_value("--exclude-newer", variable="UV_EXCLUDE_NEWER"),
    _with_value("--torch-backend", variable="UV_TORCH_BACKEND"),
    UvOption("--all-extras"),
    UvOption("--exact"),
    UvOption("--no-sources", variable="UV_NO_SOURCES"),
    UvOption("--no-config", variable="UV_NO_CONFIG"),
    UvOption("--system", variable="UV_SYSTEM_PYTHON"),
)
# These do not change which files are installed, or they name the default.
_IGNORED = (
    *map(_with_value, ("--link-mode", "--color", "--fork-strategy", "--python-preference")),
    _with_value("--preview-features"),
    UvOption("--compile-bytecode --compile --strict --no-strict --inexact --no-exact"),
    UvOption("--system-certs --native-tls --preview --verify-hashes --no-break-system-packages"),
    UvOption("--managed-python --no-managed-python --no-python-downloads"),
)
_REFUSED = (
    _refused("-P --upgrade-package", "run a second `uv pip install --upgrade NAME`"),
    _refused("--upgrade-group", "run a second `uv pip install --upgrade --group NAME`"),
    _refused("--reinstall-package", "run a second `uv pip install --reinstall --no-deps NAME`"),
    _refused(
        "--no-build-isolation-package", "install that package by itself, with --no-build-isolation"
    ),
    _refused("--config-settings-package", "install that package by itself, with -C"),
    _refused("--prerelease-package", "specify the pre-release in the requirement"),
    _refused("--exclude-newer-package", "specify an upper bound in the requirement"),
    _refused("--no-sources-package", "remove that package's entry from [tool.uv.sources]"),
    _refused("--no-editable-package", "specify that directory without -e"),
    _refused("--python-platform", "use `accelpin download --platform TAG`"),
    _refused("--output-format", "use `accelpin install --report FILE`"),
    _refused("--directory", "change to that directory first", "UV_WORKING_DIR"),
    _refused("--project", "change to that directory first"),
    _refused("--config-file", "pass that file's settings as options"),
    UvOption("--no-editable", refused="specify the directory without -e"),
    UvOption("--check", refused="use --dry-run"),
    UvOption("--no-verify-hashes", refused="remove it; accelpin checks every hash that is given"),
    UvOption("--require-build-hashes", refused="remove it"),
)
OPTIONS = (*_TRANSLATED, *_HANDLED, *_IGNORED, *_REFUSED)

# Like pip's settings, these give way to options, and another platform's index is only a warning.
INDEX_VARIABLES = {
    "UV_INDEX_URL": "index-url",
    "UV_DEFAULT_INDEX": "index-url",
    "UV_INDEX": "extra-index-url",
    "UV_EXTRA_INDEX_URL": "extra-index-url",
    "UV_FIND_LINKS": "find-links",
}
PRERELEASE = {
    "allow": "pre=",
    "disallow": "only-final=:all:",
    "if-necessary": "",
    "explicit": "",
    "if-necessary-or-explicit": "",
}
