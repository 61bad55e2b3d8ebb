"""What every contender's traders send."""

SYSTEM = 'Answer with JSON: {"choice": 0, 1 or 2, "reason": "..."}.'
# About 2,900 tokens.
RULES = "".join(
    f"Rule {n}: a trader who holds stock at the close pays a fee.\n" for n in range(196)
)


def system(agent: int, rules: bool) -> str:
    return f"{RULES}You are trader {agent}, who likes risk. {SYSTEM}" if rules else SYSTEM


def prompt(agent: int, tick: int, rules: bool = False) -> str:
    """Long rules come with a short prompt, so that the input is nearly all of one kind."""
    news = "The market moved a little today. " * (1 if rules else 29)
    return f"You are trader {agent} at tick {tick}. {news}"
