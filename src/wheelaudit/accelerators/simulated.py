"""Which GPUs to simulate for a package, and what each says of itself."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from wheelaudit.accelerators.architectures import is_headline
from wheelaudit.accelerators.vendor import Vendor
from wheelaudit.accelerators.vendors import vendor_of, vendor_of_target, vendors_of
from wheelaudit.knowledge.tables import Device, Knowledge
from wheelaudit.model.gpu import Variant
from wheelaudit.model.report import PackageReport
from wheelaudit.support.files import read_toml
from wheelaudit.support.units import version_key

_TABLE = Path(__file__).parent.parent / "data" / "simulated_gpus.toml"


class Gpu(NamedTuple):
    vendor: Vendor
    architecture: str
    # As in H100.
    product: str
    # Neither the user nor the package's device code named it, so the package may turn it down.
    is_a_guess: bool = False


def named_gpus(architectures: Sequence[str], knowledge: Knowledge) -> list[Gpu]:
    gpus = []
    for architecture in architectures:
        vendor = vendor_of_target(architecture)
        products = knowledge.device.get(architecture.partition(":")[0], Device()).products
        if vendor and vendor.usual_gpu:
            gpus.append(Gpu(vendor, architecture, products[0] if products else architecture))
    return gpus


def vendors_to_simulate(summary: PackageReport, torch: Variant | None) -> list[Vendor]:
    """Those that the package is for. Beside a GPU torch that is torch's, unless the package claims another."""
    variant = summary.variant
    vendors = vendors_of({*variant.backends, *variant.only_opened})
    torchs = vendor_of(torch.backend) if torch else None
    if torchs and (torchs in vendors or not (vendors or variant.claimed)):
        vendors = [torchs]
    return [vendor for vendor in vendors if vendor.usual_gpu]


def gpus_for(summary: PackageReport, torch: Variant | None, knowledge: Knowledge) -> list[Gpu]:
    """The oldest and the newest that the package serves, or else one current data-centre GPU."""
    gpus = []
    for vendor in vendors_to_simulate(summary, torch):
        served = [each for each in summary.gpu_support.devices if each.served and vendor.owns(each.arch)]
        if torch and torch.backend == vendor.backend:
            served = [each for each in served if vendor.toolkit_serves(torch.version, each.arch)]
        known = sorted((each.arch for each in list(filter(is_headline, served)) or served), key=vendor.rank)
        if known:
            gpus += named_gpus(list(dict.fromkeys((known[0], known[-1]))), knowledge)
        else:
            gpus += [gpu._replace(is_a_guess=True) for gpu in named_gpus([vendor.usual_gpu or ""], knowledge)]
    return gpus


def properties_of(gpu: Gpu) -> dict[str, int | str]:
    """By the names of the fields of cudaDeviceProp and hipDeviceProp_t."""
    vendor, rank = gpu.vendor, gpu.vendor.rank(gpu.architecture)
    listed = sorted(filter(vendor.owns, _table()["gpu"]), key=vendor.rank)
    nearest = next((each for each in reversed(listed) if vendor.rank(each) <= rank), listed[0])
    figures = _table()["gpu"][nearest]
    shared = zip(
        ("sharedMemPerBlock", "sharedMemPerBlockOptin", "sharedMemPerMultiprocessor"), figures["shared"], strict=True
    )
    return {
        **_table()["common"],
        **{field: size << 10 for field, size in shared},
        "name": figures["name"] if vendor.rank(nearest) == rank else f"{vendor.maker} {gpu.product}",
        "uuid": "wheelaudit-gpu-0",
        "gcnArchName": gpu.architecture,
        "major": rank[0],
        "minor": rank[1],
        "totalGlobalMem": figures["memory"] << 30,
        "l2CacheSize": figures["cache"] << 20,
        "multiProcessorCount": figures["processors"],
        "maxThreadsPerMultiProcessor": figures["threads"],
        "warpSize": figures["warp"],
    }


def driver_of(version: str | None, knowledge: Knowledge) -> tuple[str, str]:
    """A driver's version, by default the newest of the table, and the newest CUDA release that it has."""
    drivers = {release: driver for release, driver in knowledge.driver.items() if "." in release}
    version = version or str(max(drivers.values()))
    releases = [release for release, driver in drivers.items() if driver <= version_key(version)[0]]
    return version if "." in version else f"{version}.00", max(releases or drivers.keys() & {"10.0"}, key=version_key)


@cache
def _table() -> dict[str, Any]:
    return read_toml(_TABLE)
