import pytest

from wheelaudit.knowledge.platforms import comes_with_build_tools, comes_with_redistributable, provided_by_platform
from wheelaudit.knowledge.tables import load_knowledge
from wheelaudit.model.binary import Binary

DLL = Binary("demo/_C.pyd", 0, "pe")
ELF = Binary("lib/libdemo.so", 0, "elf")

SUPPLIED_BY = {
    "windows": "kernel32 webservices shcore d2d1 mpr odbc32 urlmon d3dcompiler_47 api-ms-win-crt-heap-l1-1-0"
    " python311 python313t vcruntime140 vcruntime140_1",
    "redistributable": "msvcp140 msvcp140_atomic_wait vcomp140 concrt140 msvcr120",
    "build tools": "libomp140.x86_64 libomp140d.aarch64 ucrtbased vcruntime140_1d msvcp140d python311_d libstdc++-6"
    " libgcc_s_seh-1 libwinpthread-1 libgfortran-5 libmmd",
    "nobody": f"mfc140u zlib1 d3dx9_43 log vulkan-1 vcruntime140_1-{'0a' * 16} msvcp140-{'0a' * 16}",
}


@pytest.mark.parametrize("supplier", SUPPLIED_BY)
def test_who_supplies_a_dll(supplier):
    knowledge = load_knowledge()
    for stem in SUPPLIED_BY[supplier].split():
        name = f"{stem}.dll"
        assert provided_by_platform(name, DLL, knowledge) == (supplier == "windows"), name
        assert comes_with_redistributable(name, knowledge) == (supplier == "redistributable"), name
        assert comes_with_build_tools(name, knowledge) == (supplier == "build tools"), name


def test_a_users_patterns_add_to_windows(tmp_path):
    own = tmp_path / "own.toml"
    own.write_text('[names]\nwindows_libraries = ["corp.*"]\n')
    assert provided_by_platform("corpauth.dll", DLL, load_knowledge((own,)))


def test_conda_takes_only_glibc_and_the_loader_from_the_system():
    knowledge = load_knowledge()
    for name in ("libc.so.6", "libm.so.6", "ld-linux-x86-64.so.2"):
        assert provided_by_platform(name, ELF, knowledge, ecosystem="conda")
    for name in ("libz.so.1", "libstdc++.so.6", "libX11.so.6"):
        assert provided_by_platform(name, ELF, knowledge)
        assert not provided_by_platform(name, ELF, knowledge, ecosystem="conda")
