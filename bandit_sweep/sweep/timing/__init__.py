"""How long a plan will take, from short stretches of its packs that are played and thrown away."""
