"""Inference in a small transformer with seeded random weights, for transformer.toml.

It saves the last position's logits, and prints the GPU time of each forward pass.
"""

import argparse
import os
import sys

# Idle thread pools would slow the other runs that start beside this one.
os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import torch
from torch.nn import functional

BATCH, LENGTH, WIDTH, HEADS, LAYERS, VOCABULARY = 1, 256, 768, 12, 8, 4096
WARM_UP, TIMED = 5, 15


def weights(*shape: int) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.bfloat16, device="cuda").normal_(std=0.03)


class Norm:
    def __init__(self) -> None:
        self.gain, self.bias = weights(WIDTH) + 1, weights(WIDTH)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, (WIDTH,), self.gain, self.bias)


class Layer:
    """Attention is written out, so that its softmax is a kernel of libtorch_cuda.so."""

    def __init__(self) -> None:
        self.norms = Norm(), Norm()
        self.qkv, self.mix = weights(WIDTH, 3 * WIDTH), weights(WIDTH, WIDTH)
        self.up, self.down = weights(WIDTH, 4 * WIDTH), weights(4 * WIDTH, WIDTH)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        heads = (self.norms[0](x) @ self.qkv).view(BATCH, LENGTH, 3, HEADS, -1)
        query, key, value = heads.permute(2, 0, 3, 1, 4)
        scores = query @ key.mT * (HEADS / WIDTH) ** 0.5
        attended = (scores.softmax(-1) @ value).transpose(1, 2).flatten(2)
        x = x + attended @ self.mix
        return x + functional.gelu(self.norms[1](x) @ self.up) @ self.down


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logits", help="the .npy file to write")
    parser.add_argument(
        "--turns", action="store_true", help="take turns, as flipper's `together` asks"
    )
    args = parser.parse_args()

    def wait(mark: str) -> None:
        if args.turns:
            print(f"flipper: {mark}", flush=True)
            sys.stdin.readline()

    torch.manual_seed(0)
    embedded, unembed = weights(BATCH, LENGTH, WIDTH), weights(WIDTH, VOCABULARY)
    stages = [*(Layer() for _ in range(LAYERS)), Norm()]

    def forward() -> torch.Tensor:
        x = embedded
        for stage in stages:
            x = stage(x)
        return x @ unembed

    # A graph keeps Python's own speed out of the times.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        forward()
        graph.capture_begin()
        logits = forward()
        graph.capture_end()
    graph.replay()
    torch.cuda.synchronize()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(WARM_UP + TIMED + 1)]

    wait("ready")
    events[0].record()
    for event in events[1:]:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    wait("done")

    for start, end in zip(events[WARM_UP:], events[WARM_UP + 1 :]):
        print(f"forward: {1000 * start.elapsed_time(end):.2f} us")
    last = logits[:, -1].cpu().float().numpy()
    if not np.isfinite(last).all():
        sys.exit("the logits are not finite")
    np.save(args.logits, last)


if __name__ == "__main__":
    main()
