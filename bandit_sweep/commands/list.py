"""What there is to choose from, read from the YAML files alone."""

from pathlib import Path

from bandit_sweep.config.paths import CONF, LAUNCH

_GROUPS = {
    "agent": "agent",
    "env": "env",
    "model": "model",
    "update": "update",
    "experiment": "+experiment",
    "hydra/launcher": "hydra/launcher",
}


def main(config_dir: list[Path]) -> None:
    sections = []
    for group, key in _GROUPS.items():
        found = (path for root in (CONF, LAUNCH, *config_dir) for path in (root / group).glob("[!_]*.yaml"))
        files = {path.stem: path for path in found}.values()
        width = max((len(path.stem) for path in files), default=0)
        lines = [f"  {path.stem:{width}}  {_title(path)}" for path in sorted(files, key=lambda p: p.stem)]
        sections.append("\n".join([f"{key}=", *(line.rstrip() for line in lines)]))
    print("\n\n".join(sections))


def _title(path: Path) -> str:
    """The first line of the comment that opens the file."""
    for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines():
        if line.strip() and "@package" not in line:
            return line.lstrip("# ") if line.startswith("#") else ""
    return ""
