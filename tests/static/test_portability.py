import json
import struct
import subprocess
from pathlib import Path

import pytest
from helpers.compilers import dll, dylib, extension, library
from helpers.needs import tool
from helpers.running import cli_json, fired, inspect, said
from helpers.wheels import MACHINE, PLATFORM, build_wheel, loader

x86_only = pytest.mark.skipif(MACHINE != "x86_64", reason="builds x86-64 code")

VECTOR_LOOP = "float a[64], b[64]; void f(void) { for (int i = 0; i < 64; i++) a[i] += b[i] * 3; }"
# The note survives linking only if every object has it.
NOTE_USE = ("-Wa,-mx86-used-note=yes", "-nostdlib")
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 12345\n"


def with_library(data, platform=PLATFORM, path="demo/liba.so"):
    return inspect(build_wheel(".", {path: data}, tag=f"py3-none-{platform}"))


def for_aarch64(image):
    return image[:18] + struct.pack("<H", 183) + image[20:]


def needing(node, soname):
    provider = library("void g(void) {}", "-nostdlib", soname=soname, versions=f"{node} {{ g; }};")
    return library("void g(void); void f(void) { g(); }", "-nostdlib", links=(provider,))


def conda_rules(files, subdir="linux-64", depends=()):
    """The errors and warnings for a conda package that is installed in a prefix."""
    record = {"name": "demo", "version": "1", "build": "0", "subdir": subdir, "depends": depends, "files": list(files)}
    for path, data in {**files, "conda-meta/demo-1-0.json": json.dumps(record).encode()}.items():
        Path("prefix", path).parent.mkdir(parents=True, exist_ok=True)
        Path("prefix", path).write_bytes(data)
    _, (report,) = cli_json("installed", "demo", "--prefix", "prefix", "--static")
    return {finding["rule"] for finding in report["findings"] if finding["severity"] != "note"}


@x86_only
@pytest.mark.parametrize(
    ("tag", "suffix", "fires"),
    [
        ("cp311-cp311-manylinux_2_28_x86_64", "cpython-311-aarch64-linux-gnu.so", True),
        ("cp311-cp311-manylinux_2_28_x86_64", "cpython-311-x86_64-linux-musl.so", True),
        ("cp311-cp311-manylinux_2_28_x86_64", "cpython-311-darwin.so", True),
        ("cp311-cp311-manylinux_2_28_x86_64", "cpython-311d-x86_64-linux-gnu.so", True),
        ("cp311-cp311-manylinux_2_28_x86_64", "pypy311-pp73-x86_64-linux-gnu.so", True),
        ("cp311-cp311-musllinux_1_2_x86_64", "cpython-311-x86_64-linux-gnu.so", True),
        ("cp313-cp313-manylinux_2_28_x86_64", "cpython-313t-x86_64-linux-gnu.so", True),
        ("cp315-cp315t-manylinux_2_28_x86_64", "abi3.so", True),
        ("cp313-cp313t-manylinux_2_28_x86_64", "abi3.so", True),
        ("cp310-cp310-musllinux_1_2_x86_64", "cpython-310-x86_64-linux-gnu.so", False),
        ("cp311-cp311-musllinux_1_2_x86_64", "cpython-311-x86_64-linux-musl.so", False),
        ("cp37-cp37m-manylinux_2_28_x86_64", "cpython-37m-x86_64-linux-gnu.so", False),
        ("cp313-cp313t-manylinux_2_28_x86_64", "cpython-313t-x86_64-linux-gnu.so", False),
        ("pp311-pypy311_pp73-manylinux_2_28_x86_64", "pypy311-pp73-x86_64-linux-gnu.so", False),
    ],
)
def test_linux_suffixes(tag, suffix, fires):
    wheel = build_wheel(".", {f"demo/_C.{suffix}": extension("", "-nostdlib")}, tag=tag)
    assert fired(inspect(wheel)) == ({"python-abi"} if fires else set())


@pytest.mark.parametrize(
    ("platform", "suffix", "fires"),
    [
        ("win_amd64", "cp311-win_amd64.pyd", False),
        ("win_amd64", "cp311-win_arm64.pyd", True),
        ("win_amd64", "abi3.pyd", True),
        ("macosx_11_0_arm64", "cpython-311-darwin.so", False),
        ("macosx_11_0_arm64", "cpython-311-aarch64-linux-gnu.so", True),
    ],
)
def test_windows_and_macos_suffixes(platform, suffix, fires):
    module = dll() if platform == "win_amd64" else dylib()
    wheel = build_wheel(".", {f"demo/_C.{suffix}": module}, tag=f"cp311-cp311-{platform}")
    assert fired(inspect(wheel)) == ({"python-abi"} if fires else set())


