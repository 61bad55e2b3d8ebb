from support.chaos import storm


def test_random_kills_change_no_digest_and_repeat_only_calls_in_flight(tmp_path):
    it = storm(tmp_path, 7, ["host", "arbiter", "driver", "driver"])

    assert it.digest == it.calm_digest
    assert it.calm_requests <= it.requests <= it.allowed
    assert it.calls == it.calm_requests
