"""What an operation gets from its caller, besides its options."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field
from typing import TYPE_CHECKING

from accelpin.models.reporter import Reporter
from accelpin.models.secrets import Secrets, Variables
from accelpin.models.values import entity

if TYPE_CHECKING:
    from accelpin.environment.interpreter import Probe


@entity
class Runtime:
    """Everything that would otherwise be process-wide, so that runs do not affect each other."""

    environ: Mapping[str, str] = field(repr=False)
    reporter: Reporter = field(default_factory=Reporter)
    secrets: Secrets = field(default_factory=Secrets)
    probe: Probe | None = None  # started early, for the interpreter that is probably the target

    @property
    def variables(self) -> Variables:
        """The environment variables, for the files that refer to them."""
        return Variables(self.environ, self.secrets)
