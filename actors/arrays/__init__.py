"""Array crowds: agents as rows of NumPy columns. Only worlds that need NumPy import these."""
