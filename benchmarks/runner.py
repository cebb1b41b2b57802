"""Runs one benchmark and prints its figures."""

import importlib
import resource
import sys

from benchmarks.report import Figure


def line(figure: Figure) -> str:
    text = f"  {figure.name}: {figure.value:.4g} {figure.unit}".rstrip()
    if figure.baseline is not None:
        text += f" | {figure.baseline_name}: {figure.baseline:.4g} {figure.unit}".rstrip()
        if figure.value and figure.baseline:
            text += f" | baseline / ours: {figure.baseline / figure.value:.3g}"
    return text + (f" ({figure.note})" if figure.note else "")


def measure(name: str, quick: bool) -> None:
    module = importlib.import_module(f"benchmarks.{name}")
    print(f"{name}: {(module.__doc__ or '').strip().splitlines()[0]}", flush=True)
    for figure in module.run(quick):
        print(line(figure), flush=True)
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    peak_bytes = peak if sys.platform == "darwin" else peak * 1024
    print(f"  peak memory, baselines included: {peak_bytes / 1e9:.2f} GB\n", flush=True)
