"""The commands `seer` and `run_recbole`."""
