"""Broken environments made with pip. Where the doctor prints commands, they are run, and must mend it."""

import shlex
import sys
from pathlib import Path

import pytest
from helpers.compilers import cuda, library
from helpers.running import cli, succeed
from helpers.wheels import build_wheel, loader

from wheelaudit.doctor.examination import examine
from wheelaudit.doctor.machine import Machine
from wheelaudit.environments.interpreter import describe
from wheelaudit.knowledge.tables import load_knowledge
from wheelaudit.model.run import Device

PYTHON = "env/bin/python"


@pytest.fixture(autouse=True)
def environment(no_index, monkeypatch, tmp_path):
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheels"))
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    succeed(sys.executable, "-m", "venv", "--without-pip", "env")


def install(*wheels):
    for wheel in wheels:
        succeed(sys.executable, "-m", "pip", "--python", PYTHON, "install", "--no-deps", "--no-compile", wheel)


def doctor(*names):
    return cli("doctor", "--python", PYTHON, *names)


def commands_of(output):
    return [line.strip() for line in output.splitlines() if line.startswith(" " * 5)]


def mend(output):
    assert commands_of(output)
    for command in commands_of(output):
        succeed("sh", "-c", command.replace(" pip ", f" {shlex.quote(sys.executable)} -m pip ", 1))
    after = doctor()
    assert after.returncode == 0, after.stdout


def native(name, binary=None, *, module=None, init=None, **options):
    module = module or name
    files = {f"{name}/__init__.py": None, f"{module}/__init__.py": loader("libx.so") if init is None else init}
    return build_wheel("wheels", {**files, f"{module}/libx.so": binary or library()}, name=name, **options)


def torch(version, function="current", cuda=None):
    names = ["libtorch_cpu.so", *["libc10_cuda.so"] * bool(cuda)]
    code = f"namespace c10 {{ int {function}() {{ return 1; }} }}"
    files = {f"torch/lib/{name}": library(code, compiler="g++", soname=name) for name in names}
    files["torch/__init__.py"] = loader(*(f"lib/{name}" for name in names))
    files["torch/version.py"] = f"__version__ = {version!r}\ncuda = {cuda!r}\n"
    return build_wheel("wheels", files, name="torch", version=version)


def torch_extension(version, *links):
    code = "namespace c10 { int current(); } int f() { return c10::current(); }"
    binary = library(code, compiler="g++", links=("libtorch_cpu.so", *links))
    return native("ops", binary, init="import torch\n" + loader("libx.so"), version=version)


def test_a_sound_environment_gets_no_lint_and_stays_as_it_is():
    install(native("demo", library("int f(void) { return 1; }", "-g", rpath="/home/builder/lib")))
    before = sorted(Path("env").rglob("*"))
    done = doctor()
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "No problem found in 1 package")
    assert "builder" not in done.stdout and "For a report:" in done.stdout
    assert sorted(Path("env").rglob("*")) == before


def test_an_unmet_pin_is_found_by_module_or_project_and_only_for_those_asked_about():
    native("engine", version="2.0")
    install(native("engine", version="1.0"), native("fast_ops", module="fastops", requires=["engine==2.*"]))
    assert doctor("engine").returncode == 0
    for name in ("fastops", "fastops.nn.functional", "Fast.Ops"):
        assert "1. fast-ops 1.0 requires engine==2.*, and 1.0 is installed" in doctor(name).stdout
    mend(doctor().stdout)


def test_a_name_that_is_not_installed_is_a_usage_error():
    install(native("fastops"))
    done = doctor("fastop")
    assert done.returncode == 2 and "no project or module fastop" in done.stderr and "fastops" in done.stderr
    assert cli("doctor", "--python", "absent/bin/python").returncode == 2


def test_two_variants_that_overwrite_each_other():
    other = library("int other(void) { return 2; }")
    install(native("ops_cpu", module="ops"), native("ops_gpu", other, module="ops"))
    output = doctor().stdout
    assert "ops-gpu won, and uninstalling either removes the other's files" in output
    assert output.endswith("1 problem found in 2 packages\n")
    mend(output)


def test_two_projects_with_the_same_bytes_do_not_collide():
    install(native("ops_cpu", module="ops"), native("ops_gpu", module="ops"))
    assert doctor().returncode == 0


