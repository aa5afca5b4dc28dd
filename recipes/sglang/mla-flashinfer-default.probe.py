"""Asks SGLang for the attention backend of DeepSeek-V3. It does not run that backend."""

from sm12x_probe import Reproduced
from sm12x_probe.engines.sglang import deepseek_attention


def probe():
    backend, _ = deepseek_attention()
    if backend != "flashinfer":
        raise Reproduced(f"SGLang sets {backend or 'no'} attention backend for DeepSeek-V3.")
    return "SGLang sets the flashinfer attention backend for DeepSeek-V3."
