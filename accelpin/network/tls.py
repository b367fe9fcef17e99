"""Which certificates are trusted: those that pip trusts on Linux.

pip gets the system's store from truststore, which loads it again for every connection and holds a
lock during the handshake. Here each store is loaded once, and only if a server needs it.
"""

from __future__ import annotations

import os
import re
import ssl
from contextlib import suppress
from enum import Enum

from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error
from accelpin.network.settings import NetworkSettings

# For a Python that was built on another distribution, whose OpenSSL looks in the wrong directory.
_DISTRIBUTION_BUNDLES = (
    "/etc/ssl/cert.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/cert.pem",
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/ssl/ca-bundle.pem",
)
_HASHED_NAME = re.compile(r"[0-9a-fA-F]{8}\.\d")  # as `openssl rehash` names a certificate


class Trust(Enum):
    """What a certificate is verified against. Loading a full store takes about 40 ms."""

    UNVERIFIED = "unverified"  # plain HTTP, or --trusted-host
    LIKELY_STORE = "likely store"  # the user's CA bundle, or without one, the system's store
    ALL_STORES = "all stores"  # the user's CA bundles, the system's store and certifi


def ssl_context(settings: NetworkSettings, trust: Trust) -> ssl.SSLContext:
    """Return a context with the client certificate. Raises UsageError for an unusable file."""
    # Since Python 3.13, create_default_context() refuses a CA without keyUsage. pip accepts one.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    bundles = settings.ca_bundles
    if trust is Trust.UNVERIFIED:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif bundles:
        try:
            _load(context, bundles[0])
        except OSError as exc:
            raise _unusable_certificate(bundles[0], exc) from None
    for path in _other_stores(settings, trust):
        with suppress(OSError):  # as OpenSSL does with its default paths
            _load(context, path)
    if settings.client_cert:
        try:
            context.load_cert_chain(os.path.expanduser(settings.client_cert))
        except OSError as exc:
            raise _unusable_certificate(settings.client_cert, exc) from None
    return context


def _other_stores(settings: NetworkSettings, trust: Trust) -> list[str]:
    """Return what is trusted besides the user's first CA bundle."""
    if trust is Trust.ALL_STORES:
        import certifi

        return [*settings.ca_bundles[1:], *_system_store(settings), certifi.where()]
    if trust is Trust.LIKELY_STORE and not settings.ca_bundles:
        return _system_store(settings)
    return []


def _system_store(settings: NetworkSettings) -> list[str]:
    """Return OpenSSL's default file and directory or, if both are empty, the distribution's."""
    defaults = ssl.get_default_verify_paths()
    file = settings.environ.get(defaults.openssl_cafile_env, defaults.openssl_cafile)
    directories = settings.environ.get(defaults.openssl_capath_env, defaults.openssl_capath)
    paths = [path for path in directories.split(os.pathsep) if _has_certificates(path)]
    if os.path.isfile(file):
        paths.append(file)
    return paths or [path for path in _DISTRIBUTION_BUNDLES if os.path.isfile(path)][:1]


def _has_certificates(directory: str) -> bool:
    try:
        return any(map(_HASHED_NAME.fullmatch, os.listdir(directory)))
    except OSError:
        return False


def _load(context: ssl.SSLContext, path: str) -> None:
    path = os.path.expanduser(path)
    if os.path.isdir(path):
        context.load_verify_locations(capath=path)
    else:
        context.load_verify_locations(cafile=path)


def _unusable_certificate(name: str, exc: OSError) -> UsageError:
    message = f"cannot use the certificate {name}: {exc.strerror or exc}"
    return UsageError(error(Code.USAGE, message, hint="specify a PEM file"))
