"""Replays replies that a large model wrote under the scaffolds `minihack` and `nethack`."""

from cli.test_recorded import relayed

OPTIONS = ("--episodes", 1, "--seed", 11, "--model", "relay:relay")


def test_a_model_crosses_the_lava(tmp_path):
    requests, played = relayed(
        tmp_path, "minihack.txt", "run", "minihack/Quest-Easy", "--scaffold", "minihack", *OPTIONS
    )
    assert played["score"] == 100
    assert "Cross the lava if there is any" in requests[0] and "vetoed: Lava kills" in requests[4]
    assert "step 6, east: The lava cools and solidifies." in requests[-1]
    assert "The way to the stairs down: east" in requests[-1] and "Set at step 7: The horn froze" in requests[-1]


def test_a_model_reaches_the_second_level(tmp_path):
    options = ("--scaffold", "nethack", "--max-steps", 36, *OPTIONS)
    requests, played = relayed(tmp_path, "nethack.txt", "run", "nethack", *options)
    assert played["score"] == 1.539
    assert "The way to the stairs down (44,7): 3 west." in requests[8]
    for row in ("Dungeon:1 44,7: stairs down", "Dungeon:2 31,8: altar", "iron wand: Item f is a wand of light."):
        assert row in requests[-1]
    assert "Not yet identified" not in requests[-1] and "\n75,18: x1" not in requests[-1]
