"""Frozen dataclasses that are cheap to define.

`dataclass(frozen=True)` compiles six methods for each class, which takes about 40% of the start-up.
These have the same fields and behaviour, `replace` included, with methods that are not compiled.
Only a class with many instances gets a compiled `__init__`, which is four times as fast.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields
from itertools import count
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**options: object) -> Callable[[Any], Any]:
        return lambda decorator: decorator


T = TypeVar("T")

_COMPILE_AFTER = 150  # instances; by then the slower `__init__` has cost as much as compiling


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
    """Make a frozen dataclass that is equal only to itself. Each annotation is a field."""
    cls.__doc__ = cls.__doc__ or cls.__name__  # otherwise `dataclass` generates one, slowly
    data_class = _without_methods(cls)
    data_class.__init__ = _make_init(data_class)
    data_class.__repr__ = _repr
    data_class.__setattr__ = _raise_frozen
    data_class.__delattr__ = _raise_frozen
    return cls


def _without_methods(cls: type) -> Any:
    """Hide the annotations from `dataclass`, which would search each one's text for ClassVar."""
    annotations = cls.__dict__.get("__annotations__")  # noqa: RUF063 (3.9 has no other way)
    if annotations:
        cls.__annotations__ = dict.fromkeys(annotations, object)
    dataclass(init=False, repr=False, eq=False)(cls)
    if annotations:
        cls.__annotations__ = annotations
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
    instances = count(1)

    def init(self: object, /, *args: object, **kwargs: object) -> None:
        if next(instances) == _COMPILE_AFTER:
            cls.__init__ = _compile_init(cls)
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


def _compile_init(cls: Any) -> Callable[..., None]:
    namespace: dict[str, Any] = {"_MISSING": MISSING}
    parameters = []
    body = ["_state = _self.__dict__"]
    for item in fields(cls):
        name = item.name
        value = name
        if item.default is not MISSING:
            namespace[f"_default_{name}"] = item.default
            parameters.append(f"{name}=_default_{name}")
        elif item.default_factory is not MISSING:
            namespace[f"_new_{name}"] = item.default_factory
            parameters.append(f"{name}=_MISSING")
            value = f"_new_{name}() if {name} is _MISSING else {name}"
        else:
            parameters.append(name)
        body.append(f"_state[{name!r}] = {value}")
    exec(f"def __init__(_self, {', '.join(parameters)}): {'; '.join(body)}", namespace)
    init: Callable[..., None] = namespace["__init__"]
    return init


def _repr(self: Any) -> str:
    shown = (f"{item.name}={getattr(self, item.name)!r}" for item in fields(self) if item.repr)
    return f"{type(self).__name__}({', '.join(shown)})"


def _raise_frozen(self: object, name: str, *value: object) -> None:
    raise FrozenInstanceError(f"cannot change {name!r}")
