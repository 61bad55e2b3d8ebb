"""Play a scenario on Ray, one actor for each agent: `python run_cluster.py [SCENARIO] [options]`.

This is `hubbub run`, with `town` as its default. Try --help.
"""

from hubbub.cli.main import run_cluster

if __name__ == "__main__":
    run_cluster()
