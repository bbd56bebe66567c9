"""Kernels that run only in a CUDA graph, within the part of the program that is marked."""

import torch

torch.manual_seed(0)
x, w = torch.randn(2, 300, 300, device="cuda")
total, graph = torch.zeros((), device="cuda"), torch.cuda.CUDAGraph()
x @ w  # cuBLAS cannot start within a graph
with torch.cuda.graph(graph):
    total += torch.nn.functional.layer_norm(torch.sin(1e6 * x) @ w, (300,)).abs().sum()
with torch.cuda.profiler.profile():
    graph.replay()
graph.replay()
print(total.item())
