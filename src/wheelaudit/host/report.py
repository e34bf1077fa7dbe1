"""Runs every look-up; none can fail the report."""

import locale
import os
import platform
import re
import sys
from collections.abc import Callable, Mapping
from datetime import datetime
from importlib import metadata

from wheelaudit import __version__
from wheelaudit.host import gpu, resources
from wheelaudit.host.tools import tool_version
from wheelaudit.model.host import HostReport, Problem
from wheelaudit.support.errors import Unavailable
from wheelaudit.support.process import usable_cores
from wheelaudit.support.text import redact

LookUps = Mapping[str, Callable[[], object]]

_RELEVANT = re.compile(
    r"(?:CUDA|CUDNN|NCCL|NVIDIA|NVCC|ROCM|ROCR|HIP|HSA|TORCH|PYTORCH|OMP|MKL"
    r"|CONDA|MAMBA|PIP|UV|PYTHON|LD|LC|WHEELAUDIT).*"
    r"|CU_VERSION|CHANNEL|PATH|LANG|CC|CXX|C(?:XX|PP)?FLAGS|VIRTUAL_ENV|SOURCE_DATE_EPOCH"
    r"|PREFIX|PKG_\w+|\w+_(?:PROXY|proxy)"
)
_SECRET = re.compile(r"TOKEN|SECRET|PASS|KEY|CREDENTIAL|AUTH|USERNAME|COOKIE")


def host_report() -> HostReport:
    sections: dict[str, Mapping[str, object]] = {}
    problems = []
    for section, look_ups in _look_ups().items():
        values: dict[str, object] = dict.fromkeys(look_ups)
        for key, look_up in look_ups.items():
            try:
                values[key] = look_up()
            except (Unavailable, FileNotFoundError) as error:
                problems.append(Problem("warning", f"{section}.{key}", str(error)))
            except Exception as error:
                problems.append(Problem("error", f"{section}.{key}", f"{type(error).__name__}: {error}"))
        sections[section] = values
    try:
        sections["packages"] = dict(
            sorted((d.name, d.version) for d in metadata.distributions() if d.metadata.get_all("Name"))
        )
    except Exception as error:
        problems.append(Problem("error", "packages", f"{type(error).__name__}: {error}"))
    sections["variables"] = {
        name: _masked(name, value) for name, value in sorted(os.environ.items()) if _RELEVANT.fullmatch(name)
    }
    return HostReport(sections, tuple(sorted(problems, key=lambda problem: problem.kind)))


def _look_ups() -> dict[str, LookUps]:
    return {
        "system": {
            "time": lambda: datetime.now().astimezone().isoformat(timespec="seconds"),
            "os": _operating_system,
            "kernel": lambda: f"{platform.system()} {platform.release()} {platform.machine()}",
            "libc": _libc,
            "python": lambda: f"{platform.python_implementation()} {platform.python_version()} ({sys.executable})",
            "locale": lambda: f"{locale.setlocale(locale.LC_CTYPE)}, encoding {locale.getpreferredencoding(False)}",
            "wheelaudit": lambda: __version__,
        },
        "cpu": {
            "model": resources.cpu_model,
            "features": resources.cpu_features,
            "cores": os.cpu_count,
            "usable_cores": usable_cores,
            "cgroup_limit": resources.cpu_limit,
        },
        "memory": {
            "total_bytes": lambda: resources.memory("MemTotal"),
            "available_bytes": lambda: resources.memory("MemAvailable"),
            "cgroup_limit_bytes": resources.memory_limit,
        },
        "gpu": {
            "cuda_root": lambda: gpu.root(("CUDA_HOME", "CUDA_PATH"), "nvcc", "/usr/local/cuda"),
            "nvcc": lambda: tool_version(
                "nvcc", r"release [\d.]+, V([\d.]+)", os.environ.get("CUDA_HOME", "/usr/local/cuda")
            ),
            "rocm_root": lambda: gpu.root(("ROCM_PATH", "ROCM_HOME"), "hipcc", "/opt/rocm"),
            "hipcc": lambda: tool_version("hipcc", r"HIP version: (\S+)", os.environ.get("ROCM_PATH", "/opt/rocm")),
            "nvml": gpu.nvml_version,
            "nvidia_driver": gpu.nvidia_driver,
            "amd_driver": gpu.amd_driver,
            "devices": gpu.devices,
        },
        "conda": {name: _conda_tool(name) for name in ("conda", "conda-build", "mamba", "micromamba", "rattler-build")},
    }


def _conda_tool(name: str) -> Callable[[], str]:
    return lambda: tool_version(
        name, r"(\d+\.\d+\S*)", os.path.dirname(os.path.dirname(os.environ.get("CONDA_EXE", "")))
    )


def _operating_system() -> str:
    return platform.freedesktop_os_release()["PRETTY_NAME"] if sys.platform == "linux" else platform.platform()


def _libc() -> str:
    if not any(found := platform.libc_ver()):
        raise Unavailable("the C library is not glibc")
    return " ".join(found)


def _masked(name: str, value: str) -> str:
    # A proxy may be written without its scheme.
    return "****" if _SECRET.search(name.upper()) else re.sub(r"^[^/\s@]+:[^/\s]+@", "****@", redact(value))
