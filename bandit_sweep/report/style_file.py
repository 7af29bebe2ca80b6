"""The YAML file of `report --style`: display names, order, selection, colours and the size of figures."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

import yaml
from matplotlib.colors import is_color_like

from bandit_sweep.core.messages import choices
from bandit_sweep.errors import InputError
from bandit_sweep.report.analysis.lineup import Lineup
from bandit_sweep.report.render.drawing import Size
from bandit_sweep.report.render.symbols import typeset

_EXAMPLES = {
    "names": "names: {linucb: LinUCB}",
    "agents": "agents: [npr, linucb]",
    "environments": "environments: [shuttle, digits]",
    "colours": "colours: {linucb: teal, auto: '#D55E00'}",
    "colors": "colors: {linucb: teal}",
    "highlight": "highlight: [my_agent]",
    "figure": "figure: {width: 3.25, height: 2.4}",
}
_INCHES = 1.5, 20


class _TextLoader(yaml.BaseLoader):
    """Every value stays text, so that `no` and `1.10` are names. A repeated key is refused."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        _refuse_repeats([str(key.value) for key, _ in node.value])
        return super().construct_mapping(node, deep)


def read_style(path: Path) -> tuple[Lineup, Size]:
    try:
        style = _mapping(yaml.load(path.expanduser().read_bytes(), _TextLoader), "names", *_EXAMPLES)
        shown = _list(style, "agents"), _list(style, "environments")
        lineup = Lineup(str(path), _names(style), *shown, _colours(style), _list(style, "highlight"))
        sides = _mapping(style.get("figure"), "figure", *Size._fields)
        return lineup, Size(**{side: _inches(side, text) for side, text in sides.items()})
    except OSError as error:
        raise InputError(f"--style {path}: {error.strerror}") from None
    except yaml.reader.ReaderError:
        raise InputError(f"--style {path}: should be text, saved as UTF-8") from None
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(
            f"--style {path}: {' '.join(str(error).split())}".replace(' in "<byte string>"', "")
        ) from None


def _mapping(node: Any, example: str, *allowed: str) -> dict[str, Any]:
    if node and not isinstance(node, dict):
        raise ValueError(f"{node} should be keys with values, as in `{_EXAMPLES[example]}`")
    for key in node or ():
        if allowed and key not in allowed:
            raise ValueError(f"{key}: no such key; {choices(key, allowed)}")
    return node or {}


def _names(style: dict[str, Any]) -> dict[str, str]:
    names = _mapping(style.get("names"), "names")
    for old, new in names.items():
        if not isinstance(new, str) or not new.strip():
            raise ValueError(f"names: {old} needs a name; put one with a comma, colon or bracket in quotes")
    return {old: typeset(new) for old, new in names.items()}


def _colours(style: dict[str, Any]) -> dict[str, str]:
    colours = _mapping(style.get("colours", style.get("colors")), "colours")
    for agent, colour in colours.items():
        if not (isinstance(colour, str) and colour != "none" and is_color_like(colour)):
            raise ValueError(f"colours: {agent} needs a colour, such as teal, or '#D55E00' within quotes")
    return colours


def _list(style: dict[str, Any], key: str) -> list[str]:
    if key not in style:
        return []
    names = [style[key]] if key == "highlight" and isinstance(style[key], str) else style[key]
    if not (names and isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise ValueError(f"{key} should list one name or more, as in `{_EXAMPLES[key]}`")
    _refuse_repeats(names)
    return names


def _inches(side: str, text: Any) -> float:
    try:
        inches = float(text)
    except (TypeError, ValueError):
        inches = math.nan
    if not _INCHES[0] <= inches <= _INCHES[1]:
        raise ValueError(
            f"figure: {side}: {text} should be a number of inches, from {_INCHES[0]} to {_INCHES[1]}"
        )
    return inches


def _refuse_repeats(names: list[str]) -> None:
    for name, times in Counter(names).items():
        if times > 1:
            raise ValueError(f"{name} is given twice")
