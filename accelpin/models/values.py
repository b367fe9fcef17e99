"""Frozen dataclasses that are cheap to define.

`dataclass(frozen=True)` compiles six methods for each class, which takes about 40% of the start-up.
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
    data_class: Any = entity(cls)
    compared = [item.name for item in fields(data_class) if item.compare]
    key = attrgetter("__class__", *compared)

    def equals(self: object, other: object) -> Any:
        return key(self) == key(other) if type(self) is type(other) else NotImplemented

    data_class.__eq__ = equals
    data_class.__hash__ = lambda self: hash(key(self))
    return cls


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def entity(cls: type[T]) -> type[T]:
    """Make a frozen dataclass that is equal only to itself."""
    cls.__doc__ = cls.__doc__ or cls.__name__  # otherwise `dataclass` generates one, slowly
    data_class: Any = dataclass(init=False, repr=False, eq=False)(cls)
    data_class.__init__ = _make_init(data_class)
    data_class.__repr__ = _repr
    data_class.__setattr__ = _raise_frozen
    data_class.__delattr__ = _raise_frozen
    return cls


def _make_init(cls: Any) -> Callable[..., None]:
    names = []
    defaults = {}
    factories = []
    for item in fields(cls):
        names.append(item.name)
        if item.default is not MISSING:
            defaults[item.name] = item.default
        elif item.default_factory is not MISSING:
            factories.append((item.name, item.default_factory))
    expected = set(names)

    def init(self: object, /, *args: object, **kwargs: object) -> None:
        state = self.__dict__
        state.update(defaults)
        state.update(zip(names, args), **kwargs)
        for name, factory in factories:
            if name not in state:
                state[name] = factory()
        has_duplicate = kwargs and not kwargs.keys().isdisjoint(names[: len(args)])
        if state.keys() != expected or has_duplicate or len(args) > len(names):
            raise TypeError(f"{cls.__name__} takes {', '.join(names)}")

    return init


def _repr(self: Any) -> str:
    shown = (f"{item.name}={getattr(self, item.name)!r}" for item in fields(self) if item.repr)
    return f"{type(self).__name__}({', '.join(shown)})"


def _raise_frozen(self: object, name: str, *value: object) -> None:
    raise FrozenInstanceError(f"cannot change {name!r}")
