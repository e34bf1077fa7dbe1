"""The summary lines about the test environment and the import."""

from collections.abc import Iterator

from wheelaudit.model.run import Component, ImportRun
from wheelaudit.support.text import count, listing
from wheelaudit.support.units import format_size


def run_lines(run: ImportRun) -> Iterator[tuple[str, str]]:
    environment = run.environment
    rocm = run.component("hip") != Component("hip") and not run.component("cudart").runtime
    names = {
        "torch": "torch",
        **(
            {"hip": "HIP", "miopen": "MIOpen", "rccl": "RCCL"}
            if rocm
            else {"cudart": "CUDA", "cudnn": "cuDNN", "nccl": "NCCL"}
        ),
    }
    versions = (f"{title} {run.component(name).runtime or '-'}" for name, title in names.items())
    sizes = (format_size(size) if size else "-" for size in (environment.package_size, environment.total_size))
    yield "Installed", f"Python {environment.python}, {', '.join(versions)}; {' of '.join(sizes)} on disk"
    yield "Torch", ": ".join(filter(None, (environment.torch_requirement, environment.torch_reason)))
    if run.level.rank:
        loaded = [sum(load.state == state for load in run.libraries) for state in ("imported", "apart")]
        libraries = run.libraries and f"{loaded[0]} of {count(len(run.libraries), 'library', 'libraries')} loaded"
        apart = f", {loaded[1]} more when asked" if loaded[1] else ""
        clauses = (
            listing(run.modules),
            libraries and libraries + apart,
            run.operators and count(run.operators, "operator"),
        )
        yield "Imported", "; ".join(str(clause) for clause in clauses if clause)
    yield "Stubs", listing((f"{stub.name} ({count(stub.symbols, 'symbol')})" for stub in run.stubs), 3)
    yield "GPU", ", ".join(dict.fromkeys(f"{device.name} ({device.arch})" for device in run.devices))
    yield "Enter", environment.enter or ""
