"""Surveys, interviews and judges of runs that are over. Users reach them through `hubbub`."""
