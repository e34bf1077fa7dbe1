"""Modules, entry points and files that were left out."""

import pytest
from helpers.running import fired, inspect, said
from helpers.wheels import build_wheel

INIT = "demo/__init__.py"
ENTRY_POINTS = "demo-1.0.dist-info/entry_points.txt"
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12\n"


def audit(files, **options):
    return inspect(build_wheel(".", files, **options))


def severities(report, rule):
    return [str(finding.severity) for finding in report.findings if finding.rule == rule]


def scripts(line, group="console_scripts"):
    return {ENTRY_POINTS: f"[{group}]\n{line}\n"}


@pytest.mark.parametrize(
    "code",
    [
        "import demo.gone",
        "import os, demo.gone as g",
        "from demo.gone.deeper import x",
        "from . import gone",
        "from .gone import *",
        "from demo import (\n    here,  # kept (for now)\n    gone,\n)",
        "from . import here, \\\n    gone",
        "\ufeffimport demo.gone\r\n",
        "x = 1; import demo.gone",
        "def start(): from .gone import x",
        "class Engine:\n    def start(\n        self,\n    ):\n        from . import gone",
        "__all__ = ['gone']\nfrom . import gone\ngone.start()\nalias = gone",
        "from .here import *\nfrom . import gone",
        "try:\n    import demo.gone\nexcept KeyError:\n    pass",
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    pass\nelse:\n    import demo.gone",
        "import importlib\nimportlib.import_module('demo.gone')",
        "import sys\nsys.modules['demo.other'] = sys\nimport demo.gone",
    ],
)
def test_an_import_of_a_module_that_was_left_out_is_an_error(code):
    report = audit({INIT: code, "demo/here.py": ""})
    assert severities(report, "module-missing") == ["error"]
    assert "demo.gone was left out" in said(report, "module-missing")


@pytest.mark.parametrize(
    "code",
    [
        "try:\n    import demo.gone\nexcept ImportError:\n    pass",
        "try: from . import gone\nexcept (OSError, ModuleNotFoundError): gone = None",
        "with contextlib.suppress(ImportError):\n    import demo.gone",
        "if TYPE_CHECKING:\n    import demo.gone",
        "if sys.platform == 'win32':\n    import demo.gone",
        "if sys.version_info < (3, 8):\n    import demo.gone",
        "if internal_build():\n    import demo.gone",
        "if __name__ == '__main__':\n    import demo.gone",
        "def f():\n    if not internal_build():\n        return\n    import demo.gone",
        '"""\nimport demo.gone\n"""\n# import demo.gone',
        "gone = 1\nfrom . import gone",
        "a, gone = 1, 2\nfrom demo import gone",
        "def __getattr__(name): return 1\nfrom . import gone",
        "from os.path import *\nfrom . import gone",
        "__path__.append('/opt')\nimport demo.gone",
        "__path__ = __import__('pkgutil').extend_path(__path__, __name__)\nimport demo.gone",
        "import sys\nsys.modules['demo.gone'] = sys\nimport demo.gone",
        "import sys\nfor name in names():\n    sys.modules[f'{__name__}.{name}'] = sys\nimport demo.gone",
        "import sys\nsys.meta_path.append(Finder())\nimport demo.gone",
        "chosen = import_module(variant())\nglobals().update(chosen.__dict__)\nimport demo.gone",
        "import demo.here.moves",
        "import demo.data",
        "from demo.__init__ import here",
        "import demonstration.gone",
    ],
)
def test_an_import_that_is_guarded_or_provided_otherwise_is_no_fault(code):
    assert not fired(audit({INIT: code, "demo/here.py": "", "demo/data/table.json": "{}"}))


