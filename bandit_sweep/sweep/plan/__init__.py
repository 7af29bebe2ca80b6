"""From resolved configs to packs and jobs."""
