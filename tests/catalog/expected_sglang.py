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
}

# The releases that the usual run takes. `--all-releases` takes the rest.
USUAL = ["0.5.8", "0.5.20", "1.0.1"]
