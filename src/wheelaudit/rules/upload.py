"""What PyPI refuses."""

import re
from collections import Counter
from collections.abc import Iterator

from wheelaudit.config.options import Options
from wheelaudit.model.findings import Evidence, Severity
from wheelaudit.model.metadata import valid_requirements
from wheelaudit.model.package import Package
from wheelaudit.rules.engine import Checked, Fault, Outcome, rule
from wheelaudit.rules.facts import Absent, Blocks
from wheelaudit.support.text import count

_DEFAULT_LIMIT = 100 << 20
_BOMB_SIZE, _BOMB_RATIO = 64 << 20, 50
_REPACK = "repack it with `wheel pack`"


@rule("pypi-rejects", Severity.ERROR, asked_by=("pypi",))
def pypi_rejects(package: Package, options: Options) -> Iterator[Outcome]:
    """PyPI would refuse the upload. Checked only with `--pypi`.

    PyPI takes 100 MiB a file unless the project's limit was raised; `--max-size` states a raised limit.
    It refuses local versions, plain `linux_*` tags, requirements by URL, archives that unpack to over
    64 MiB and over 50 times their size, methods other than stored and deflate, data descriptors,
    duplicate names, and data before or after the zip.

    Fix: follow the finding, or publish to an index of your own.
    """
    if not package.is_wheel_file:
        if options.pypi:
            yield Absent("PyPI takes only wheel files", Blocks.IF_FLAGGED)
        return
    if not options.pypi:
        yield Absent("PyPI's upload rules need --pypi", flag="--pypi")
        return
    yield Checked("pypi")

    def refusal(what: str, fix: str, *evidence: Evidence) -> Fault:
        return Fault(f"PyPI refuses {what}", evidence, fix)

    file, layout = package.file, package.layout
    if package.download > (limit := max(_DEFAULT_LIMIT, options.max_size or 0)):
        fix = "shrink it (`wheelaudit size`), or have the project's limit raised and state it with --max-size"
        yield refusal(
            f"a file over {limit / 2**20:.0f} MiB", fix, Evidence(file, f"{package.download / 2**20:.1f} MiB")
        )
    if package.unpacked > max(_BOMB_SIZE, _BOMB_RATIO * package.download):
        evidence = Evidence(file, f"unpacks to {package.unpacked // package.download} times its size")
        yield refusal(
            "an archive that looks like a zip bomb", "remove or store the file that compresses so well", evidence
        )
    if "+" in package.version:
        yield refusal("local versions", "build without the + label", Evidence(file, package.version))
    if plain := [tag for tag in package.tags.platforms if re.fullmatch(r"linux_(?!armv[67]l).*", tag)]:
        yield refusal("plain linux tags", "run `auditwheel repair` for a manylinux tag", Evidence(file, plain[0]))
    if direct := [Evidence(file, r.name) for r in valid_requirements(package.requirements) if r.url]:
        yield refusal("requirements by URL", "require a published version", *direct)
    if odd := [Evidence(m.path, m.method) for m in package.members if m.method not in ("stored", "deflate")]:
        yield refusal("compression other than deflate", _REPACK, *odd)
    if layout.data_descriptors:
        yield refusal(
            "data descriptors, which a zip written to a pipe has", _REPACK, *map(Evidence, layout.data_descriptors)
        )
    if twice := [Evidence(path) for path, times in Counter(m.path for m in package.members).items() if times > 1]:
        yield refusal("duplicate names", _REPACK, *twice)
    extra = (("before", layout.leading_bytes), ("after", layout.trailing_bytes))
    if outside := [Evidence(file, f"{count(size, 'byte')} {side} it") for side, size in extra if size]:
        yield refusal("data outside the zip", _REPACK, *outside)
