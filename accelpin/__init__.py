"""pip install for non-NVIDIA accelerators. The names in `__all__` are its Python interface."""

TYPE_CHECKING = False  # the command line pays for every import here
if TYPE_CHECKING:
    from accelpin.api.functions import check, plan, resolve
    from accelpin.api.values import Error, Finding, Package, Plan

__version__ = "0.1.0"
__all__ = ["Error", "Finding", "Package", "Plan", "__version__", "check", "plan", "resolve"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'accelpin' has no attribute {name!r}")
        from accelpin.api import functions as calls
        from accelpin.api import values

        return getattr(values, name, None) or getattr(calls, name)

    def __dir__() -> list[str]:
        return __all__
