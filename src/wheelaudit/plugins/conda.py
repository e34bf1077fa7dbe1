"""`conda wheelaudit`. conda imports this on every start, so it imports nothing of wheelaudit until it is run."""

from collections.abc import Iterator, Sequence

from conda.plugins import hookimpl
from conda.plugins.types import CondaSubcommand


def _run(arguments: Sequence[str]) -> int:
    from wheelaudit.cli.main import main

    raise SystemExit(main(arguments))


@hookimpl  # type: ignore[untyped-decorator]
def conda_subcommands() -> Iterator[CondaSubcommand]:
    yield CondaSubcommand(
        name="wheelaudit", summary="Audit GPU packages: inspect, install and import them.", action=_run
    )
