"""Runs a seeded sample of coremltools' own PyTorch op tests, as written, under the patch."""

import argparse
import collections
import os
import random
import sys
from typing import Any

import pytest

from support import BUILD

SUITE = "coremltools.converters.mil.frontend.torch.test.test_torch_ops"


class Sampler:
    """Picks cases, and counts those that predicted: off macOS, the suite only converts."""

    def __init__(self, count: int, seed: int) -> None:
        self.count, self.seed = count, seed
        self.predicting: set[str] = set()

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Function]) -> None:
        # A few ops have most of the cases, so each class gives one.
        classes = collections.defaultdict(list)
        for item in items:
            classes[item.cls].append(item)
        chance = random.Random(self.seed)
        cases = [chance.choice(group) for group in classes.values()]
        items[:] = chance.sample(cases, min(self.count, len(cases)))

    @pytest.fixture(autouse=True)
    def watch_predictions(
        self, request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        import mil_mlir

        predict = mil_mlir.Model.predict

        def watched(*arguments: Any) -> Any:
            self.predicting.add(request.node.nodeid)
            return predict(*arguments)

        monkeypatch.setattr(mil_mlir.Model, "predict", watched)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to pytest.")
    parser.add_argument("--count", type=int, default=1000, help="at most so many, one for each op")
    parser.add_argument("--seed", type=int, default=0)
    options, others = parser.parse_known_args()
    # The suite's own switches. It holds fp32 to a much tighter tolerance than fp16.
    os.environ.update(PYMIL_TEST_TARGETS="mlprogram", INCLUDE_MIL_FP32_UNIT_TESTS="1")
    sys.path.insert(0, str(BUILD / "python"))
    import mil_mlir

    mil_mlir.patch_coremltools()
    sampler = Sampler(options.count, options.seed)
    flags = ["-q", "--tb=short", "--disable-warnings", "-c", os.devnull, "-p", "no:cacheprovider"]
    status = pytest.main([*flags, "--pyargs", SUITE, *others], plugins=[sampler])
    print(f"{len(sampler.predicting)} of the cases ran a model")
    return status or not sampler.predicting


if __name__ == "__main__":
    sys.exit(main())
