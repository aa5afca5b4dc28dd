"""Gives vLLM its CUDA platform."""

import re
import sys
from importlib.util import find_spec

from .. import load

# vLLM uses `regex` everywhere as `re`.
if not find_spec("regex"):
    sys.modules["regex"] = re

# vLLM finds its platform through NVML. Its own class for machines without NVML asks torch.
load("vllm.platforms").current_platform = load("vllm.platforms.cuda").NonNvmlCudaPlatform()
