"""All that is particular to torch."""

import re
from collections.abc import Iterable
from pathlib import Path

from wheelaudit.accelerators.variants import stamped_toolkit
from wheelaudit.model.gpu import Variant
from wheelaudit.model.report import PackageReport
from wheelaudit.support.units import major

# The name of its project, of its module, and of its entry in the tables.
TORCH = "torch"
# ROCm builds register their kernels under CUDA's key.
DISPATCH_KEYS = {"cpu": "CPU", "cuda": "CUDA", "rocm": "CUDA", "xpu": "XPU"}


def torch_build(folders: Iterable[Path]) -> tuple[str, str] | None:
    """The version and variant of the torch in these folders, read without importing it."""
    for folder in folders:
        try:
            text = (folder / "torch/version.py").read_text(errors="replace")
        except OSError:
            continue
        values = dict(re.findall(r"^(\w+)[^=\n]*= *['\"]([^'\"]+)", text, re.MULTILINE))
        variant = f"{toolkit.backend}:{toolkit.version}" if (toolkit := stamped_toolkit(values)) else None
        return values.get("__version__", "-"), variant or ("xpu" if "xpu" in values else "cpu")
    return None


def suits(torch: Variant, summary: PackageReport) -> bool:
    """A package for the CPU runs beside any torch; a GPU extension needs its back end and major version."""
    variants, backend = summary.variant, summary.variant.target.backend
    if "torch" not in summary.frameworks or backend == "cpu" or backend not in variants.found:
        return True
    if len(variants.found) > 1 and not variants.claimed:
        return torch.backend in variants.found
    majors = {major(toolkit.version or "") for toolkit in variants.toolkits if toolkit.backend == backend}
    return torch.backend == backend and (not majors or not torch.version or major(torch.version) in majors)
