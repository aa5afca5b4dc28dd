"""Gives vLLM its CUDA platform."""

from .. import load

# vLLM finds its platform through NVML. Its own class for machines without NVML asks torch.
load("vllm.platforms").current_platform = load("vllm.platforms.cuda").NonNvmlCudaPlatform()
