"""The audit as the last step of a build."""

import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from wheelaudit.config.settings import Settings, load_settings
from wheelaudit.config.values import switch
from wheelaudit.model.findings import Verdict
from wheelaudit.pipeline.check import check
from wheelaudit.render.output import append_step_summary, render, write_outputs
from wheelaudit.support.errors import UsageError
from wheelaudit.support.text import printable

_WAY_OUT = "To build without the audit, set WHEELAUDIT_DISABLE=1 or pass -C wheelaudit.enabled=false."


def gate(wheel: Path, source: Path, flags: Mapping[str, object]) -> None:
    """Ends the build unless the wheel passes, and then leaves no wheel where it would be uploaded."""
    if os.environ.get("WHEELAUDIT_DISABLE", "").lower() not in ("", "0", "false"):
        return
    home, passed = _home(wheel, source), False
    rejected = home / "build/wheelaudit" / f"{wheel.name}.rejected"
    try:
        settings = _settings(wheel, source, home, flags) if switch(flags.get("enabled", True)) else None
        if settings is None or not settings.options().enabled:
            passed = True
            return
        report, options = check([wheel], settings), settings.options()
        print(render(report, "text", verbose=options.verbose).replace("█", "#"), file=sys.stderr, flush=True)
        write_outputs(report, options)
        append_step_summary(report)
        if not (passed := report.verdict is Verdict.PASS):
            raise SystemExit(f"wheelaudit: {report.verdict}: the wheel was moved to {rejected}\n{_WAY_OUT}")
    except (UsageError, ValueError) as error:
        raise SystemExit(f"wheelaudit: error: {printable(str(error))}\n{_WAY_OUT}") from None
    finally:
        if not passed:
            try:
                rejected.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(wheel, rejected)
            except OSError:
                wheel.unlink(missing_ok=True)


def _home(wheel: Path, source: Path) -> Path:
    """Where reports go. build and uv compile in a throw-away copy of the sdist, so then it is beside dist/."""
    if not (source / "PKG-INFO").is_file():
        return source
    output = wheel.resolve().parent
    return (output.parent if output.name.startswith(".tmp") else output).parent


def _settings(wheel: Path, source: Path, home: Path, flags: Mapping[str, object]) -> Settings:
    config = next((path for name in ("wheelaudit.toml", "pyproject.toml") if (path := source / name).is_file()), None)
    defaults = {"static": True, "output": source / "build/wheelaudit" / f"{wheel.stem}.json"}
    settings = load_settings(flags, config, defaults)

    def moved(path: str | Path) -> Path:
        return (
            home / Path(path).absolute().relative_to(source)
            if Path(path).absolute().is_relative_to(source)
            else Path(path)
        )

    # PyPI's rules are for the repaired wheel.
    settings = settings.with_flags(output=tuple(map(moved, settings.options().output)), pypi=False)
    if home == source:
        return settings
    # An sdist seldom holds the baseline, and whoever builds from one must not be stopped by that.
    layers = [settings.base, *(override.layer for override in settings.overrides)]
    for layer in layers:
        if not (place := layer.get("baseline", "index")).startswith("index") and not os.path.exists(place):
            layer["baseline"] = str(moved(place))
            layer.setdefault("allow-missing-baseline", not moved(place).exists())
    return settings
