"""Explain: why one package would be installed or not, and why its other files were not chosen."""

from __future__ import annotations

from packaging.utils import NormalizedName

from accelpin.config.options import Options, with_requirements
from accelpin.models.errors import PolicyError, UsageError
from accelpin.models.findings import Finding
from accelpin.models.lock import Lock
from accelpin.models.plan import Explanation
from accelpin.models.target import Environment
from accelpin.models.values import entity
from accelpin.operations.resolve import read_request
from accelpin.policy.rules import Policy
from accelpin.repository import open_repository
from accelpin.resolution.explanation import explain_package
from accelpin.resolution.resolver import Search
from accelpin.runtime import Runtime
from accelpin.session import Access, Session, open_session


@entity
class ExplainResult:
    subject: Explanation | Lock
    errors: tuple[Finding, ...]  # if the requirements as a whole are refused
    policy: Policy
    sdk: str | None
    environment: Environment


def explain(runtime: Runtime, options: Options, name: NormalizedName) -> ExplainResult:
    """With no requirements, explain the install of that package alone."""
    if not options.inputs.count:
        options = with_requirements(options, [name])
    with open_session(runtime, options, Access.READ) as session:
        subject, errors = (session.lock, ()) if session.lock else _search(session, name)
        return ExplainResult(
            subject=subject,
            errors=errors,
            policy=session.policy,
            sdk=session.platform.sdk,
            environment=session.environment,
        )


def _search(session: Session, name: NormalizedName) -> tuple[Explanation, tuple[Finding, ...]]:
    request = read_request(session)
    if any(finding.is_error for finding in request.findings):
        raise UsageError(*request.findings)
    with session.reporter.activity("Resolving"):
        search = Search(open_repository(session, request).problem)
    explanation = explain_package(search, name)
    try:
        search.result()
    except PolicyError as exc:
        return explanation, exc.findings
    return explanation, ()
