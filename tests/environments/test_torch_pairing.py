"""Small twins of the real cases, beside a torch that has only a version and one library."""

import sys

import pytest
from helpers.compilers import library
from helpers.running import blocked, fired, said, succeed, validate
from helpers.wheels import build_wheel, loader

pytestmark = pytest.mark.usefixtures("no_index")

WRAPPING_LOADER = """
import ctypes, os, torch
try:
    ctypes.CDLL(os.path.dirname(__file__) + "/ops.so")
except OSError as error:
    raise OSError("Could not load this library") from error
"""


def publish_torch(version, function="current", cuda=None):
    names = ["libtorch_cpu.so", *["libc10_cuda.so"] * bool(cuda)]
    files = {
        f"torch/{name}": library(f"namespace c10 {{ int {function}() {{ return 1; }} }}", compiler="g++", soname=name)
        for name in names
    }
    files |= {"torch/__init__.py": loader(*names), "torch/version.py": f"__version__ = {version!r}\ncuda = {cuda!r}\n"}
    return build_wheel("deps", files, name="torch", version=version)


def audit(*links, name="demo", init=WRAPPING_LOADER, requires=(), version="1.8.0", **options):
    ops = library(
        "namespace c10 { int current(); } int f() { return c10::current(); }",
        compiler="g++",
        links=("libtorch_cpu.so", *links),
    )
    wheel = build_wheel(
        ".", {f"{name}/ops.so": ops, f"{name}/__init__.py": init}, name=name, version=version, requires=requires
    )
    return validate(wheel, find_links="deps", **options)


def paired(*links, **options):
    return audit(
        *links, name="fbgemm_gpu", init='_fbgemm_torch_compat_table = {\n"1.8": "2.13",\n}' + WRAPPING_LOADER, **options
    )


def test_with_beats_the_pairing_which_beats_the_latest():
    publish_torch("2.13.0")
    publish_torch("2.14.0", "renamed")
    report = paired()
    assert report.level == "imported"
    assert report.run.environment.torch_reason == "which fbgemm_gpu 1.8.0 is built for"
    text = said(paired(with_="torch==2.14.0"), "import-failed")
    assert "wrong torch version" in text
    assert "c10::current()" in text
    assert "--with 'torch==2.13.*'" in text
    assert "Could not load" not in text


@pytest.mark.parametrize(
    ("requires", "chosen"), [((), "2.13.0"), (["torch"], "2.13.0"), (["torch>=2.14"], "2.14.0")], ids=str
)
def test_the_label_chooses_among_the_releases_that_the_requirement_admits(requires, chosen):
    publish_torch("2.13.0")
    publish_torch("2.14.0")
    assert audit(version="1.0+pt213cpu", requires=requires).run.component("torch").runtime == chosen


def test_the_build_interpreters_torch_is_the_last_resort():
    wheel = publish_torch("2.12.0")
    publish_torch("2.14.0", "renamed")
    succeed(sys.executable, "-m", "venv", "--without-pip", "build")
    assert "--with torch==" in blocked(audit(python="build"))
    succeed(sys.executable, "-m", "pip", "--python", "build/bin/python", "install", wheel)
    report = audit(python="build")
    assert (report.level, report.run.component("torch").runtime) == ("imported", "2.12.0")


def test_wrong_variant_fails_only_when_the_user_chose_it():
    publish_torch("2.13.0+cpu")
    assert "wrong torch variant" in said(paired("libc10_cuda.so", with_="torch"), "import-failed")
    assert "torch!=2.13.0+cpu" in blocked(paired("libc10_cuda.so"))
    publish_torch("2.13.0", cuda="13.0")
    assert paired("libc10_cuda.so").level == "imported"


def torch_beside(*links, requires, **options):
    environment = audit(*links, requires=requires, **options).run.environment
    return dict(environment.packages)["torch"], environment.torch_not_tried


def test_a_cpu_wheel_gets_cpu_torch_where_its_requirement_admits_one():
    publish_torch("2.13.0+cpu")
    publish_torch("2.14.0", cuda="13.0")
    assert torch_beside(requires=["torch>=2.13"]) == ("2.13.0+cpu", None)
    assert torch_beside(requires=["torch>=2.14"]) == ("2.14.0", "cpu")
    build_wheel("deps", name="vision", requires=["torch==2.14.0"])
    assert torch_beside(requires=["torch", "vision"]) == ("2.14.0", "cpu")


def test_a_gpu_wheel_gets_the_torch_of_its_own_variant():
    for label, cuda in (("cpu", None), ("cu126", "12.6"), ("cu128", "12.8"), ("cu130", "13.0")):
        publish_torch(f"2.13.0+{label}", cuda=cuda)
    assert torch_beside("libc10_cuda.so", requires=["torch"], variant="cu126") == ("2.13.0+cu126", None)