def test_another_release_of_torch():
    torch("2.13.0")
    install(torch("2.14.0", "renamed"), torch_extension("1.0+pt213cpu"))
    output = doctor().stdout
    assert "ops 1.0+pt213cpu was built for torch 2.13, and 2.14.0 is installed" in output
    assert "c10::current" in output and "does not import" not in output
    mend(output)


def test_a_cpu_torch_beside_a_cuda_extension():
    torch("2.13.0", cuda="13.0")
    install(torch("2.13.0+cpu"), torch_extension("1.0+pt213cu130", "libc10_cuda.so"))
    output = doctor().stdout
    assert "needs a CUDA torch, and 2.13.0+cpu is installed" in output
    mend(output)


def test_a_cuda_library_of_another_major_counts_though_the_import_works():
    def runtime(name, soname):
        return build_wheel("wheels", {f"nvidia/{name}/{soname}": library(soname=soname)}, name=name)

    runtime("nvidia_cuda_runtime_cu12", "libcudart.so.12")
    install(native("demo", library(links=("libcudart.so.12",)), init=""))
    assert doctor().returncode == 0
    install(runtime("nvidia_cuda_runtime", "libcudart.so.13"))
    output = doctor().stdout
    assert "demo 1.0 is for CUDA 12, and the libraries of CUDA 13 are installed" in output
    mend(output)


@pytest.mark.parametrize(("init", "code"), [("", 0), (None, 1)])
def test_another_major_that_shows_no_other_cuda_counts_only_if_the_import_fails(init, code):
    cudnn = build_wheel("wheels", {"nvidia/libcudnn.so.9": library(soname="libcudnn.so.9")}, name="nvidia_cudnn_cu12")
    install(cudnn, native("demo", library(links=("libcudnn.so.8",)), init=init))
    assert doctor().returncode == code


def test_libraries_that_merely_lie_below_pythonpath_are_not_installed(monkeypatch, tmp_path):
    install(native("demo", library(links=("libcudart.so.12",)), init=""))
    Path("libcudart.so.13").write_bytes(library(soname="libcudart.so.13"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert doctor().returncode == 0


def test_a_root_cause_hides_what_follows_from_it():
    build_wheel("wheels", name="helper")
    install(native("base", init="import helper"), native("top", init="import base", requires=["base"]))
    output = doctor().stdout
    assert "1. base 1.0 does not import" in output and "2." not in output.partition("For a report")[0]
    mend(output)


def test_a_deleted_file_is_installed_again():
    install(native("other"))
    next(Path("env").rglob("other/libx.so")).unlink()
    output = doctor("other").stdout
    assert "some of its files are gone" in output
    mend(output)


def test_a_crash_does_not_hide_the_next_package_and_its_text_stays_text():
    install(native("aaa", init="import os; os.abort()"), native("bbb", init="raise ValueError('\\x1b[2Jodd')"))
    output = doctor().stdout
    assert "aaa 1.0 does not import" in output and "SIGABRT" in output
    assert "ValueError" in output and "\x1b" not in output


def test_what_conda_installed_is_mended_with_conda():
    install(native("ops_cpu", module="ops"), native("ops_gpu", library("int g;"), module="ops"))
    for note in Path("env").rglob("INSTALLER"):
        note.write_text("conda")
    assert [command.split()[:2] for command in commands_of(doctor().stdout)] == [
        ["conda", "remove"],
        ["conda", "install"],
    ]


@pytest.mark.parametrize(
    ("device", "driver", "problem"),
    [
        (Device("H100", "sm_90"), "580.65", None),
        (Device("T4", "sm_75"), "580.65", "demo 1.0 has no code for this T4 (sm_75)"),
        (Device("H100", "sm_90"), "535.10", "demo 1.0 needs driver 580, and this machine has 535.10"),
    ],
)
def test_the_machines_gpu_and_driver(device, driver, problem):
    install(native("demo", cuda("sm_80", "sm_90"), init=""))
    found = examine(describe(PYTHON), [], Machine((device,), driver), load_knowledge(), 60)
    assert [each.message for each in found.problems] == ([problem] if problem else [])
    assert f"GPU: {device.name} ({device.arch}); NVIDIA driver: {driver}" in found.text
