"""AMD GPUs, as the kernel lists them."""

import os
from pathlib import Path

from wheelaudit.model.run import Device

KFD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")


def amd_devices(nodes: Path = KFD_NODES) -> list[tuple[Device, str]]:
    """Each GPU with its PCI address. A container may list the host's GPUs without being given them."""
    found = []
    for node in sorted(nodes.glob("*")) if nodes != KFD_NODES or os.access("/dev/kfd", os.R_OK | os.W_OK) else ():
        try:
            values = {key: int(value) for key, value in map(str.split, (node / "properties").read_text().splitlines())}
        except (OSError, ValueError):
            continue
        if target := values.get("gfx_target_version"):
            arch = f"gfx{target // 10000}{target // 100 % 100:x}{target % 100:x}"
            location = values.get("location_id", 0)
            address = f"{values.get('domain', 0):04x}:{location >> 8:02x}:{location >> 3 & 31:02x}.{location & 7}"
            found.append((Device(f"AMD GPU {values.get('device_id', 0):04x}", arch), address))
    return found
