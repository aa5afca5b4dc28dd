"""Runs SGLang's start-up check with trtllm_mla for decode alone, and then for prefill too."""

from sm12x_probe import NotRun, Reproduced, Stub, load
from sm12x_probe.engines.sglang import server_args


def check(**options):
    arguments = server_args(Stub(hf_config=Stub()), page_size=64, **options)
    try:
        overrides = load("sglang.srt.arg_groups.overrides", having="_mla_kv_cache_dtype_checks")
    except NotRun:
        arguments._handle_attention_backend_compatibility()
    else:
        overrides._mla_kv_cache_dtype_checks(arguments)


def probe():
    check(attention_backend="trtllm_mla", prefill_attention_backend="triton")
    try:
        check(attention_backend="trtllm_mla")
    except ValueError as error:
        return f"SGLang admits decode, and stops at start-up for prefill: {error}"
    raise Reproduced("SGLang admits trtllm_mla for prefill, which is for SM100 only.")
