"""Many documents in one run folder: inputs, planning, rows and outputs."""
