"""`python -m benchmarks [NAME...]`: prints each figure beside its baseline, measured in the same run."""

import argparse
import multiprocessing
import pkgutil
import sys
from pathlib import Path

from benchmarks.runner import measure

FAMILIES = ("speed_", "accuracy_")


def main() -> int:
    known = [found.name for found in pkgutil.iter_modules([str(Path(__file__).parent)])]
    known = [name for name in known if name.startswith(FAMILIES)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", epilog="Benchmarks: " + ", ".join(known))
    parser.add_argument("names", nargs="*", default=["speed"], help="names, or their beginnings (default: speed)")
    parser.add_argument("--quick", action="store_true", help="use small sizes")
    arguments = parser.parse_args()
    chosen = [name for name in known if name.startswith(tuple(arguments.names))]
    if not chosen:
        parser.error("no benchmark has that name; there are " + ", ".join(known))
    failed = False
    for name in chosen:
        # A process for each, so that its peak memory and its thread settings are its own.
        process = multiprocessing.get_context("spawn").Process(target=measure, args=(name, arguments.quick))
        process.start()
        process.join()
        failed |= process.exitcode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
