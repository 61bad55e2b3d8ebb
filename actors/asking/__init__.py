"""One ask: its conversation, context, schema, place in the order, and tool calls."""
