"""A language model with 4.3 GiB of seeded random weights, which all lie in one of PyTorch's pools."""

import os

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"

import torch
from transformers import LlamaConfig, LlamaForCausalLM

torch.manual_seed(0)
torch.set_default_dtype(torch.bfloat16)
with torch.device("cuda"), torch.no_grad():
    model = LlamaForCausalLM(LlamaConfig(num_hidden_layers=10)).eval()
    prompt = torch.randint(32000, (2, 128))
    print(model.generate(prompt, max_new_tokens=3, pad_token_id=0)[:, -3:].tolist())
assert sum(weights.nbytes for weights in model.parameters()) > 4 << 30
assert all(segment["is_expandable"] for segment in torch.cuda.memory_snapshot())