def test_the_wheels_own_platform_and_python_are_no_guard():
    code = "import sys\nif sys.platform == 'linux':\n    pass\nelif sys.version_info >= (3, 9):\n    import demo.gone"
    assert severities(audit({INIT: code}, tag="cp311-cp311-win_amd64"), "module-missing") == ["error"]
    assert not severities(audit({INIT: code}, tag="cp311-cp311-manylinux_2_28_x86_64"), "module-missing")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({INIT: "from . import part"}, ["error"]),
        ({INIT: "def load(kind):\n    if kind == 'b':\n        from .part import x"}, ["error"]),
        ({INIT: "if OLD:\n    import demo.gone\ndef load(kind):\n    if kind: import demo.part"}, ["warning"]),
        ({INIT: "def __getattr__(name):\n    return import_module({'x': 'part'}[name])"}, ["error"]),
        ({INIT: "preload('part')\ndef __getattr__(name):\n    return DEPRECATED[name]"}, ["warning"]),
        (scripts("demo = demo.part:main"), ["error"]),
        (scripts("demo = demo.part:main [extra]"), ["warning"]),
        ({}, ["warning"]),
        ({INIT: '"""import demo.part"""'}, ["warning"]),
        ({INIT: "if TYPE_CHECKING:\n    from . import part"}, ["warning"]),
        ({INIT: "if WINDOWS:\n    from . import part"}, []),
    ],
)
def test_reach_decides_the_severity(files, expected):
    report = audit({"demo/part.py": "from .gone import x\ndef main(): pass", **files})
    assert severities(report, "module-missing") == expected


@pytest.mark.parametrize(("imported", "expected"), [("start", "error"), ("other", "warning")])
def test_an_import_in_a_function_is_an_error_if_the_package_offers_the_function(imported, expected):
    files = {INIT: f"from .api import {imported}", "demo/api.py": "other = 1\ndef start():\n    import demo.gone"}
    assert severities(audit(files), "module-missing") == [expected]


@pytest.mark.parametrize(("method", "expected"), [("__init__", "error"), ("legacy", "warning")])
def test_of_an_offered_class_only_the_constructor_is_sure_to_run(method, expected):
    code = f"class Engine:\n    def {method}(self):\n        import demo.gone"
    report = audit({INIT: "from .api import Engine", "demo/api.py": code})
    assert severities(report, "module-missing") == [expected]


def test_a_submodule_that_the_package_imports_by_name_offers_its_functions():
    files = {INIT: "logging.basicConfig()\nfrom . import api", "demo/api.py": "def start():\n    from demo import gone"}
    assert severities(audit(files), "module-missing") == ["error"]


def test_many_optional_parts_are_one_warning_and_tests_are_none():
    files = {f"demo/{name}.py": f"import demo._{name}" for name in "abc"}
    report = audit({**files, "demo/tests/test_a.py": "import demo.tests.helper"})
    assert severities(report, "module-missing") == ["warning"]
    assert "helper" not in said(report, "module-missing")


def test_other_distributions_may_provide_a_module():
    assert not fired(audit({INIT: None, "space/demo/__init__.py": "import space.core\nfrom .. import other"}))
    assert not fired(audit({INIT: "import demo.sip"}, requires=["demo-sip"]))
    assert fired(audit({INIT: None, "space/demo/__init__.py": "import space.demo.gone"})) == {"module-missing"}


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"tests/__init__.py": ""}, "holds only tests"),
        ({"src/demo/__init__.py": "", "tests/test_a.py": ""}, "below src/"),
        ({}, "installs nothing"),
        ({"demo.pth": "# editable\n/home/builder/demo/src\n"}, "adds /home/builder/demo/src"),
    ],
)
def test_a_wheel_without_its_package_fails(files, words):
    report = audit({INIT: None, **files})
    assert fired(report, "error") == {"module-missing"}
    assert words in said(report, "module-missing")


def test_a_metapackage_a_data_package_and_a_relative_pth_file_pass():
    assert not fired(audit({INIT: None}, requires=["other"]))
    assert not fired(audit({INIT: None, "demo/include/demo.h": ""}))
    assert not fired(audit({"demo.pth": "demo/inner\nimport demo\n", "demo/weights.pth": "/not/a/path"}))


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (scripts("demo = demo.gone:main"), "there is no module demo.gone"),
        (scripts("demo = cli:main", "gui_scripts"), "there is no module cli"),
        (scripts("demo = demo.cli:run"), "demo.cli does not define run"),
        (scripts("fast = demo.gone", "host.backends"), "the host.backends plug-in fast"),
        (scripts("demo = demo.my-cli:main"), "demo.my-cli:main"),
        (scripts("demo = demo.cli"), "is malformed"),
        (scripts("demo = demo.cli : main"), "is malformed"),
        (scripts("demo.cli:main"), "is malformed"),
        (scripts("python3 = demo.cli:main"), "may not take"),
        (scripts("../demo = demo.cli:main"), "may not take"),
        (scripts("demo = demo.cli:main\ndemo = demo.cli:main"), "repeats a name"),
    ],
)
def test_an_entry_point_without_a_target_fails(files, words):
    report = audit({"demo/cli.py": "def main():\n    run = 1", **files})
    assert fired(report, "error") == {"entry-point-broken"}
    assert words in said(report, "entry-point-broken")


