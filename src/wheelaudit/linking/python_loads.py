"""Which of the package's libraries its Python loads by hand, as far as its strings tell."""

from collections import defaultdict
from collections.abc import Iterable

from wheelaudit.knowledge.file_names import parse_library_name
from wheelaudit.model.package import Package
from wheelaudit.model.skim import LoaderString

# A shorter start of a name, as in f"lib{name}.so", fits too many libraries to stand for one.
_SHORTEST_PREFIX = 2


class PythonLoads:
    def __init__(self, package: Package) -> None:
        self.exist = bool(package.loaders)
        self._strings = StringIndex((path, text) for path, texts in package.loaders.items() for text in texts)

    def names(self, file_name: str) -> bool:
        """Whether the loading code spells this library's name, or a start of it that it completes."""
        return bool(self._strings.naming(file_name))

    def names_on_import(self, file_name: str) -> bool:
        """Its whole name, in code that runs on import: not only in a function that waits to be called."""
        return any(text.on_import and not text.is_prefix for _, text in self._strings.naming(file_name))

    def surely_loads(self, file_name: str) -> bool:
        """Its whole name, where nothing guards it."""
        return any(text.is_sure and not text.is_prefix for _, text in self._strings.naming(file_name))

    def files_naming(self, file_name: str) -> list[str]:
        return sorted({path for path, _ in self._strings.naming(file_name)})


class StringIndex:
    """Strings, each after the file that holds it, by the library that they name."""

    def __init__(self, strings: Iterable[tuple[str, LoaderString]]) -> None:
        self._whole: dict[str, list[tuple[str, LoaderString]]] = defaultdict(list)
        self._starts: dict[str, list[tuple[str, LoaderString]]] = defaultdict(list)
        for path, string in strings:
            # What is filled in after a dot is a suffix or a version.
            if string.is_prefix and "." not in string.text:
                self._starts[bare_name(string.text)].append((path, string))
            else:
                self._whole[bare_name(string.text)].append((path, string._replace(is_prefix=False)))

    def naming(self, file_name: str) -> list[tuple[str, LoaderString]]:
        name = bare_name(file_name)
        found = list(self._whole.get(name, ())) if name else []
        for length in range(_SHORTEST_PREFIX, len(name) + 1):
            found += self._starts.get(name[:length], ())
        return found


def bare_name(file_name: str) -> str:
    """Equal for `ops`, `libops.so.1` and `ops.abi3.so`."""
    return parse_library_name(file_name).stem.partition(".")[0].removeprefix("lib")
