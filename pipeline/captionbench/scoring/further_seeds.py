"""Which systems are worth more training runs. It goes by validation, so the test stays apart."""

from collections.abc import Collection

from captionbench.scoring.significance import Name, Resampled

RUNS_TO_SETTLE = 4
CLEARLY_BEHIND = 0.005  # a p-value


def runs_wanted(validation: Resampled[Name], trained: Collection[Name]) -> dict[Name, int]:
    """Those that should have more runs, with how many. Train them, and then ask again.

    First the leader must repeat its score, and the runner-up's seeds show how much luck there is.
    """
    leader, *others = validation.ranked(validation.scores)

    def lacking(wanted: dict[Name, int]) -> dict[Name, int]:
        ours = (name for name in wanted if name in trained)
        return {name: wanted[name] for name in ours if len(validation.shares[name]) < wanted[name]}

    if not others:
        return {}
    runner_up = next((name for name in others if name in trained), leader)
    if first := lacking({leader: 2, runner_up: RUNS_TO_SETTLE}):
        return first
    close = [name for name in others if validation.p_alone(leader, name) >= CLEARLY_BEHIND]
    return lacking(dict.fromkeys([leader, *close], RUNS_TO_SETTLE)) if close else {}
