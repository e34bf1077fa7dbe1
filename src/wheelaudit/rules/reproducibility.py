"""A package against another build of itself."""

from collections import defaultdict
from collections.abc import Iterator

from wheelaudit.model.findings import Evidence, Severity
from wheelaudit.model.sizes import Reproducibility
from wheelaudit.rules.engine import Fault, rule


@rule("not-reproducible", Severity.ERROR)
def not_reproducible(reproducibility: Reproducibility) -> Iterator[Fault]:
    """Two builds of one source differ. Checked by `wheelaudit repro`.

    They differ in the archive only (order, times, modes, compression), or in content, which is traced to
    a file, an ELF section and a likely cause.

    Fix: follow the finding. Set SOURCE_DATE_EPOCH, map the build folder with `-ffile-prefix-map`, and
    strip what nvcc compiled, whose symbol table names its temporary files.
    """
    what = "the builds differ"
    if reproducibility.grade == "archive":
        what = "only the archive differs"
    evidence = defaultdict(list)
    for difference in reproducibility.differences:
        evidence[difference.cause, difference.remedy].append(Evidence(difference.path, difference.where))
    for (cause, remedy), items in evidence.items():
        yield Fault(f"{what}: {cause}", items, remedy)
