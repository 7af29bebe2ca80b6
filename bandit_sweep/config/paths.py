"""Where the YAML lives: inside the package once installed, beside it in a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
_YAML_ROOT = PACKAGE if (PACKAGE / "conf").is_dir() else PACKAGE.parent
CONF = _YAML_ROOT / "conf"
LAUNCH = _YAML_ROOT / "launch"
PRIMARY = "_bandit_sweep"  # Hydra's name for conf/config.yaml, which a user's config.yaml must not hide
