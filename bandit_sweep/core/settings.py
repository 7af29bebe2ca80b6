"""Checked settings: every class that a `_target_` names declares its YAML keys as typed fields."""

import copyreg
import dataclasses
import pkgutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast, dataclass_transform

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from bandit_sweep.errors import InputError

T = TypeVar("T")

# A script's class is pickled with its fields, and loading it rewrites the class. With a copy of this
# marker, a field would seem to have a default.
copyreg.pickle(type(dataclasses.MISSING), lambda _: (pkgutil.resolve_name, ("dataclasses:MISSING",)))


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


_NUMBER = BeforeValidator(_not_a_flag)
Count = Annotated[int, Field(ge=0), _NUMBER]
PositiveCount = Annotated[int, Field(ge=1), _NUMBER]
Number = Annotated[float, _NUMBER]
NonNegative = Annotated[float, Field(ge=0), _NUMBER]
Positive = Annotated[float, Field(gt=0), _NUMBER]
Probability = Annotated[float, Field(ge=0, le=1), _NUMBER]
PositiveProbability = Annotated[float, Field(gt=0, le=1), _NUMBER]


class AbsolutePath(str):
    """The value of a `FilePath` setting. A plan stores it, so that jobs find the file from anywhere."""


FilePath = Annotated[str, AfterValidator(lambda text: AbsolutePath(Path(text).expanduser().absolute()))]

_RULES = pydantic.ConfigDict(
    extra="forbid",
    allow_inf_nan=False,
    arbitrary_types_allowed=True,
    coerce_numbers_to_str=True,  # a column may be called 7
    defer_build=True,
)


def checked(target: Callable[..., T], prefix: str, values: Mapping[str, Any], **parts: Any) -> T:
    """`target(**values, **parts)`. A fault is an InputError that names its key, after `prefix`."""
    try:
        return target(**values, **parts)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
    reason = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if not fault["loc"]:  # It comes from __post_init__, which names the keys itself.
        raise InputError(reason)
    key = prefix + (str(fault["loc"][0]) if prefix else ".".join(map(str, fault["loc"])))
    if fault["type"] == "missing":
        raise InputError(f"{key} is required")
    if fault["type"] == "unexpected_keyword_argument":
        names = [field.name for field in dataclasses.fields(cast(Any, target)) if field.name not in parts]
        reason = f"no such setting; {target.__name__} has {', '.join(names) or 'none'}"
        if fault["loc"][0] in target.__annotations__:
            reason += ". Put @settings above its class"
    raise InputError(f"{key}={fault['input']}: {reason}")


@dataclass_transform(kw_only_default=True, eq_default=False)
def settings(cls: type[T]) -> type[T]:
    """Make `cls` a dataclass that checks and normalises its fields (`lam=1` becomes `1.0`).

    Fields carry no defaults: a default's one home is the built-in YAML file (see `config/defaults.py`).
    """
    return cast(type[T], pydantic.dataclasses.dataclass(cls, config=_RULES, kw_only=True, eq=False))
