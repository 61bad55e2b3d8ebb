"""Claude, through the Agent SDK, the Messages API or Message Batches."""
