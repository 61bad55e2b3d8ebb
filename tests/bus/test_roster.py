import pytest

from hubbub.bus.roster import Placement, Roster


@pytest.mark.parametrize("count", [3000, 20_500])
def test_every_name_of_a_crowd_is_found_and_no_other(count):
    roster = Roster([["ada", "c-12x00"], ("c", count), ("c-1", 5)])
    names = list(roster)
    strangers = [f"c-{count}", "c-01000", "c-1_000", "c-+1000", "c- 1000", "c-1٠٠٠", "c--1", "c-"]

    for _ in range(2):  # The second time, from what the first has remembered.
        assert [roster.get(name) for name in names] == list(range(count + 7))
        assert [roster.get(name) for name in strangers] == [None] * len(strangers)
    assert list(map(roster.name, range(count + 7))) == names


@pytest.mark.parametrize(("base", "hosts"), [(0, 2), (3, 5), (10, 3), (1000, 7)])
def test_hosts_own_contiguous_ranges_that_cover_the_roster(base, hosts):
    placement = Placement(base, hosts)
    owned = [(index, host) for host in range(hosts) for index in placement.range_of(host)]

    assert owned == [(index, placement.host_of(index)) for index in range(base)]
