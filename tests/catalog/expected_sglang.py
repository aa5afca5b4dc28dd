"""The state that each SGLang fix should have: model-labelled, from reading each release."""

# Fix -> the releases at which its state changes. It is absent before the first.
CHANGES = {
    "mla-fallback-notice": {"0.5.8": "needed"},
    "mla-trtllm-default": {"0.5.8": "needed"},
    "mla-flashinfer-default": {"0.5.8": "needed"},
    "deepgemm-gate-sm121": {"0.5.13": "needed", "0.5.21": "landed"},
    "deepgemm-ue8m0-sm121": {"0.5.20": "needed", "0.5.21": "landed"},
    "inkling-stages-sm12x": {"0.5.16": "needed"},
    "prefill-attn-smem-sm12x": {"0.5.8": "needed"},
    "extend-attn-smem-sm12x": {"0.5.8": "needed", "0.5.9": "landed"},
    "fp8-gemm-auto-sm12x": {"0.5.8": "needed", "0.5.10": "landed"},
    "deepgemm-off-sm12x": {"0.5.8": "needed", "0.5.13": "landed"},
    "gdn-flashinfer-sm12x": {"0.5.8": "needed", "0.5.10": "landed"},
    "fp4-gemm-cudnn-sm12x": {"0.5.8": "needed", "0.5.10": "landed", "0.5.13": "absent"},
    "nvfp4-moe-auto-sm12x": {"0.5.11": "needed", "0.5.13": "landed"},
    "gptoss-mxfp4-moe-sm12x": {"0.5.8": "needed", "0.5.10": "landed"},
    "tilelang-nope-smem-sm12x": {"0.5.20": "needed"},
    "dsa-default-trtllm-sm12x": {"0.5.9": "needed"},
    "dsa-kpool-tail-sm12x": {"0.5.20": "needed"},
    "int8-triton-sm12x": {"0.5.8": "needed"},
    "pdmux-arch-sm12x": {"0.5.8": "needed", "1.0.1": "absent"},
    "mla-generic-default-sm12x": {"0.5.8": "needed"},
    "trtllm-mla-guard-sm12x": {"0.5.8": "needed"},
    "trtllm-mha-decode-sm12x": {"0.5.8": "needed", "0.5.10": "landed"},
    "trtllm-mha-prefill-sm12x": {"0.5.10": "needed", "0.5.19": "landed"},
    "allreduce-fusion-sm12x": {"0.5.14": "needed"},
    "diffusion-fp8-fa-sm121": {"0.5.21": "needed", "1.0.1": "landed"},
    "diffusion-window-attn-sm121": {"0.5.20": "needed"},
    "dsa-dense-prefill-sm121": {"1.0.1": "needed"},
    "fla-big-tiles-sm12x": {"0.5.8": "needed"},
    "fla-two-warps-sm12x": {"0.5.8": "needed"},
}

# The releases that the usual run takes. `--all-releases` takes the rest.
USUAL = ["0.5.8", "0.5.20", "1.0.1"]