def test_the_suffix_of_a_library_that_is_loaded_by_path_is_a_note():
    name = f"_C.cpython-310-{MACHINE}-linux-gnu.so"
    files = {f"demo/{name}": library(), "demo/__init__.py": loader(name)}
    report = inspect(build_wheel(".", files, tag=f"cp310-abi3-{PLATFORM}"))
    assert not fired(report)
    assert "only for cp310" in said(report, "python-abi")


def test_an_lfs_pointer_in_place_of_a_library():
    report = with_library(LFS_POINTER, path="demo/_C.abi3.so")
    assert "git lfs pull" in said(report, "binary-damaged")
    assert len([finding for finding in report.findings if finding.rule == "binary-damaged"]) == 1


def test_aarch64_must_load_on_64_kib_pages():
    small, large = (for_aarch64(library("int v = 1;", "-nostdlib", f"-Wl,-z,max-page-size={n}")) for n in (4096, 65536))
    assert "64 KiB pages" in said(with_library(small, "manylinux_2_28_aarch64"), "platform-tag")
    assert not fired(with_library(large, "manylinux_2_28_aarch64"))
    assert not fired(with_library(small, "linux_aarch64"))
    assert conda_rules({"lib/liba.so": small}, "linux-aarch64") == {"platform-tag"}


@x86_only
@pytest.mark.parametrize(
    ("node", "soname", "refused_by", "allowed_by"),
    [
        ("GLIBC_ABI_DT_RELR", "libc.so.6", "2_35", "2_36"),
        ("CXXABI_FLOAT128", "libstdc++.so.6", "2_17", "2_24"),
        ("GLIBC_ABI_GNU2_TLS", "libc.so.6", "2_28", None),
        ("GLIBC_PRIVATE", "libc.so.6", "2_39", None),
    ],
)
def test_version_nodes_without_a_number(node, soname, refused_by, allowed_by):
    needs = needing(node, soname)
    text = said(with_library(needs, f"manylinux_{refused_by}_x86_64"), "platform-tag")
    assert node in text
    if allowed_by:
        assert f"tag the wheel manylinux_{allowed_by}" in text
        assert not fired(with_library(needs, f"manylinux_{allowed_by}_x86_64"))
    else:
        assert "tag the wheel" not in text


@x86_only
def test_conda_packages_are_held_to_their_subdirectory_and_glibc():
    files = {"lib/liba.so": needing("GLIBC_2.28", "libc.so.6")}
    assert not conda_rules(files, "noarch")
    assert not conda_rules(files, depends=["__glibc >=2.17,<3.0.a0", "__glibc >=2.28"])
    assert conda_rules(files, depends=["__glibc >=2.17,<3.0.a0"]) == {"platform-tag"}
    assert conda_rules(files, "linux-ppc64le") == {"platform-tag"}
    assert "platform-tag" in conda_rules({"site-packages/demo/_C.abi3.so": extension()}, "noarch")


@x86_only
def test_a_level_that_the_loader_demands():
    def needs(level):
        return library("int x;", f"-Wl,-z,x86-64-v{level}")

    assert fired(with_library(needs(3)), "error") == {"cpu-baseline"}
    assert not fired(with_library(needs(3), path="demo/liba_avx2.so"))
    assert fired(with_library(needs(2), "manylinux_2_28_x86_64"), "warning") == {"cpu-baseline"}
    assert not fired(with_library(needs(2), "manylinux_2_34_x86_64"))
    assert not conda_rules({"lib/liba.so": needs(3)}, depends=["_x86_64-microarch-level >=3"])


@x86_only
@pytest.mark.parametrize("notes", [NOTE_USE, ("-Wa,-mx86-used-note=no",)])
def test_a_level_that_is_only_used(notes):
    native = library(VECTOR_LOOP, "-O3", "-march=x86-64-v3", *notes)
    assert "x86-64-v3" in said(with_library(native), "cpu-baseline")
    assert fired(with_library(native), "warning") == {"cpu-baseline"}
    assert not fired(with_library(native, path="demo.libs/libother-0123abcd.so"))
    assert not fired(with_library(library(VECTOR_LOOP, "-O3", *notes)))


@x86_only
def test_the_note_shows_scalar_instructions_too():
    scalar = library("double f(double a, double b) { return a * b + 1; }", "-O2", "-march=haswell", *NOTE_USE)
    assert fired(with_library(scalar)) == {"cpu-baseline"}


