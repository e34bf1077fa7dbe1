"""Bytecode for the dependencies, which halves the time of the next import.

What a run wrote cannot be trusted, since the package could have written it. It only tells which modules are
imported. Those are compiled again, by a process that runs none of their code.
"""

import contextlib
import json
import os
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from importlib.util import source_from_cache

from wheelaudit.environments.assembly import Assembly
from wheelaudit.environments.interpreter import Interpreter
from wheelaudit.environments.site import Site
from wheelaudit.environments.store import Stored
from wheelaudit.environments.workspace import Workspace
from wheelaudit.support.process import run, usable_cores
from wheelaudit.support.threads import in_parallel

_COMPILE_SECONDS = 600
_MODULES_WORTH_A_PROCESS = 50
# On a full disk Python leaves a file that is cut off, so each is read back.
_COMPILE = """
import gc, json, marshal, py_compile, sys
gc.disable()
for source in json.load(open(sys.argv[1])):
    try:
        with open(py_compile.compile(source, doraise=True), "rb") as file:
            marshal.loads(file.read()[16:])
    except Exception:
        continue
    print(json.dumps(source), flush=True)
"""


def interpreter_flags(site: Site) -> list[str]:
    """The user's own environment must stay as it is."""
    if site.disposable:
        return []
    return ["-B"]


def path_for(source: str, interpreter: Interpreter) -> str:
    folder, name = os.path.split(source)
    return os.path.join(folder, "__pycache__", f"{name.removesuffix('.py')}.{interpreter.cache_tag}.pyc")


def keep(added: Sequence[str], assembly: Assembly, interpreter: Interpreter, space: Workspace) -> None:
    """`added` are the files that a run made, and that a sweep has since removed."""
    sources = _sources_of(added, assembly)
    if not sources:
        return
    assembly.sweep()  # a source that the run changed must not be compiled
    with space.cache.lock("bytecode"):  # a job beside this one may have imported the same modules
        for package in set(sources.values()):
            package.reload()
        due = [path for path, package in sources.items() if path_for(path, interpreter) not in package.files]
        workers = min(usable_cores(), 1 + len(due) // _MODULES_WORTH_A_PROCESS)
        batches = [due[start::workers] for start in range(workers) if due]
        compiled: dict[Stored, list[str]] = defaultdict(list)
        for batch in in_parallel(partial(_compile, interpreter=interpreter, space=space), batches, workers):
            for source in batch:
                compiled[sources[source]].append(path_for(source, interpreter))
        for package, paths in compiled.items():
            package.add(paths, space.venv)


def _sources_of(added: Sequence[str], assembly: Assembly) -> dict[str, Stored]:
    sources = {}
    for path in added:
        if path.endswith(".pyc"):
            with contextlib.suppress(ValueError, KeyError):  # not in __pycache__, or not a dependency's
                source = source_from_cache(path)
                sources[source] = assembly.wanted[source]
    return sources


def _compile(sources: list[str], interpreter: Interpreter, space: Workspace) -> list[str]:
    listing = space.new_folder("compile") / "sources.json"
    listing.write_text(json.dumps(sources))
    # py_compile makes another kind of bytecode if this is set.
    env = {name: value for name, value in os.environ.items() if name != "SOURCE_DATE_EPOCH"}
    command = [str(interpreter.base), "-I", "-S", "-W", "ignore", "-c", _COMPILE, str(listing)]
    outcome = run(command, timeout=_COMPILE_SECONDS, env=env, cwd=space.venv)
    done = set(outcome.stdout.splitlines())
    return [source for source in sources if json.dumps(source) in done]
