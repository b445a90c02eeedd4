"""Times a call from Python on a model that does next to nothing, which bounds the overhead.

PYTHONPATH=build/python python utils/bench_python.py
"""

import statistics
import timeit
from pathlib import Path

import mil_mlir

MODEL = Path(__file__).resolve().parent.parent / "docs" / "examples" / "running-sum.mil"
CALLS = 2000


def main() -> None:
    model = mil_mlir.load(MODEL).compile()
    inputs, state = model.random_inputs(), model.make_state()
    rounds = timeit.repeat(lambda: model.predict(inputs, state), number=CALLS, repeat=9)
    print(f"{statistics.median(rounds) / CALLS * 1e6:.1f} µs a call")


if __name__ == "__main__":
    main()
