"""Files that several distributions of the environment own, with different contents."""

import os
from collections import defaultdict
from collections.abc import Iterator

from packaging.utils import canonicalize_name

from wheelaudit.knowledge.roles import is_product
from wheelaudit.probe.facts import Collision
from wheelaudit.probe.plan import Plan
from wheelaudit.probe.transcript import Transcript


def collisions(plan: Plan, transcript: Transcript) -> Iterator[Collision]:
    digests_by_path: dict[str, dict[str, str]] = defaultdict(dict)
    for distribution in plan.distributions:
        for path, digest in distribution.files.items():
            if digest:
                digests_by_path[path][distribution.name] = digest
    own_name = canonicalize_name(plan.package.name)
    disputed = {}
    for path, digests in digests_by_path.items():
        # Between two other distributions only code counts: their READMEs are not this package's concern.
        if len(set(digests.values())) > 1 and (own_name in digests or _is_code(path)):
            disputed[path] = tuple(digests)
    loaded = _loaded_libraries(plan, transcript) if disputed else set()
    for path, owners in sorted(disputed.items()):
        yield Collision(path, owners, os.path.realpath(plan.site.root / path) in loaded)


def _is_code(path: str) -> bool:
    """Projects ship tests and examples at the top level by mistake, and nobody imports them."""
    top, slash, _ = path.partition("/")
    return ".so" in path or (path.endswith(".py") and top != ".." and is_product(top + slash))


def _loaded_libraries(plan: Plan, transcript: Transcript) -> set[str]:
    """Those that were loaded, and those that would have been had the other copy won."""
    loaded = set(transcript.ever_mapped)
    for path in transcript.requested_files:
        if path not in loaded and (closure := plan.files.load(path, transcript.mapped)):
            loaded.update(map(os.path.realpath, closure.loaded))
    return loaded
