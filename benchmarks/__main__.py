import argparse
import os
import platform
import random
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Settings, show

SUITES = [
    "commands",
    "replay_peers",
    "pages",
    "whole_log",
    "shapes",
    "intake_ways",
    "otlp",
    "through_kafka",
    "offline_runs",
    "extraction",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("--only", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument(
        "--sizes", nargs="+", type=int, default=[1000, 200_000, 2_000_000], metavar="TRIALS"
    )
    parser.add_argument(
        "--seed", type=int, default=random.randrange(10**6), help="fresh by default"
    )
    parser.add_argument(
        "--week-trials", type=int, default=1_000_000, help="for replay_peers and pages"
    )
    parser.add_argument("--inputs", type=Path, help="keep the made-up weeks here, for a --seed")
    options = parser.parse_args()
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, seed {options.seed}.")
    print("All input is synthetic.\n")
    show("What", "Trials", "Result", "Detail")
    with TemporaryDirectory(prefix="streamgrade-benchmark-") as folder:
        inputs = options.inputs or Path(folder)
        inputs.mkdir(parents=True, exist_ok=True)
        settings = Settings(Path(folder), options.sizes, options.week_trials, options.seed, inputs)
        for suite in options.only:
            import_module(f"benchmarks.{suite}").run(settings)


if __name__ == "__main__":
    main()
