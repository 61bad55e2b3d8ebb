"""The tournament against the Axelrod library."""

import pytest
from support.model_server import ModelServer

from hubbub import BadInput, run
from hubbub.scenarios.dilemma import PAYOFF, STRATEGIES, move
from hubbub.testing import ScriptedModel

# From the Axelrod library 4.13.1, Match(turns=200) without noise: the row's total against each
# strategy in the rows' order, and then each one's total without self-play.
AXELROD = {
    "Cooperator": [600, 0, 600, 600, 600, 600, 600, 597, 300, 600, 0, 6],
    "Defector": [1000, 200, 204, 208, 204, 204, 600, 200, 600, 204, 996, 208],
    "TitForTat": [600, 199, 600, 600, 600, 600, 600, 500, 498, 600, 450, 599],
    "TitFor2Tats": [600, 198, 600, 600, 600, 600, 600, 597, 300, 600, 360, 201],
    "TwoTitsForTat": [600, 199, 600, 600, 600, 600, 600, 203, 597, 600, 560, 210],
    "Grudger": [600, 199, 600, 600, 600, 600, 600, 203, 597, 600, 991, 207],
    "WinStayLoseShift": [600, 100, 600, 600, 600, 600, 600, 401, 450, 600, 265, 401],
    "SuspiciousTitForTat": [602, 200, 500, 602, 203, 203, 401, 200, 500, 500, 450, 600],
    "Alternator": [800, 100, 503, 800, 107, 107, 450, 500, 400, 800, 397, 503],
    "GoByMajority": [600, 199, 600, 600, 600, 600, 600, 500, 300, 600, 463, 599],
    "Bully": [1000, 1, 450, 560, 360, 6, 600, 450, 402, 468, 400, 451],
    "Prober": [996, 198, 599, 216, 205, 202, 401, 595, 498, 599, 446, 204],
}
TOTALS = {
    "TitForTat": 5846,
    "Grudger": 5797,
    "GoByMajority": 5661,
    "TwoTitsForTat": 5369,
    "TitFor2Tats": 5256,
    "WinStayLoseShift": 5217,
    "Alternator": 5067,
    "Prober": 4955,
    "SuspiciousTitForTat": 4761,
    "Bully": 4748,
    "Defector": 4628,
    "Cooperator": 4503,
}


def play(params=None, **options):
    return run("dilemma", params, engine="inline", **options)


@pytest.mark.parametrize("row", AXELROD)
def test_every_match_scores_as_in_the_axelrod_library(row):
    def score(column):
        own = other = ""
        for _ in range(200):
            own, other = own + move(row, own, other), other + move(column, other, own)
        return sum(PAYOFF[a + b] for a, b in zip(own, other, strict=True))

    assert list(map(score, AXELROD)) == AXELROD[row]


def test_the_whole_tournament_gives_the_librarys_totals():
    assert play().outcome == {"scores": TOTALS}


def test_a_strategy_that_is_entered_twice_is_two_players():
    scores = play({"players": "Prober,Prober,TitForTat"}).outcome["scores"]

    assert scores == {"Prober": 204 + 599, "Prober-2": 204 + 599, "TitForTat": 2 * 599}


def test_noise_flips_its_share_of_the_moves_and_players_see_the_flipped_ones():
    noisy = play({"players": ["Cooperator"] * 5, "turns": 100, "noise": 0.2})
    flipped = play({"players": "TitForTat,Cooperator", "turns": 3, "noise": 1})

    share = sum(row["cooperation"] for row in noisy.metrics) / 100
    assert share == pytest.approx(0.8, abs=0.03)
    # D against D; then TitForTat means to defect, and so cooperates.
    assert flipped.outcome["scores"] == {"TitForTat": 1, "Cooperator": 11}


def test_the_model_sees_each_matchs_moves_and_no_strategys_name():
    model = ScriptedModel(lambda _: "D")

    result = play({"players": "model,Grudger,Alternator", "turns": 3}, model=model)

    assert result.outcome["scores"]["model"] == (5 + 1 + 1) + (5 + 1 + 5)
    assert model.prompts[-1].startswith("Your choices: D D\nTheirs: C D\n")
    assert len(model.requests) == 6
    assert not any(name in repr(model.requests) for name in STRATEGIES)


def test_a_player_with_no_valid_answer_sits_the_turn_out():
    model = ScriptedModel(["C", "?", "?", "?", "D"])

    result = play({"players": "model,TitForTat", "turns": 3}, model=model)

    assert (result.failures, result.outcome["scores"]) == (1, {"model": 8, "TitForTat": 3})


def test_it_plays_with_a_server_with_noise_and_with_no_model():
    params = {"players": "model,Defector", "turns": 4}
    with ModelServer(lambda _: {"answer": "C"}) as server:
        served = play(params, model="openai:local", base_url=server.url)

    assert served.outcome["scores"] == {"model": 0, "Defector": 20}
    assert play(params).outcome["scores"] == {"model": 3, "Defector": 8}
    noisy = play(params, model="random")
    assert (noisy.failures, noisy.validity.offline) == (0, 4)


def test_an_unknown_strategy_is_refused_with_the_known_ones():
    with pytest.raises(BadInput, match="TitForTot.*TitFor2Tats"):
        play({"players": "TitForTot,Grudger"})
