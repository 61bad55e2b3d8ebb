"""Werewolf under random play, for the tests and the benchmark."""

# The village's chance by players, wolves and doctor, from an exact recursion that was written
# apart from this code. The roles are after google/werewolf_arena@4e8994e.
EXACT = {
    (5, 1, False): "1/4",
    (5, 1, True): "391/1200",
    (8, 2, False): "8/35",
    (8, 2, True): "22501651/101606400",
    (9, 2, False): "5/32",
    (9, 2, True): "1964309383/9601804800",
    (10, 2, False): "94/315",
    (10, 2, True): "158495630647/548674560000",
    (12, 3, False): "38/231",
    (12, 3, True): "283269575924707/1792519787520000",
}
