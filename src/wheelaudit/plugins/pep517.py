"""The hooks of wheelaudit.backend."""

import functools
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from wheelaudit.support.errors import UsageError
from wheelaudit.support.files import read_toml

# Where config_settings stands among each hook's arguments.
_SETTINGS_AT = {
    **{f"get_requires_for_build_{kind}": 0 for kind in ("wheel", "sdist", "editable")},
    **{f"prepare_metadata_for_build_{kind}": 1 for kind in ("wheel", "editable")},
    **{f"build_{kind}": 1 for kind in ("wheel", "sdist", "editable")},
}
_PREFIX = "wheelaudit."


def hook(name: str) -> Callable[..., Any]:
    if name not in _SETTINGS_AT:
        raise AttributeError(f"module 'wheelaudit.backend' has no attribute {name!r}")
    inner = getattr(_real_backend(), name)

    @functools.wraps(inner)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        positional, index = list(arguments), _SETTINGS_AT[name]
        ours: dict[str, object] = {}
        # scikit-build-core and meson-python refuse settings that they do not know.
        if len(positional) > index:
            positional[index], ours = _split(positional[index])
        elif "config_settings" in keywords:
            keywords["config_settings"], ours = _split(keywords["config_settings"])
        result = inner(*positional, **keywords)
        if name == "build_wheel":
            from wheelaudit.plugins.gate import gate

            gate(Path(positional[0] if positional else keywords["wheel_directory"], result), Path.cwd(), ours)
        return result

    return wrapper


def _split(settings: dict[str, object] | None) -> tuple[dict[str, object] | None, dict[str, object]]:
    ours = {key.removeprefix(_PREFIX): value for key, value in (settings or {}).items() if key.startswith(_PREFIX)}
    return settings and {key: value for key, value in settings.items() if not key.startswith(_PREFIX)}, ours


def _real_backend() -> object:
    """Only this one key is read here, so that a build with the audit turned off needs no other."""
    try:
        documents = [read_toml(path) for path in (Path("wheelaudit.toml"), Path("pyproject.toml")) if path.is_file()]
    except UsageError as error:
        raise SystemExit(f"wheelaudit: error: {error}") from None
    tables = (document.get("tool", {}).get("wheelaudit", document) for document in documents)
    name = next((table["backend"] for table in tables if "backend" in table), None)
    if not isinstance(name, str) or name.startswith("wheelaudit"):
        raise SystemExit(
            'wheelaudit: error: name the real backend in [tool.wheelaudit], as in backend = "hatchling.build"'
        )
    module, _, attributes = name.partition(":")
    try:
        return functools.reduce(getattr, filter(None, attributes.split(".")), import_module(module))
    except (ImportError, AttributeError) as error:
        raise SystemExit(
            f"wheelaudit: error: cannot load the backend {name} ({error}); is it in build-system.requires?"
        ) from None
