"""A package against another build of itself."""

from collections.abc import Iterator

from wheelaudit.model.findings import Evidence, Severity
from wheelaudit.model.sizes import Reproducibility
from wheelaudit.rules.engine import Fault, grouped, rule


@rule("not-reproducible", Severity.ERROR)
def not_reproducible(reproducibility: Reproducibility) -> Iterator[Fault]:
    """Two builds of one source differ. Checked by `wheelaudit repro`.

    They differ in the archive only (order, times, modes, compression), or in content, which is traced to
    a file, an ELF section and a likely cause.

    Fix: follow the finding. Set SOURCE_DATE_EPOCH, map the build folder with `-ffile-prefix-map`, and
    strip what nvcc compiled, whose symbol table names its temporary files.
    """
    what = "only the archive differs" if reproducibility.grade == "archive" else "the builds differ"
    yield from grouped(
        (
            (f"{what}: {difference.cause}", difference.remedy, Severity.ERROR),
            Evidence(difference.path, difference.where),
        )
        for difference in reproducibility.differences
    )
