"""Intel: XPU builds are known by the libraries that they link. Their device code is not read."""

from wheelaudit.accelerators.vendor import Vendor


class Intel(Vendor):
    backend = "xpu"
    maker = "Intel"
    runtime = "sycl"
    library_titles = {"sycl": "SYCL"}  # noqa: RUF012


INTEL = Intel()
