"""Asks the sparse attention indexer whether it would launch the cooperative top-k kernel."""

import torch
from sm12x_probe import NotRun, Reproduced, Stub, assigned, load


def probe():
    try:
        topk = load("vllm.model_executor.layers.indexer_topk")
    except NotRun:
        indexer = load("vllm.model_executor.layers.sparse_attn_indexer")
        batch = {"topk_tokens": 2048, "num_rows": 8, "logits": torch.empty(8, 4096)}
        chosen = assigned(indexer, "use_cooperative_topk", **batch)
    else:
        chosen = assigned(topk, "self._cooperative_capable", self=Stub(_is_cuda=True))
    if chosen:
        raise Reproduced("vLLM chooses the cooperative top-k kernel, which SM12x cannot launch.")
    return "vLLM does not choose the cooperative top-k kernel."
