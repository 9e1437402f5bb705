"""The docs' Flickr8k figures are typed; the pipeline's committed files are their source."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[3]
STUDIES = ["best", "best_dinov2", "flickr8k", "flickr8k_decoders", "flickr8k_gains"]
STUDIES += ["flickr8k_lora", "flickr8k_siglip"]
STUDIES += ["flickr8k_vit", "flickr8k_small", "gu_flickr8k", "katiyar", "katiyar_more"]
PAGE = (ROOT / "docs/results.md").read_text(encoding="utf-8").replace("**", "").replace("−", "-")


def rows(study):
    return list(pd.read_csv(ROOT / "metrics/studies" / study / "study.csv").itertuples())


def analysis(study):
    return json.loads((ROOT / "metrics/studies" / study / "analysis.json").read_bytes())


def as_on_the_page(row):
    scores = [row.bleu1, row.bleu4, row.meteor, row.rouge_l, row.spice_spacy, row.cider]
    cells = " | ".join(f"{score:.1f}" for score in scores)
    return f"{cells} ({row.cider_low:.1f} to {row.cider_high:.1f})"


def test_the_results_page_has_the_committed_rows_and_no_others():
    shown = re.findall(r"(?:[\d.]+ \| ){5}[\d.]+ \([\d.]+ to [\d.]+\)", PAGE)
    assert set(shown) == {as_on_the_page(row) for study in STUDIES for row in rows(study)}


def test_the_results_page_has_the_committed_contrasts():
    shown = re.findall(r"`(\w+)` over `(\w+)` \| (\S+) \((\S+) to (\S+)\)", PAGE)
    table = pd.read_csv(ROOT / "metrics/studies/gu_flickr8k/contrasts.csv")
    figures = ["points", "low", "high"]
    table[figures] = table[figures].map("{:.1f}".format)
    assert shown == list(table[["decoder", "over", *figures]].itertuples(index=False, name=None))


@pytest.mark.parametrize("study", STUDIES)
def test_the_results_page_has_the_committed_reference_lines(study):
    lines = analysis(study)["lines"]
    constant, human = (lines[name]["cider"]["score"] for name in ("constant", "human"))
    shown = re.search(r"constant caption scores\s([\d.]+) CIDEr.*?human caption\s(\d+\.\d)", PAGE)
    assert [float(score) for score in shown.groups()] == pytest.approx([constant, human], abs=0.051)


def test_the_readme_repeats_committed_figures():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    shown = set(re.findall(r"^\| .+ \| ([\d.]+) \| ([\d.]+) \|$", readme, re.MULTILINE))
    ours = {(f"{row.bleu4:.1f}", f"{row.cider:.1f}") for study in STUDIES for row in rows(study)}
    papers_best = ("22.5", "59.7")
    assert shown - ours == {papers_best}


def test_the_results_page_has_the_committed_scores_in_int8():
    shown = re.findall(r"([\d.]+) ± ([\d.]+)", PAGE.partition("## int8")[2].partition("## Time")[0])
    assert shown == [(f"{row.cider:.1f}", f"{row.cider_sd:.1f}") for row in rows("int8")]


def test_the_results_page_and_the_readme_have_the_committed_scores_on_few_photos():
    table = pd.read_csv(ROOT / "metrics/timed/few_photos.csv")
    section = PAGE.partition("## A few hundred photos")[2].partition("\n##")[0]
    shown = re.findall(r"([\d.]+) \(([\d.]+) to ([\d.]+)\)", section)
    figures = table[["cider", "cider_low", "cider_high"]].map("{:.1f}".format)
    assert sorted(shown) == sorted(figures.itertuples(index=False, name=None))
    largest = table.query("photos == 500 and captions == 5").set_index("decoder")
    lora, readme = largest.loc["lora"], (ROOT / "README.md").read_text(encoding="utf-8")
    (default,) = pd.read_csv(ROOT / "metrics/timed/lora_default.csv").itertuples()
    assert f"from {lora.untuned_cider:.0f} to {default.cider:.0f}" in readme
    assert f"[scores {default.cider:.1f}]" in PAGE
    assert f"from scratch reaches {largest.cider['transformer']:.0f}." in readme
