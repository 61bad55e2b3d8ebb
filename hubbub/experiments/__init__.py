"""Sweeps and counterfactuals, with their statistics. Users reach them through `hubbub`."""
