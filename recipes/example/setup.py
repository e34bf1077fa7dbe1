"""Builds one operator library. CU_VERSION selects the variant: cpu, or a CUDA one such as cu130."""

import os
from pathlib import Path

import torch
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

VARIANT = os.environ.get("CU_VERSION", "cpu")
TORCH = Path(torch.__file__).parent
TORCH_RELEASE = ".".join(torch.__version__.split(".")[:2])


class BuildLibrary(build_ext):
    def get_ext_filename(self, name: str) -> str:
        """torch loads it by path; it is not a Python module."""
        return os.path.join(*name.split(".")) + ".so"

    def build_extension(self, extension: Extension) -> None:
        output = Path(self.get_ext_fullpath(extension.name))
        output.parent.mkdir(parents=True, exist_ok=True)
        common = ["-std=c++20", "-O1", "-shared", f"-I{TORCH}/include", f"-L{TORCH}/lib", "-o", str(output)]
        common.append(f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}")
        if VARIANT == "cpu":
            command = [os.environ.get("CXX", "g++"), "-fPIC", "-s", "csrc/ops.cpp"]
        else:
            command = ["nvcc", "-Xcompiler=-fPIC", "-Xlinker=-s", "-DWITH_CUDA", *extension.sources]
            command += ["-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=[sm_90,compute_90]"]
        self.spawn([*command, *common, "-lc10", "-ltorch_cpu"])


setup(
    version=f"1.0+{VARIANT}",
    install_requires=[f"torch=={TORCH_RELEASE}.*"],
    ext_modules=[Extension("gpu_example.ops", ["csrc/ops.cpp", "csrc/scale.cu"])],
    cmdclass={"build_ext": BuildLibrary},
)
