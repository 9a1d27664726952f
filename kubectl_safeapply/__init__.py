"""kubectl apply that keeps secret values out of metadata. Only names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kubectl_safeapply._version import VERSION as __version__

if TYPE_CHECKING:
    from kubectl_safeapply.api import apply
    from kubectl_safeapply.errors import (
        ClusterError,
        ConfigError,
        EnvelopeError,
        InputError,
        SafeApplyError,
    )
    from kubectl_safeapply.merge.three_way import three_way_merge
    from kubectl_safeapply.results import ApplyError, Result

__all__ = [
    "ApplyError",
    "ClusterError",
    "ConfigError",
    "EnvelopeError",
    "InputError",
    "Result",
    "SafeApplyError",
    "__version__",
    "apply",
    "three_way_merge",
]

_MODULES = {
    "apply": "api",
    "three_way_merge": "merge.three_way",
    "ApplyError": "results",
    "Result": "results",
}


def __getattr__(name: str) -> Any:
    """Imports a public name on its first use, so that importing the package stays quick."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'errors')}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
