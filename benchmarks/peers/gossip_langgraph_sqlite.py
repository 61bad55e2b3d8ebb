"""The LangGraph gossip graph with the SQLite checkpointer, on disk, at default durability."""

from pathlib import Path
from tempfile import TemporaryDirectory

from gossip import parse_args
from gossip_langgraph import main
from langgraph.checkpoint.sqlite import SqliteSaver

if __name__ == "__main__":
    with (
        TemporaryDirectory() as directory,
        SqliteSaver.from_conn_string(str(Path(directory, "gossip.db"))) as saver,
    ):
        saver.setup()
        main(*parse_args(), peer="langgraph-sqlite", checkpointer=saver)
