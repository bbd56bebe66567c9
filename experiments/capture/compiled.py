"""A model under torch.compile, a Triton kernel, and a convolution from cuDNN."""

import torch
import triton
import triton.language as tl


@triton.jit
def row_max(out, rows, length, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    row = tl.load(rows + tl.program_id(0) * length + at, at < length, -float("inf"))
    tl.store(out + tl.program_id(0), tl.max(row))


torch.manual_seed(0)
layers = [torch.nn.Linear(256, 512), torch.nn.GELU(), torch.nn.LayerNorm(512)]
model = torch.compile(torch.nn.Sequential(*layers, torch.nn.Softmax(-1)).cuda())
with torch.no_grad():
    rows = model(torch.randn(64, 256, device="cuda"))
    out = torch.empty(64, device="cuda")
    row_max[(64,)](out, rows, 512, BLOCK=512)
    convolution = torch.nn.Conv2d(16, 32, 3).to("cuda", torch.float16)
    image = convolution(torch.randn(4, 16, 32, 32, device="cuda", dtype=torch.float16))
print(out.sum().item(), image.float().sum().item())
