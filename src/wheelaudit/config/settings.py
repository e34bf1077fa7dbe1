"""Options from the configuration file, its overrides and the flags, in that order."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from wheelaudit.accelerators.architectures import parse_gpus
from wheelaudit.config import values
from wheelaudit.config.options import SPECS, Options, attribute_of, key_of
from wheelaudit.knowledge.tables import Knowledge, load_knowledge
from wheelaudit.model.gpu import Claim, Variant
from wheelaudit.support.errors import UsageError
from wheelaudit.support.files import read_toml
from wheelaudit.support.text import suggestion

Layer = dict[str, Any]

_MATCHERS = ("match-file", "match-variant", "match-channel")
# These shape the run as a whole, so they cannot differ between its packages.
_RUN_WIDE = ("format", "output", "verbose", "quiet", "knowledge", "backend", "enabled")


class Override(NamedTuple):
    files: tuple[str, ...]
    variants: tuple[Variant, ...]
    channels: tuple[str, ...]
    layer: Layer

    def matches(self, file: str | None, target: Variant | None) -> bool:
        if self.files and not (file and any(fnmatchcase(file, glob) for glob in self.files)):
            return False
        if self.channels and os.environ.get("CHANNEL", "") not in self.channels:
            return False
        return not self.variants or any(target and _covers(variant, target) for variant in self.variants)


@dataclass(frozen=True)
class Settings:
    knowledge: Knowledge
    base: Layer = field(default_factory=dict)
    overrides: tuple[Override, ...] = ()
    flags: Layer = field(default_factory=dict)
    # The configuration file that was used.
    file: str | None = None

    @property
    def layers(self) -> list[Layer]:
        return [self.base, *(override.layer for override in self.overrides), self.flags]

    def options(self, file: str | None = None, target: Variant | None = None) -> Options:
        """A later layer replaces an earlier one's value; only ignores add up."""
        layers = [self.base, *(o.layer for o in self.overrides if o.matches(file, target)), self.flags]
        merged = {attribute_of(key): value for layer in layers for key, value in layer.items()}
        merged["ignore"] = tuple(entry for layer in layers for entry in layer.get("ignore", ()))
        return Options(**merged, given_as_flags=frozenset(self.flags))

    def requested_variant(self, file: str) -> Claim | None:
        if variant := self.options(file).variant:
            return Claim(variant, "--variant" if "variant" in self.flags else "the configuration")
        if not (spelled := os.environ.get("CU_VERSION", "").strip()):
            # conda-build passes its variant on to a recipe that uses it; "None" is conda-forge's CPU build.
            conda = os.environ.get("cuda_compiler_version", "") if os.environ.get("PKG_NAME") else ""  # noqa: SIM112
            if not re.fullmatch(r"None|\d+(\.\d+)*", conda):
                return None
            return Claim(
                values.variant("cpu" if conda == "None" else f"cuda:{conda}"), f"cuda_compiler_version={conda}"
            )
        try:
            return Claim(values.variant(spelled), f"CU_VERSION={spelled}")
        except ValueError as error:
            raise UsageError(f"CU_VERSION: {error}") from error

    def with_flags(self, **flags: Any) -> "Settings":
        return replace(self, flags={**self.flags, **{key_of(name): value for name, value in flags.items()}})


