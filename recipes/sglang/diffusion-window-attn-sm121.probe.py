"""Asks the hybrid window attention's resolver whether it takes this GPU."""

from sm12x_probe import Stub, gpu, load, reproduces

RUNTIME = "sglang.multimodal_gen.runtime"


def probe():
    backend = load(f"{RUNTIME}.layers.attention.backends.hybrid_window_attn_h3")
    backend.HybridWindowAttentionH3Backend = None
    major, minor = divmod(gpu.sm, 10)
    capability = Stub(major=major, minor=minor, as_version_str=lambda: f"{major}.{minor}")
    platform = Stub(
        get_device_capability=lambda: capability,
        _prepare_flash_attention_for_blackwell=lambda: True,
    )
    with reproduces(r"hybrid_window_attn_h3 \(VDN-H3\) needs compute capability"):
        load(f"{RUNTIME}.platforms.cuda")._HybridWindowAttentionH3BackendResolver.resolve(platform)
    return "The resolver takes this GPU."
