"""What a host binary holds of GPUs: device code, and vendors' libraries compiled in."""

from dataclasses import replace

from wheelaudit.binary import device_code, signatures
from wheelaudit.binary.scan import Scan
from wheelaudit.binary.source import Source
from wheelaudit.model.binary import Binary


def with_gpu_facts(binary: Binary, source: Source, found: Scan) -> Binary:
    proofs = tuple(signatures.identify(source, found.mentions, binary.sections))
    return device_code.attach(replace(binary, signatures=proofs), source, found)
