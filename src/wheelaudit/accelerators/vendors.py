"""The registry of GPU vendors."""

from collections.abc import Iterable

from wheelaudit.accelerators.amd import AMD
from wheelaudit.accelerators.intel import INTEL
from wheelaudit.accelerators.nvidia import NVIDIA
from wheelaudit.accelerators.vendor import Vendor

VENDORS: tuple[Vendor, ...] = (NVIDIA, AMD, INTEL)


def vendor_of(backend: str | None) -> Vendor | None:
    """None for the CPU."""
    for vendor in VENDORS:
        if vendor.backend == backend:
            return vendor
    return None


def vendors_of(backends: Iterable[str]) -> list[Vendor]:
    wanted = set(backends)
    return [vendor for vendor in VENDORS if vendor.backend in wanted]


def vendor_of_target(target: str) -> Vendor | None:
    """The vendor of `sm_90a`, `compute_80` or `gfx942`. None for device code that nobody recognises."""
    for vendor in VENDORS:
        if vendor.owns(target):
            return vendor
    return None


def library_title(name: str) -> str:
    """How people write the name of an entry in the table of libraries."""
    for vendor in VENDORS:
        if name in vendor.notable_libraries:
            return vendor.library_titles[name]
    return name
