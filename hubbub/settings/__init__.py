"""What a run can be told. `definition.py` declares each setting; the rest derives from it."""
