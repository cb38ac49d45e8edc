"""Trains a small transformer on PyTorch's own allocator and on ours, and compares losses, time and memory.

Each run is a process of its own, since PyTorch takes an allocator only once. It fails if the losses differ.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

ALLOCATORS = ("PyTorch", "rmm-rs")
STEPS = 60
WARM_UP = 10
TIMED_RUNS = 3
VOCABULARY, WIDTH, BATCH = 8192, 512, 16
#: Limits that are tried at once, in each of two rounds.
PROBES = 7
MIB = 1 << 20


class Run(TypedDict):
    losses: list[float]
    step_millis: float
    peak_bytes: int


def train(allocator: str, limit: int) -> Run:
    import torch

    import rmm_rs

    if allocator == "rmm-rs":
        from rmm_rs.allocators.torch import rmm_torch_allocator

        rmm_rs.reinitialize(pool_allocator=True, initial_pool_size=0, maximum_pool_size=limit)
        torch.cuda.memory.change_current_allocator(rmm_torch_allocator)
    else:
        torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])
    torch.use_deterministic_algorithms(True)
    torch.manual_seed(1)
    layer = torch.nn.TransformerEncoderLayer(WIDTH, 8, 4 * WIDTH, batch_first=True)
    encoder = torch.nn.TransformerEncoder(layer, 6)
    model = torch.nn.Sequential(torch.nn.Embedding(VOCABULARY, WIDTH), encoder, torch.nn.Linear(WIDTH, VOCABULARY))
    optimizer = torch.optim.AdamW(model.cuda().parameters(), lr=3e-4)
    lengths = random.Random(1)
    losses, seconds = [], []
    for _ in range(STEPS):
        tokens = torch.randint(VOCABULARY, (BATCH, lengths.randint(32, 512)))
        start = time.perf_counter()
        tokens = tokens.cuda()
        loss = torch.nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - start)
    peak = rmm_rs.counters().peak_bytes if allocator == "rmm-rs" else torch.cuda.max_memory_allocated()
    return Run(losses=losses, step_millis=1000 * statistics.mean(seconds[WARM_UP:]), peak_bytes=peak)


def run(allocator: str, limit: int) -> Run | None:
    """Returns None if it runs out of memory."""
    environment = os.environ | {"CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
    command = [sys.executable, __file__, allocator, str(limit)]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    if finished.returncode == 0:
        result: Run = json.loads(finished.stdout)
        return result
    if "CUDA out of memory" not in finished.stderr:
        sys.exit(f"{allocator} failed:\n{finished.stderr}")
    return None


def smallest_limit(allocator: str, peak: int) -> int | None:
    """Searches from the peak to half as much again, to 1% of it."""
    low, step, best = peak, peak // (2 * PROBES), None
    for _ in range(2):
        limits = [low + step * (index + 1) for index in range(PROBES)]
        with ThreadPoolExecutor(PROBES) as probes:
            outcomes = list(probes.map(lambda limit: run(allocator, limit), limits))
        best = next((limit for limit, outcome in zip(limits, outcomes, strict=True) if outcome), best)
        if best is None:
            return None
        low, step = best - step, step // (PROBES + 1)
    return best


def compare() -> None:
    runs: dict[str, list[Run]] = {allocator: [] for allocator in ALLOCATORS}
    for allocator in ALLOCATORS * TIMED_RUNS:
        runs[allocator].append(run(allocator, 16 << 30) or sys.exit(f"{allocator} ran out of 16 GiB"))
    print("| allocator | last loss | ms a step | peak MiB | smallest limit MiB |\n| --- | ---: | ---: | ---: | ---: |")
    millis = {name: statistics.median(result["step_millis"] for result in runs[name]) for name in ALLOCATORS}
    for allocator, results in runs.items():
        peak = results[0]["peak_bytes"]
        limit = smallest_limit(allocator, peak)
        smallest = f"over {1.5 * peak / MIB:.0f}" if limit is None else f"{limit / MIB:.0f}"
        loss = results[0]["losses"][-1]
        print(f"| {allocator} | {loss!r} | {millis[allocator]:.2f} | {peak / MIB:.0f} | {smallest} |")
    print(f"\nA step on rmm-rs takes {millis['rmm-rs'] / millis['PyTorch'] - 1:+.1%} against PyTorch's allocator.")
    if len({tuple(result["losses"]) for results in runs.values() for result in results}) != 1:
        sys.exit("The losses differ")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(json.dumps(train(sys.argv[1], int(sys.argv[2]))))
    else:
        compare()
