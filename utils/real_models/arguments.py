"""What the scripts' command lines share."""

import argparse
from collections.abc import Collection


def parse_with_models(
    parser: argparse.ArgumentParser, known: Collection[str]
) -> argparse.Namespace:
    """The arguments, whose `models` are the ones named, or else all that are known."""
    parser.add_argument("models", nargs="*", help=f"default: {' '.join(known)}")
    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.models if name not in known]:
        parser.error(f"unknown model {unknown[0]}; expected {', '.join(known)}")
    args.models = args.models or list(known)
    return args
