"""A project's profile, applied to one package."""

import ast
import json
import re
from fnmatch import fnmatchcase

from wheelaudit.knowledge.tables import Checks, Knowledge, Profile
from wheelaudit.model.gpu import Backend
from wheelaudit.model.package import Package


def checks_for(package: Package, backend: Backend, knowledge: Knowledge) -> Checks:
    """All that the profile requires of this build."""
    applying = [
        checks
        for checks in knowledge.profile_of(package.name).checks
        if (not checks.backends or backend in checks.backends)
        and (not checks.if_file or any(_is(package, member.path, checks.if_file) for member in package.members))
    ]
    return Checks(
        symbols=tuple(symbol for checks in applying for symbol in checks.symbols),
        operators=tuple(operator for checks in applying for operator in checks.operators),
        gpu_script="\n".join(checks.gpu_script for checks in applying if checks.gpu_script) or None,
    )


def recorded_variant(package: Package, profile: Profile) -> tuple[str, str] | None:
    """The variant that the project wrote into a JSON file of its own, and that file."""
    for path, text in _texts(package, profile.variant_file):
        try:
            return str(json.loads(text)[profile.variant_key]), path
        except (ValueError, KeyError, TypeError, RecursionError):
            continue
    return None


def paired_torch(package: Package, profile: Profile) -> str | None:
    """The torch release that this version goes with: by the profile, else by the package's own table."""
    table: dict[object, object] = {}
    for _, text in _texts(package, profile.torch_file):
        assignment = re.search(rf"^{re.escape(profile.torch_table or '')}\b[^=\n]*= *(\{{[^{{}}]*\}})", text, re.M)
        try:
            table.update(ast.literal_eval(assignment[1]) if assignment else {})
        except (ValueError, SyntaxError, TypeError, RecursionError):
            continue
    table.update(profile.torch.items())
    paired = (str(torch) for own, torch in table.items() if f"{package.version}.".startswith(f"{own}."))
    return next((torch for torch in paired if re.fullmatch(r"\d+(\.\d+)*", torch)), None)


def _texts(package: Package, glob: str | None) -> list[tuple[str, str]]:
    return [(path, text) for path, text in sorted(package.texts.items()) if glob and _is(package, path, glob)]


def _is(package: Package, path: str, glob: str) -> bool:
    return path.endswith(glob.rpartition(".")[2].strip("*")) and fnmatchcase(package.site_path(path) or path, glob)