@x86_only
def test_code_that_is_chosen_at_run_time_is_fine():
    source = """
    float a[64], b[64];
    __attribute__((target("avx2"))) static void fast(void) { for (int i = 0; i < 64; i++) a[i] += b[i] * 3; }
    void f(void) {
        unsigned low, high, leaf = 1, sub = 0;
        __asm__("cpuid" : "+a"(leaf), "+c"(sub) :: "ebx", "edx");
        __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
        if (sub & low & 4) fast();
    }
    """
    assert not fired(with_library(library(source, "-O3", *NOTE_USE)))


def test_runtime_exported():
    source = "#include <iostream>\nvoid f() { std::cout << 1; }"
    exported = library(source, "-static-libstdc++", compiler="g++")
    assert fired(with_library(exported)) == {"runtime-exported"}
    assert "runtime-exported" in fired(with_library(exported, path="demo.libs/libother-0123abcd.so"), "note")
    assert not fired(with_library(library(source, "-static-libstdc++", "-Wl,--exclude-libs,ALL", compiler="g++")))
    assert not fired(with_library(library(source, compiler="g++")))


def test_static_tls():
    def taking(size, extra=""):
        return library(f"__thread char t[{size}]; char *f(void) {{ return t; }} {extra}", "-ftls-model=initial-exec")

    assert "1,400 bytes" in said(with_library(taking(1400)), "static-tls")
    assert not fired(with_library(taking(500)))
    assert fired(inspect(build_wheel(".", {"demo/liba.so": taking(500), "demo/libb.so": taking(504)}))) == {
        "static-tls"
    }
    assert not fired(with_library(taking(1400, "void *malloc(unsigned long size) { return 0; }")))


def test_a_dynamic_block_beside_another_librarys_static_variable_is_fine():
    source = """
    extern __thread int theirs __attribute__((tls_model("initial-exec")));
    __thread char t[4000];
    char *f(void) { return t + theirs; }
    """
    assert "static-tls" not in fired(with_library(library(source)))


def test_not_executable():
    Path("main.c").write_text("int main(void) { return 0; }")
    subprocess.run([tool("gcc"), "main.c", "-o", "program"], check=True)

    def audit(path, mode, data=None):
        files = {path: data or Path("program").read_bytes()}
        return inspect(build_wheel(".", files, tag=f"py3-none-{PLATFORM}", modes={path: mode}))

    assert "mode 644" in said(audit("demo/bin/assembler", 0o644), "not-executable")
    assert not fired(audit("demo/bin/assembler", 0o755))
    assert "not-executable" in fired(audit("demo/examples/hello", 0o644), "note")
    assert fired(audit("demo-1.0.data/scripts/demo", 0o644, "#!/bin/sh\n")) == {"not-executable"}
    assert not fired(audit("demo/liba.so", 0o644, library()))


@pytest.mark.parametrize(
    ("platform", "length", "fires"),
    [("win_amd64", 180, True), ("any", 180, True), ("any", 179, False), (PLATFORM, 250, False)],
)
def test_path_too_long(platform, length, fires):
    path = "demo/".ljust(length - 4, "a") + ".txt"
    wheel = build_wheel(".", {path: ""}, tag=f"py3-none-{platform}")
    assert fired(inspect(wheel)) == ({"path-too-long"} if fires else set())


def test_build_paths_are_one_warning_and_a_note_in_bundled_code():
    files = {"demo/liba.so": library(rpath="/home/ci/build"), "demo/libb.so": library(rpath="lib")}
    assert [finding.rule for finding in inspect(build_wheel(".", files)).findings].count("build-path") == 1
    assert not fired(with_library(library(rpath="/home/ci/build"), path="demo.libs/libother-0123abcd.so"))


def test_an_abi3_name_on_a_free_threaded_build():
    module = extension("void _Py_DecRefShared(void *); void drop(void *p) { _Py_DecRefShared(p); }")
    assert not fired(inspect(build_wheel(".", {"demo/_C.abi3.so": module}, tag=f"cp313-cp313t-{PLATFORM}")))


def test_a_module_without_the_init_function_for_its_name():
    def audit(name, binary, code=""):
        return inspect(build_wheel(".", {f"demo/{name}": binary, "demo/__init__.py": code}))

    assert "has PyInit__D, not PyInit__C" in said(audit("_C.abi3.so", extension(name="_D")), "python-abi")
    assert "demo/__init__.py imports it" in said(audit("_C.so", library(), "from . import _C"), "python-abi")
    assert not fired(audit("_C.abi3.so", extension(name="_D"), loader("_C.abi3.so")))
    assert not fired(audit("_C.so", library(), "try: from . import _C\nexcept ImportError: pass"))
    assert not fired(audit("_C.so", library(), "_C = load()\ndef f(): from . import _C"))
    assert not fired(audit("_C.so", extension(), "from . import _C"))