def test_a_swallowed_error_behind_an_unrelated_message():
    publish_torch("2.13.0+cpu")
    init = "import torch\n" + loader("ops.so", swallow=True) + "raise RuntimeError('operator demo::nms does not exist')"
    assert "it needs a CUDA torch, and 2.13.0+cpu is installed" in said(
        audit("libc10_cuda.so", init=init, with_="torch"), "import-failed"
    )


def test_torch_must_be_imported_first():
    publish_torch("2.13.0")
    assert "torch was not imported first" in said(audit(init=loader("ops.so"), requires=["torch"]), "import-failed")


def test_torchs_cuda_major_against_the_target():
    publish_torch("2.13.0", cuda="12.8")
    assert "torch is for CUDA 12.8" in said(audit("libc10_cuda.so", with_="torch", variant="cu130"), "runtime-mismatch")
    assert not fired(audit("libc10_cuda.so", requires=["torch==2.13.*"], variant="cu126"))
    assert not fired(audit(requires=["torch==2.13.*"], variant="cpu"))


@pytest.mark.parametrize(("number", "fires"), [(90100, True), (92400, False)])
def test_cudnn_at_run_time_against_the_requirement(number, fires):
    cudnn = library(f"long cudnnGetVersion(void) {{ return {number}; }}", soname="libcudnn.so.9")
    build_wheel("deps", {"nvidia/libcudnn.so.9": cudnn}, name="nvidia_cudnn_cu13", version="9.24.0.43")
    files = {"demo/ops.so": library(links=(cudnn,), rpath="$ORIGIN/../nvidia"), "demo/__init__.py": loader("ops.so")}
    report = validate(build_wheel(".", files, requires=["nvidia-cudnn-cu13==9.24.0.43"]), find_links="deps")
    assert fired(report) == ({"runtime-mismatch"} if fires else set())
    assert report.run.component("cudnn").file == "nvidia/libcudnn.so.9"


REGISTRY = """
import ctypes
getenv = ctypes.CDLL(None).getenv
getenv.restype = ctypes.c_char_p
class _C:
    def _dispatch_get_all_op_names():
        return (getenv(b"REGISTERED") or b"").decode().split()
"""
REGISTERS = """
#include <stdlib.h>
__attribute__((constructor)) void f(void) { setenv("REGISTERED", "demo::extra", 1); }
"""
CALL = "import torch\ndef run():\n    torch.ops.demo.extra()\n"
BY_GLOB = "import ctypes, glob, os\nfor path in glob.glob(os.path.dirname(__file__) + '/*.so'): ctypes.CDLL(path)\n"


@pytest.mark.parametrize(
    ("caller", "forgotten"),
    [
        (CALL, True),
        ("import torch\nops = torch.ops.demo\ndef run():\n    ops.extra()\n", True),
        (f'"""more_ops.so"""\n# more_ops.so\n{CALL}', True),
        (f"{CALL}def load():\n    torch.ops.load_library('more_ops.so')\n", False),
        (BY_GLOB + CALL, False),
        ("# torch.ops.demo.extra()\n", False),
    ],
)
def test_a_forgotten_library_against_a_lazy_one(caller, forgotten):
    build_wheel("deps", {"torch/__init__.py": REGISTRY + "class ops: demo = None\n"}, name="torch")
    files = {"demo/__init__.py": "import torch", "demo/api.py": caller, "demo/more_ops.so": library(REGISTERS)}
    report = validate(build_wheel(".", files, requires=["torch"]), find_links="deps")
    assert fired(report, "error" if forgotten else "note") == {"library-not-loaded"}
    assert report.verdict == ("fail" if forgotten else "pass")


def test_an_older_torch_that_was_picked_for_its_variant_does_not_fail_the_package():
    publish_torch("2.13.0+cpu", "older")
    publish_torch("2.14.0", cuda="13.0")
    report = audit(requires=["torch>=2.1"])
    assert (report.verdict, fired(report)) == ("pass", {"requirement-too-loose"})
    assert "torch 2.13.0+cpu, which was picked for its variant" in said(report, "requirement-too-loose")
    assert "import-failed" in fired(audit(requires=["torch>=2.1"], with_="torch==2.13.0"))


def test_a_failure_beside_both_is_the_packages():
    publish_torch("2.13.0+cpu")
    publish_torch("2.14.0", cuda="13.0")
    report = audit(requires=["torch>=2.1"], init="undefined_name")
    assert "undefined_name" in said(report, "import-failed")
    assert "2.13.0+cpu was picked over 2.14.0" in report.run.environment.torch_reason
