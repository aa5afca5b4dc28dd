"""The state that each fix should have. The ranges are model-labelled, from reading each release."""

from packaging.version import Version

from tests.catalog import expected_sglang

# Fix -> the releases at which its state changes. It is absent before the first.
CHANGES = {
    "vllm": {
        "triton-e8m0-upcast": {"0.20.0": "needed", "0.30.0": "landed"},
        "cutlass-e8m0-upcast": {"0.20.0": "needed"},
        "cutlass-block-n128": {"0.20.0": "needed"},
        "cutlass-int8-decline": {"0.16.0": "needed"},
        "mla-decode-smem": {"0.20.0": "needed"},
        "cooperative-topk-exclude": {"0.24.0": "needed", "0.25.0": "landed"},
        "marlin-fp8-sm121": {"0.16.0": "needed", "0.23.0": "landed", "0.34.0": "absent"},
        "cutlass-sm120-only-trap": {"0.16.0": "needed", "0.22.0": "landed"},
        "cmake-gb10-autodetect": {"0.16.0": "needed", "0.27.0": "landed"},
    },
    "sglang": expected_sglang.CHANGES,
}

# The releases that the usual run takes. `--all-releases` takes the rest.
USUAL = {
    "vllm": ["0.16.0", "0.24.0", "0.35.0"],
    "sglang": expected_sglang.USUAL,
}


def states(engine, version):
    def state(changes):
        passed = [new for at, new in changes.items() if Version(at) <= Version(version)]
        return passed[-1] if passed else "absent"

    return {fix: state(changes) for fix, changes in CHANGES[engine].items()}
