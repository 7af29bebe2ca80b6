"""The report, made from output folders alone: `analysis` finds the numbers, and `render` shows them."""
