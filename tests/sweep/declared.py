"""The dependencies in pyproject.toml. As a script, prints a pin to the lowest version of each but torch."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

CHECKOUT = Path(__file__).parents[2]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
DEPENDENCIES = [Requirement(line) for line in PROJECT["dependencies"]]


def lowest_versions():
    lowest = {}
    for dependency in DEPENDENCIES:
        bounds = [bound.version for bound in dependency.specifier if bound.operator == ">="]
        assert len(bounds) == 1, f"{dependency} needs one lower bound, with >="
        lowest[dependency.name] = bounds[0]
    del lowest["torch"]  # too large to fetch twice
    return lowest


if __name__ == "__main__":
    for name, version in lowest_versions().items():
        print(f"{name}=={version}")
