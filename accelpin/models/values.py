"""Frozen dataclasses that are cheap to define.

`dataclass(frozen=True)` compiles six methods for each class, which was two fifths of the start-up.
These have the same fields and behaviour, `replace` included, with methods that are not compiled.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**options: object) -> Callable[[Any], Any]:
        return lambda decorator: decorator


T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: type[T]) -> type[T]:
    """Make a frozen dataclass that is compared by its fields."""
    made: Any = entity(cls)
    key = attrgetter("__class__", *(f.name for f in fields(made) if f.compare))

    def equal(self: object, other: object) -> Any:
        return key(self) == key(other) if type(self) is type(other) else NotImplemented

    made.__eq__, made.__hash__ = equal, lambda self: hash(key(self))
    return cls


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def entity(cls: type[T]) -> type[T]:
    """Make a frozen dataclass that is equal only to itself."""
    cls.__doc__ = cls.__doc__ or cls.__name__  # or one is made from the signature, slowly
    made: Any = dataclass(init=False, repr=False, eq=False)(cls)
    made.__init__, made.__repr__ = _initialiser(made), _repr
    made.__setattr__ = made.__delattr__ = _refuse
    return cls


def _initialiser(cls: Any) -> Callable[..., None]:
    every = fields(cls)
    names = [f.name for f in every]
    expected = set(names)
    defaults = {f.name: f.default for f in every if f.default is not MISSING}
    factories = [(f.name, f.default_factory) for f in every if f.default_factory is not MISSING]

    def initialise(self: object, /, *given: object, **named: object) -> None:
        state = self.__dict__
        state.update(defaults)
        state.update(zip(names, given), **named)
        for name, factory in factories:
            if name not in state:
                state[name] = factory()
        is_twice = named and not named.keys().isdisjoint(names[: len(given)])
        if state.keys() != expected or is_twice or len(given) > len(names):
            raise TypeError(f"{cls.__name__} takes {', '.join(names)}")

    return initialise


def _repr(self: Any) -> str:
    shown = (f"{f.name}={getattr(self, f.name)!r}" for f in fields(self) if f.repr)
    return f"{type(self).__name__}({', '.join(shown)})"


def _refuse(self: object, name: str, *new: object) -> None:
    raise FrozenInstanceError(f"cannot change {name!r}")
