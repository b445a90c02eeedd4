"""The limits on what a model may ask for."""

from . import _core


def set_limits(
    *,
    max_nesting: int | None = None,
    max_ops: int | None = None,
    max_allocation: int | None = None,
    max_loop_trips: int | None = None,
) -> None:
    """Does for the whole process what the tools' flags of these names do. Call it before `load`."""
    named = {
        "max_nesting": max_nesting,
        "max_ops": max_ops,
        "max_allocation": max_allocation,
        "max_loop_trips": max_loop_trips,
    }
    given = {name: value for name, value in named.items() if value is not None}
    for name, value in given.items():
        if not isinstance(value, int) or not 0 < value < 2**63:
            raise ValueError(f"{name} is {value!r}; expected a positive 64-bit integer")
    for name, value in given.items():
        setattr(_core.limits(), name, value)
