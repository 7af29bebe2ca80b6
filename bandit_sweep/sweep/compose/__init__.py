"""From overrides and YAML to resolved configs."""
