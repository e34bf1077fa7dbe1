"""Where the dynamic loader finds libraries, in a package or on a disk."""

import posixpath
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from wheelaudit.model.binary import ORIGIN, Binary

# Gives the binary at a path; its own `path` must be where it really is.
Opener = Callable[[str], Binary | None]


@dataclass
class Closure:
    """A binary and all that loading it pulls in, by path."""

    loaded: dict[str, Binary] = field(default_factory=dict)
    # (path of the binary, name that it needs) to the path that serves it, or None.
    links: dict[tuple[str, str], str | None] = field(default_factory=dict)

    @property
    def missing(self) -> list[tuple[str, str]]:
        return [link for link, target in self.links.items() if target is None]


def closure(
    root: Binary,
    open_binary: Opener,
    *,
    already_loaded: Mapping[str, str] | None = None,
    library_path: Sequence[str] = (),
    system: Callable[[str], str | None] = lambda name: None,
) -> Closure:
    """Resolve breadth first, in glibc's order: names already loaded, the RPATH of the binary and of
    those that led to it, LD_LIBRARY_PATH, its RUNPATH, then the system."""
    result = Closure({root.path: root})
    by_name = dict(already_loaded or {})
    queue: deque[tuple[Binary, tuple[str, ...]]] = deque([(root, ())])
    while queue:
        binary, inherited = queue.popleft()
        if binary.soname:
            by_name.setdefault(binary.soname, binary.path)
        if binary.runpath:
            folders = (*library_path, *search_folders(binary))
        else:
            inherited = (*search_folders(binary), *inherited)
            folders = (*inherited, *library_path)
        for name in binary.needs:
            paths = [by_name[name]] if name in by_name else _candidates(binary, name, folders, system)
            usable = (b for b in map(open_binary, paths) if b and set(b.machines) & set(binary.machines))
            found = next(usable, None)
            result.links[binary.path, name] = found.path if found else None
            if found:
                by_name[name] = found.path
                if found.path not in result.loaded:
                    result.loaded[found.path] = found
                    queue.append((found, inherited))
    return result


def search_folders(binary: Binary) -> list[str]:
    """Entries relative to the working folder lead nowhere that can be relied on, and are left out."""
    return [_expand(entry, binary) for entry in binary.search_path if ORIGIN.match(entry) or entry[:1] == "/"]


def _expand(entry: str, binary: Binary) -> str:
    home = posixpath.dirname(binary.path) or "."
    return posixpath.normpath(ORIGIN.sub(lambda _: home, entry))


def _candidates(
    binary: Binary, name: str, folders: Iterable[str], system: Callable[[str], str | None]
) -> Iterator[str]:
    if "/" in name and not name.startswith("@rpath/"):
        if ORIGIN.match(name) or name.startswith("/"):
            yield _expand(name, binary)
        return
    yield from (posixpath.normpath(f"{folder}/{name.removeprefix('@rpath/')}") for folder in folders)
    if path := system(name):
        yield path