def load_settings(
    flags: Mapping[str, object], config: Path | None = None, defaults: Mapping[str, object] | None = None
) -> Settings:
    """`defaults` lie under the file. Without `config`, the current folder's file is read, if it has one."""
    path, table = _find_table(config)
    raw_overrides = table.pop("overrides", [])
    if not isinstance(raw_overrides, list) or not all(isinstance(entry, dict) for entry in raw_overrides):
        raise UsageError(f"{path}: write each override as a table under [[tool.wheelaudit.overrides]]")
    base = {**_layer(defaults or {}, ""), **_layer(table, f"{path}: ", path.parent)}
    given = _layer({key: value for key, value in flags.items() if value is not None}, "--")
    overrides = tuple(_override(entry, path) for entry in raw_overrides)
    settings = Settings(load_knowledge(given.get("knowledge", base.get("knowledge", ()))), base, overrides, given)
    for layer in settings.layers:
        if "gpu-archs" in layer:
            try:
                gpus = (gpu for text in layer["gpu-archs"] for gpu in parse_gpus(text, settings.knowledge))
                layer["gpu-archs"] = tuple(dict.fromkeys(gpus))
            except ValueError as error:
                raise UsageError(f"{'--' if layer is given else f'{path}: '}gpu-archs: {error}") from error
    return settings


def _find_table(config: Path | None) -> tuple[Path, dict[str, Any]]:
    own, shared = Path("wheelaudit.toml"), Path("pyproject.toml")
    path = config or (own if own.is_file() else shared)
    if not config and not path.is_file():
        return path, {}
    document = read_toml(path)
    tools = document.get("tool")
    if isinstance(tools, dict) and "wheelaudit" in tools:
        table = tools["wheelaudit"]
    else:
        table = {} if path.name == shared.name else document
    if not isinstance(table, dict):
        raise UsageError(f"{path}: tool.wheelaudit should be a table")
    return path, dict(table)


def _override(table: dict[str, Any], path: Path) -> Override:
    where = f"{path}: overrides: "
    layer = _layer({key: value for key, value in table.items() if key not in _MATCHERS}, where, path.parent)
    if table.keys().isdisjoint(_MATCHERS):
        raise UsageError(f"{where}say what each applies to, with {' or '.join(_MATCHERS)}")
    if misplaced := [key for key in layer if key in _RUN_WIDE or (key == "variant" and "match-variant" in table)]:
        raise UsageError(f"{where}{misplaced[0]} cannot be set there")
    files, variants, channels = (_items(table.get(key, ())) for key in _MATCHERS)
    try:
        texts = (tuple(map(values.text, files)), tuple(map(values.text, channels)))
        return Override(texts[0], tuple(map(values.variant, variants)), texts[1], layer)
    except ValueError as error:
        raise UsageError(f"{where}{error}") from error


def _layer(table: Mapping[str, object], where: str, folder: Path | None = None) -> Layer:
    layer = {}
    for name, value in table.items():
        if (key := key_of(name)) not in SPECS:
            hint = suggestion(key, (*SPECS, "overrides", *_MATCHERS))
            raise UsageError(f"{where.strip('-')}unknown {'key' if folder else 'option'} {name!r}{hint}")
        spec = SPECS[key]
        if key == "ignore":
            value = [part for item in _items(value) for part in _comma_separated_rules(item)]
        try:
            parsed = [_anchored(key, spec.parse(v), folder) for v in (_items(value) if spec.repeatable else [value])]
        except ValueError as error:
            raise UsageError(f"{where}{key}: {error}") from error
        layer[key] = tuple(parsed) if spec.repeatable else parsed[0]
    return layer


def _items(value: object) -> list[object]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


def _comma_separated_rules(item: object) -> list[object]:
    return list(item.replace(",", " ").split()) if isinstance(item, str) and ":" not in item else [item]


def _anchored(key: str, value: Any, folder: Path | None) -> Any:
    """A path in a file starts from that file's folder."""
    if folder is None:
        return value
    is_path = (
        (key in ("baseline", "find-links") and not re.match(r"index$|index:|\w\w+:", value))
        or (key == "python" and "/" in value)
        or (key == "with" and "@" not in value and "://" not in value and (value[0] == "." or value.endswith(".whl")))
    )
    if is_path:
        return str(folder / values.path(value))
    return folder / value if isinstance(value, Path) else value


def _covers(wanted: Variant, target: Variant) -> bool:
    same_version = not wanted.version or f"{target.version}.".startswith(f"{wanted.version}.")
    return wanted.backend == target.backend and same_version
