"""The functions of GPU libraries that do not just return a status. A stub must follow the header, or callers crash."""

import re

# As in `CUresult cuGetErrorString(CUresult, const char **)`.
_FILLS_IN_TEXT = re.compile(
    r"(?:cu|hipDrv)GetError(?:String|Name)|(?:hsa|rsmi|amd_comgr)_status_string|amdsmi_status_code_to_string"
)
# As in `const char *nvmlErrorString(nvmlReturn_t)`.
_RETURNS_TEXT = re.compile(
    r".*(?:Error(?:String|Name)|StatusToString|_to_string|error_string|_op_string|_status_(?:name|description|string))"
    r"|ncclGetLastError|hip(?:Api|GetCmd)Name|hipKernelNameRef\w*|rocprofiler_get_status_\w+"
)
# These store a version through their one argument, and succeed with no device. NVENC packs 13.0 as 13 * 16 + 0.
VERSION_WITHOUT_A_DEVICE = {"NvEncodeAPIGetMaxSupportedVersion": 13 * 16}


def fills_in_text(function: str) -> bool:
    return bool(_FILLS_IN_TEXT.fullmatch(function))


def returns_text(function: str) -> bool:
    return bool(_RETURNS_TEXT.fullmatch(function))
