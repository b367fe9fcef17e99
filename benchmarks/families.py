"""Made-up families of packages whose releases pin each other, and requests that are hard for them.

They borrow the names and the shapes of real families, not their releases. The tests use them too.
"""

from dataclasses import dataclass, field
from datetime import date, timedelta


@dataclass(frozen=True)
class Release:
    name: str
    version: str
    day: int  # counted from the first release
    requires: tuple = ()

    @property
    def date(self):
        return (date(2022, 1, 1) + timedelta(days=self.day)).isoformat()


@dataclass(frozen=True)
class Request:
    family: object  # a function that yields the releases
    requirements: str
    expected: dict = field(default_factory=dict)  # some of the versions; empty for a refusal
    blamed: str = ""  # the package that a refusal must be about
    as_of: str = ""
    adapt: bool = False


def aws():
    """600 releases each of botocore, boto3 and awscli, and an s3fs for each of the 12 minors."""
    for version in ("1.24.3", "1.25.11", "1.26.20", "2.2.3"):
        yield Release("urllib3", version, 0)
    for version in ("0.16", "0.21"):
        yield Release("docutils", version, 0)
    yield Release("datasets", "2.0", 0, ("fsspec<=2023.4.0",))
    yield Release("old-client", "1.0", 0, ("urllib3<1.25",))
    for number, minor in enumerate(range(26, 38), start=1):
        urllib3 = "urllib3>=1.25.4" if minor >= 32 else "urllib3>=1.25.4,<1.27"
        for patch in range(50):
            version = f"1.{minor}.{patch}"
            day = (number - 1) * 50 + patch
            yield Release("botocore", version, day, (urllib3,))
            yield Release("boto3", version, day, (f"botocore>={version},<1.{minor + 1}.0",))
            yield Release("awscli", version, day, (f"botocore=={version}", "docutils<0.17"))
        day = (number - 1) * 50 + 15
        botocore = f"botocore>=1.{minor}.10,<1.{minor}.12"
        pins = (f"fsspec==2023.{number}.0", f"aiobotocore==2.{number}.0")
        yield Release("fsspec", f"2023.{number}.0", day)
        yield Release("aiobotocore", f"2.{number}.0", day, (botocore,))
        yield Release("s3fs", f"2023.{number}.0", day, pins)


_INSTRUMENTED = ("asgi", "celery", "django", "fastapi", "flask", "grpc", "redis", "requests")


def telemetry():
    """15 packages with 40 releases in step. Most have only pre-releases, and one has an extra."""
    for major in (3, 4, 5):
        yield Release("protobuf", f"{major}.20", 0)
    yield Release("old-model", "1.0", 0, ("old-runtime",))
    yield Release("old-runtime", "1.0", 0, ("protobuf<4",))
    for minor in range(40):
        yield Release("trace-viewer", f"1.{minor}", 0, (f"otel-sdk>=1.{20 + minor // 2}",))
        final = f"1.{minor}.0"
        beta = f"0.{minor + 20}b0"
        major = 3 if minor < 12 else 4 if minor < 28 else 5
        conventions = f"otel-conventions=={beta}"
        finals = {
            "otel-api": (),
            "otel-sdk": (f"otel-api=={final}", conventions),
            "otel-proto": (f"protobuf>={major},<{major + 1}",),
            "otel-exporter-common": (f"otel-proto=={final}",),
            "otel-exporter": (
                f"otel-sdk~={final}",
                f"otel-exporter-common=={final}; extra == 'grpc'",
            ),
        }
        betas = {
            "otel-conventions": (f"otel-api=={final}",),
            "otel-instrumentation": ("otel-api~=1.0", conventions),
            **{f"otel-{n}": (f"otel-instrumentation=={beta}", conventions) for n in _INSTRUMENTED},
        }
        for version, packages in ((final, finals), (beta, betas)):
            for name, requires in packages.items():
                yield Release(name, version, minor * 15, requires)


_PROVIDERS = ("anthropic", "chroma", "ollama", "openai")


def chains():
    """Seven packages with 60 to 240 releases, which need a window of their core's releases."""
    for version in ("1.10", "2.9"):
        yield Release("pydantic", version, 0)
    for version in range(1, 21):
        yield Release("old-agent", f"1.{version}", 0, ("old-schema",))
        yield Release("old-schema", f"1.{version}", 0, ("pydantic<2",))
    for minor in range(4):
        for patch in range(60):
            version = f"0.{minor}.{patch}"
            day = (minor * 60 + patch) * 2
            window = f">={version},<0.{minor + 1}"
            core = f"chain-core{window}"
            pydantic = "pydantic>=2" if minor >= 2 else "pydantic>=1,<3"
            splitters = f"chain-splitters>=0.{minor}.0,<0.{minor + 1}"
            yield Release("chain-core", version, day, (pydantic,))
            yield Release("chain", version, day, (core, splitters))
            yield Release("chain-community", version, day, (core, f"chain{window}"))
            if patch % 4 == 0:
                for name in ("splitters", *_PROVIDERS):
                    yield Release(f"chain-{name}", version, day, (core,))


def layers():
    """Two towers of three packages with 100 releases each. They disagree only at the bottom."""
    for version in ("1.0", "2.0"):
        yield Release("base", version, 0)
    for tower, bottom in (("left", "base<2"), ("right", "base>=2")):
        for depth in range(3):
            for minor in range(100):
                below = f"{tower}{depth + 1}>=1.{max(minor - 2, 0)},<=1.{minor}"
                requires = bottom if depth == 2 else below
                yield Release(f"{tower}{depth}", f"1.{minor}", minor, (requires,))


_AWS = "boto3 awscli s3fs datasets"
_AWS_ANSWER = {"boto3": "1.29.11", "awscli": "1.29.11", "s3fs": "2023.4.0", "urllib3": "1.26.20"}
_TELEMETRY = " ".join([*(f"otel-{name}" for name in _INSTRUMENTED), "otel-exporter[grpc]"])
_CHAINS = " ".join(["chain", "chain-community", *(f"chain-{name}" for name in _PROVIDERS)])
_CHAINS_ANSWER = {"chain": "0.1.59", "chain-community": "0.1.59", "chain-openai": "0.1.56"}

REQUESTS = {
    "aws-two": Request(aws, "boto3 s3fs", {"boto3": "1.37.11", "s3fs": "2023.12.0"}),
    "aws-four": Request(aws, _AWS, _AWS_ANSWER),
    "aws-four-adapt": Request(aws, _AWS, _AWS_ANSWER, adapt=True),
    "aws-four-as-of": Request(aws, _AWS, _AWS_ANSWER, as_of="2023-05-01"),
    "aws-refused": Request(aws, "boto3 old-client", blamed="urllib3"),
    "aws-refused-adapt": Request(aws, "boto3 old-client", blamed="urllib3", adapt=True),
    "telemetry": Request(
        telemetry, f"{_TELEMETRY} old-model", {"otel-sdk": "1.11.0", "otel-flask": "0.31b0"}
    ),
    "telemetry-refused": Request(
        telemetry, f"{_TELEMETRY} old-model trace-viewer", blamed="protobuf"
    ),
    "chains": Request(chains, f"{_CHAINS} old-agent", _CHAINS_ANSWER),
    "chains-as-of": Request(chains, f"{_CHAINS} old-agent", _CHAINS_ANSWER, as_of="2023-03-01"),
    "layers-refused": Request(layers, "left0 right0", blamed="base"),
}
