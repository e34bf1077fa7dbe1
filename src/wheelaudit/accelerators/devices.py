"""Superseded by Vendor.listed_devices."""

from pathlib import Path

from wheelaudit.accelerators.amd import AMD, devices_in
from wheelaudit.accelerators.vendor import ListedDevice


def amd_devices(nodes: Path | None = None) -> list[ListedDevice]:
    return devices_in(nodes) if nodes else AMD.listed_devices()
