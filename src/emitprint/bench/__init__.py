"""Published protocols and a user's own, run on every recipe alike.

protocol (what a data file says) -> plan (which runs) -> splits (which packets) -> data (their samples)
-> methods (train, predict) -> scoring -> results -> report. `runner.run_bench` drives them.
"""
