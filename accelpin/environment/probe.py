"""Describe the target interpreter, which runs this: standard library only, Python 3.8 syntax.

It reports raw facts, because accelpin's version of `packaging` cannot run on every target.
"""

import sys

if __name__ == "__main__" and not getattr(sys.flags, "safe_path", False):
    del sys.path[0]  # this file's directory, whose modules could shadow the standard library

import glob
import importlib.util
import json
import os
import platform
import site
import sysconfig

OUTPUT_PREFIX = "accelpin-probe:"  # marks the result among anything else that start-up prints


def _markers() -> "dict[str, str]":
    info = sys.implementation.version
    version = f"{info.major}.{info.minor}.{info.micro}"
    if info.releaselevel != "final":
        version += f"{info.releaselevel[0]}{info.serial}"
    return {
        "implementation_name": sys.implementation.name,
        "implementation_version": version,
        "os_name": os.name,
        "platform_machine": platform.machine(),
        "platform_python_implementation": platform.python_implementation(),
        "platform_release": platform.release(),
        "platform_system": platform.system(),
        "platform_version": platform.version(),
        "python_full_version": platform.python_version(),
        "python_version": ".".join(platform.python_version_tuple()[:2]),
        "sys_platform": sys.platform,
    }


def _libc() -> str:
    try:
        return os.confstr("CS_GNU_LIBC_VERSION") or ""
    except (AttributeError, OSError, ValueError):
        # Assume musl 1.2, which current musllinux wheels require.
        return "musl 1.2" if glob.glob("/lib/ld-musl-*") else ""


def _bundled_pip(stdlib: str) -> "str | None":
    """Return the wheel of pip that ensurepip would install."""
    system_wheels = sysconfig.get_config_var("WHEEL_PKG_DIR")
    for directory in (system_wheels, os.path.join(stdlib, "ensurepip/_bundled")):
        wheels = glob.glob(directory + "/pip-*.whl") if directory else []
        if wheels:
            return wheels[0]
    return None


def _is_virtual() -> bool:
    return sys.prefix != sys.base_prefix or hasattr(sys, "real_prefix")


def _scheme() -> "dict[str, str]":
    """Return the directories into which pip installs."""
    paths = sysconfig.get_paths()
    scheme = {key: paths[key] for key in ("purelib", "platlib", "scripts", "data")}
    if _is_virtual():
        return {**scheme, "headers": os.path.join(sys.prefix, "include")}
    scheme["headers"] = paths["include"]
    # Before Python 3.10, pip asks distutils. Debian and Red Hat patch only that to use /usr/local.
    if not getattr(sysconfig, "_PIP_USE_SYSCONFIG", sys.version_info >= (3, 10)):
        scheme.update(_distutils_scheme())
    return scheme


def _distutils_scheme() -> "dict[str, str]":
    if "_distutils_hack" in sys.modules:  # as in pip, the real one is used, not setuptools' copy
        getattr(sys.modules["_distutils_hack"], "remove_shim", lambda: None)()
    try:
        distribution = importlib.import_module("distutils.dist").Distribution({"name": "any"})
        command = distribution.get_command_obj("install")
        command.finalize_options()
    except Exception:  # it is missing or broken; pip cannot install then, but `doctor` still works
        return {}
    keys = ("purelib", "platlib", "scripts", "data")
    scheme = {key: getattr(command, f"install_{key}") for key in keys}
    return {**scheme, "headers": os.path.dirname(command.install_headers)}


def _user_scheme() -> "dict[str, str] | None":
    if not site.ENABLE_USER_SITE:
        return None
    base = site.getuserbase()
    purelib = site.getusersitepackages()
    paths = sysconfig.get_paths(f"{os.name}_user")
    return {
        "purelib": purelib,
        "platlib": paths["platlib"] if paths["purelib"] == purelib else purelib,
        "scripts": os.path.join(base, "bin"),
        "headers": os.path.join(base, "include"),
        "data": base,
    }


def _describe() -> "dict[str, object]":
    pip = importlib.util.find_spec("pip")
    stdlib = sysconfig.get_path("stdlib")
    return {
        "executable": sys.executable,
        "version": list(sys.version_info[:3]),
        "markers": _markers(),
        "soabi": sysconfig.get_config_var("SOABI") or "",
        "abiflags": getattr(sys, "abiflags", ""),
        "platform": sysconfig.get_platform(),
        "libc": _libc(),
        "macos": platform.mac_ver()[0],
        "is_32bit": sys.maxsize < 2**32,
        "path": sys.path,
        "scheme": _scheme(),
        "user_scheme": _user_scheme(),
        "prefix": sys.prefix,
        "base_prefix": getattr(sys, "real_prefix", sys.base_prefix),
        "is_virtual": _is_virtual(),
        "stdlib": stdlib,
        "pip_home": os.path.dirname(os.path.dirname(pip.origin)) if pip and pip.origin else None,
        "bundled_pip": _bundled_pip(stdlib),
    }


if __name__ == "__main__":
    print("\n" + OUTPUT_PREFIX + json.dumps(_describe()))
