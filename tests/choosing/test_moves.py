"""The search's choices, on a made-up machine whose trials take as long as they were expected to."""

import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from captionbench.choosing.candidates import LISTED, PRETRAINED, field_for
from captionbench.choosing.costs import Costs, Rate
from captionbench.choosing.endings import richer_tables
from captionbench.choosing.moves import Moves
from captionbench.choosing.proposals import Photos, Proposals
from captionbench.experiment.layout import Layout
from captionbench.experiment.params import default_values, parse_params
from captionbench.reporting.search import Outcome, Trial, leader_of

STRENGTH = {"resnet": 0.6, "dinov2": 0.8, "siglip2-base": 1, "siglip2-large": 1.1, "so400m": 1.15}


def like_flickr8k(trial):
    if trial.decoder == "lora":
        return (62 + 2 * math.log2(trial.photos)) * (1 + 0.04 * bool(trial.rewarded))
    strength = next((own for name, own in STRENGTH.items() if name in trial.encoder), 0.5)
    return strength * max(5, 9 * math.log2(trial.photos) - 30) * (1 + 0.12 * bool(trial.rewarded))


def unlike_the_web(trial):
    return like_flickr8k(trial) * (0.3 if trial.decoder == "lora" else 5)


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    root = tmp_path_factory.mktemp("moves")
    return field_for(default_values(), Layout(root, root), [], [])


def simulated(field, photos, minutes, score=like_flickr8k, slowness=1.0):
    """Its costs, its outcomes, and the seconds that are left after the test."""
    proposals = Proposals(default_values(), field, Photos(photos, 100, 300, 100, 300, 5))
    rates = {f"extract {name}": Rate(5, slowness * own.extraction) for name, own in LISTED.items()}
    costs, outcomes, left = Costs(proposals, rates), [], 60 * minutes
    while trial := Moves(costs, outcomes, 60 * minutes, left).best():
        left -= costs.to_try(trial)
        costs.trained[trial] = epochs = proposals.epochs_of(trial)
        costs.extracted[trial.encoder] = max(costs.extracted[trial.encoder], trial.photos + 100)
        outcomes.append(Outcome(trial, 0, dict.fromkeys("ab", score(trial)), epochs))
    leader = max(outcomes, key=lambda one: one.score).trial
    test = Moves(costs, outcomes, 60 * minutes, left).test_photos(leader, left)
    return costs, outcomes, leader, left - costs.to_finish(leader, test)


def test_few_photos_go_to_the_pretrained_model_and_many_minutes_to_the_other_family(field):
    assert simulated(field, 500, 20)[2][:3] == (PRETRAINED, "lora", 500)
    leader = simulated(field, 6000, 180)[2]
    assert (leader.encoder, leader.photos) == ("hf:google/siglip2-large-patch16-256", 6000)
    assert leader.rewarded


def test_a_family_that_loses_gets_a_full_trial_only_after_the_leader(field):
    _, outcomes, leader, _ = simulated(field, 500, 20, unlike_the_web)
    assert (leader.photos, bool(leader.rewarded)) == (500, True)
    assert "lora" in {one.trial.decoder for one in outcomes}
    tuned = [one.trial for one in outcomes if one.trial.decoder == "lora"]
    assert len(tuned) <= 2


def test_it_ends_early_and_only_a_gpu_reaches_for_the_largest_models(field, monkeypatch):
    def encoders():
        _, outcomes, _, left = simulated(field, 6000, 10_000, slowness=0.02)
        assert left > 60 * 5000
        return {one.trial.encoder for one in outcomes}

    monkeypatch.setattr("captionbench.core.hardware.pick_device", lambda _: torch.device("cpu"))
    on_a_cpu = encoders()
    monkeypatch.setattr("captionbench.core.hardware.pick_device", lambda _: torch.device("cuda"))
    assert encoders() - on_a_cpu & {name for name, own in LISTED.items() if own.extraction > 1}
    assert all(LISTED[name].extraction < 1 for name in on_a_cpu)


@settings(max_examples=25)
@given(
    st.integers(2, 20_000),
    st.floats(2, 600),
    st.sampled_from([like_flickr8k, unlike_the_web]),
    st.floats(0.05, 5),
)
def test_any_search_fits_its_time_and_proposes_only_valid_settings(
    field, photos, minutes, score, slowness
):
    costs, outcomes, _, left = simulated(field, photos, minutes, score, slowness)
    assert left >= 0
    assert len({one.trial for one in outcomes}) == len(outcomes)
    tables = [table[0] for table in richer_tables(costs, outcomes, can_fold=True)]
    for values in (costs.proposals.on_validation(outcomes[-1].trial), *tables[-1:]):
        assert parse_params(values).decoders


def test_a_model_on_fewer_photos_leads_only_beyond_luck_or_once_handed_over():
    def outcome(photos, *scores):
        return Outcome(Trial("resnet18", "nic", photos), 0, dict(enumerate(scores)))

    more, lucky = outcome(500, 10, 50, 30, 70), outcome(50, 60, 20, 70, 20)
    assert leader_of([lucky, more]) is more
    assert leader_of([better := outcome(50, 20, 61, 40, 81), more]) is better
    assert leader_of([kept := replace(lucky, was_handed_over=True), more]) is kept


def test_named_ones_limit_it(field):
    named = replace(field, encoders=["resnet18"], decoders=["transformer"], spare_pairs=[])
    rows = replace(field.rows, decoders={"transformer": field.rows.decoders["transformer"]})
    named = replace(named, rows=rows, first_pairs=[("resnet18", "transformer")])
    trials = [one.trial for one in simulated(named, 500, 600)[1]]
    assert {(*trial.pair, trial.rewarded) for trial in trials} == {("resnet18", "transformer", 0)}
