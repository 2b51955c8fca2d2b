"""The attention kernel for training. On a processor, the fused one's backward pass is slow in bfloat16."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from accelerate import Accelerator
from torch.nn.attention import SDPBackend, sdpa_kernel

LONGEST_PLAIN = 256  # tokens; plain attention keeps a score for every pair of them


@contextmanager
def fastest_attention(accelerator: Accelerator, batch: dict[str, Any]) -> Iterator[None]:
    tokens = batch["input_ids"].shape[1] + max(prefix["input_ids"].shape[1] for prefix in batch["prefixes"])
    if accelerator.device.type != "cpu" or accelerator.mixed_precision != "bf16" or tokens > LONGEST_PLAIN:
        yield
        return
    # Despite its name, this flag also keeps the processor's plain attention in bfloat16.
    was_allowed = torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(was_allowed)