@pytest.mark.parametrize(
    "files",
    [
        scripts("# a comment\ndemo = demo.cli:App.run [extra]"),
        scripts("demo=demo:main"),
        scripts("fast = demo.cli", "host.backends"),
        scripts("fast = demo.cli.App", "host.backends"),
    ],
)
def test_an_entry_point_with_a_target_passes(files):
    assert not fired(audit({INIT: "from .cli import *", "demo/cli.py": "class App: pass\nmain = App", **files}))


def test_a_target_that_a_requirement_may_have_is_listed_as_not_checked():
    report = audit(scripts("demo = other.cli:main"), requires=["other"])
    assert report.verdict == "pass"
    assert any("other.cli:main" in skip.reason for skip in report.skipped)


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("TABLE = Path(__file__).resolve().parent / 'data' / 'table.json'", "data/table.json"),
        ("TABLE = Path(__file__).with_name('output_schema.json')", "output_schema.json"),
        ("HERE = os.path.dirname(__file__)\ndef f():\n    return open(os.path.join(HERE, 'table.json'))", "table.json"),
        ("HERE = Path(__file__).parents[0]\ntext = open(f'{HERE}/table.json').read()", "table.json"),
        ("from importlib.resources import files\nfiles('demo').joinpath('table.json').read_text()", "table.json"),
        ("import pkgutil\npkgutil.get_data(__name__, 'table.json')", "table.json"),
        ("DATA = Path(__file__).parent / 'tables'\ndef f(name):\n    return (DATA / name).read_text()", "tables"),
        ("load(sources=[str(Path(__file__).parent / 'csrc/kernel.cu')])", "csrc/kernel.cu"),
    ],
)
def test_a_file_named_beside_the_code_must_be_there(code, name):
    report = audit({INIT: code})
    assert severities(report, "file-missing") == ["warning"]
    assert f"demo/{name} was left out" in said(report, "file-missing")
    shipped = f"demo/{name}" if "." in name else f"demo/{name}/first.json"
    assert not fired(audit({INIT: code, shipped: ""}))


@pytest.mark.parametrize(
    "code",
    [
        "LOCAL = Path(__file__).parent / 'local.json'\nif LOCAL.exists():\n    LOCAL.read_text()",
        "try:\n    open(Path(__file__).parent / 'local.json')\nexcept OSError:\n    pass",
        "open(Path(__file__).parent / 'log.txt', 'w')",
        "ROOT = Path(__file__).parent.parent / 'pyproject.toml'",
        "UNUSED = Path(__file__).parent / 'templates'",
        "def f(kind):\n    return open(os.path.dirname(__file__) + '/table.' + kind)",
        "CDLL(Path(__file__).parent / 'demo.dll')",
    ],
)
def test_a_file_that_the_code_does_not_need_is_no_fault(code):
    assert not fired(audit({INIT: code}))


def test_headers_of_shipped_sources_and_lfs_pointers_are_one_warning():
    files = {
        "demo/kernel.cu": '#include "cuda_runtime.h"\n#include "cutlass/gemm.h"\n#include "here.cuh"\n',
        "demo/here.cuh": '#ifndef H\n#define H\n#include "gone.cuh"\n#if X\n#include "optional.h"\n#endif\n#endif',
        "demo/other.cu": '/*\n#include "old.h"\n*/',
        "demo/weights.bin": LFS_POINTER,
    }
    (finding,) = audit(files).findings
    assert (finding.rule, finding.severity) == ("file-missing", "warning")
    assert [(item.path, item.detail) for item in finding.evidence] == [
        ("demo/here.cuh", 'includes "gone.cuh"'),
        ("demo/weights.bin", "is a Git LFS pointer"),
    ]
