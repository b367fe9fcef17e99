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
        "site": sysconfig.get_path("purelib"),
        "user_site": site.getusersitepackages() if site.ENABLE_USER_SITE else None,
        "prefix": sys.prefix,
        "is_virtual": sys.prefix != sys.base_prefix or hasattr(sys, "real_prefix"),
        "stdlib": stdlib,
        "pip_home": os.path.dirname(os.path.dirname(pip.origin)) if pip and pip.origin else None,
        "bundled_pip": _bundled_pip(stdlib),
    }


if __name__ == "__main__":
    print("\n" + OUTPUT_PREFIX + json.dumps(_describe()))
