# cuda_compiler_version is "None" for the CPU variant, as on conda-forge.
{% set cuda = cuda_compiler_version | default("None") %}
{% set variant = "cpu" if cuda == "None" else "cu" ~ cuda | replace(".", "") %}

package:
  name: gpu-example
  version: "1.0"

source:
  path: ..

build:
  string: {{ variant }}_py{{ CONDA_PY }}_{{ PKG_BUILDNUM }}
  # The audit runs in the test phase instead, on the relocated files.
  script: CU_VERSION={{ variant }} {{ PYTHON }} -m pip install . --no-deps --no-build-isolation -C wheelaudit.enabled=false

requirements:
  build:
    - {{ compiler("cxx") }}
    {% if cuda != "None" %}
    - cuda-nvcc {{ cuda }}.*
    {% endif %}
  host:
    - python
    - pip
    - setuptools >=77
    - wheelaudit
    - pytorch * {{ "cpu" if cuda == "None" else "cuda" }}*
  run:
    - python
    - pytorch * {{ "cpu" if cuda == "None" else "cuda" }}*

test:
  requires:
    - wheelaudit
  source_files:
    - pyproject.toml
    - smoke.py
  commands:
    - wheelaudit installed
