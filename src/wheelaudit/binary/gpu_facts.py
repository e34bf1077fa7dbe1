"""What a host binary holds of GPUs: device code, vendors' libraries compiled in, and those that it opens."""

from dataclasses import replace

from wheelaudit.binary import device_code, function_names, library_names, signatures
from wheelaudit.binary.scan import Scan
from wheelaudit.binary.source import Source
from wheelaudit.model.binary import Binary


def with_gpu_facts(binary: Binary, source: Source, found: Scan) -> Binary:
    proofs = tuple(signatures.identify(source, found.mentions, binary.sections))
    opens = library_names.opened_by(binary, found.library_names)
    looks_up = function_names.looked_up_by(binary, found.function_names)
    return device_code.attach(replace(binary, signatures=proofs, opens=opens, looks_up=looks_up), source, found)
