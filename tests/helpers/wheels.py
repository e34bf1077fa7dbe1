"""Wheels built in code."""

import base64
import hashlib
import platform
import sys
import zipfile
from pathlib import Path

PYTHON = f"cp{sys.version_info.major}{sys.version_info.minor}"
MACHINE = platform.machine()
PLATFORM = f"manylinux_{platform.libc_ver()[1].replace('.', '_')}_{MACHINE}"
NATIVE = f"{PYTHON}-{PYTHON}-{PLATFORM}"


def build_wheel(
    folder,
    files=(),
    *,
    name="demo",
    version="1.0",
    tag=None,
    requires=(),
    tamper=(),
    time=(2024, 1, 1, 0, 0, 0),
    method=zipfile.ZIP_DEFLATED,
    metadata="",
):
    """A file given as None is left out. `tamper` replaces files after RECORD is written."""
    files = {f"{name}/__init__.py": "", **dict(files)}
    tag = tag or (NATIVE if any(".so" in path for path in files) else "py3-none-any")
    info = f"{name}-{version}.dist-info"
    requirements = "".join(f"Requires-Dist: {line}\n" for line in requires)
    files.setdefault(
        f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requirements}{metadata}"
    )
    files.setdefault(f"{info}/WHEEL", f"Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: false\nTag: {tag}\n")
    rows = [f'"{path}",sha256={digest(data)},{len(data)}\n' for path, data in as_bytes(files).items()]
    files[f"{info}/RECORD"] = "".join(rows) + f"{info}/RECORD,,\n"
    wheel = Path(folder, f"{name}-{version}-{tag}.whl")
    wheel.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, data in as_bytes({**files, **dict(tamper)}).items():
            entry = zipfile.ZipInfo(path, time)
            entry.external_attr = 0o100755 << 16
            archive.writestr(entry, data, method)
    return wheel


def as_bytes(files):
    return {path: data.encode() if isinstance(data, str) else data for path, data in files.items() if data is not None}


def digest(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def loader(*libraries, swallow=False):
    """An __init__.py that loads libraries of its own folder."""
    calls = [f"ctypes.CDLL(os.path.join(os.path.dirname(__file__), {name!r}))" for name in libraries]
    if swallow:
        calls = [f"try:\n    {call}\nexcept OSError:\n    pass" for call in calls]
    return "\n".join(["import ctypes, os", *calls, ""])
