import hashlib
import json
import shutil
import sys

import pytest
from typer.testing import CliRunner

from captionbench import UserError
from captionbench.cli import app
from captionbench.scoring import java, official_spice
from captionbench.scoring.official_spice import JAVA_VERSIONS, OfficialSpice


@pytest.fixture
def parse_cache(shared, tmp_path):
    if java.find_java(JAVA_VERSIONS) is None:
        pytest.skip("needs Java 8-13: python -m captionbench.scoring.fetch --official-spice")
    (tmp_path / "parses é").mkdir()
    source = shared / "scoring-reference/spice-parse-cache/data.mdb"
    return shutil.copyfile(source, tmp_path / "parses é/data.mdb").parent


def test_the_command_gives_the_official_score_of_every_image(shared, parse_cache, tmp_path):
    folder = shared / "scoring-reference"
    arguments = ["score", folder / "references.json", folder / "results.json", "--json"]
    arguments += ["--spice", "official", "--corenlp", "none", "--spice-cache", parse_cache]
    done = CliRunner().invoke(app, list(map(str, [*arguments, "--per-image", tmp_path / "x.csv"])))
    scores = json.loads(done.stdout)
    assert scores["spice"] == pytest.approx(13.2895, abs=1e-3)
    assert "spice_spacy" not in scores
    header, *rows = (line.split(",") for line in (tmp_path / "x.csv").read_text().splitlines())
    official = json.loads((folder / "spice-official-detailed.json").read_text())
    ours = {int(row[0]): float(row[header.index("spice")]) for row in rows}
    theirs = {int(image["image_id"]): 100 * image["scores"]["All"]["f"] for image in official}
    assert ours.keys() == theirs.keys()
    # For one image, the jar gets one tuple more from the parse cache than the published run had.
    assert {image for image in ours if abs(ours[image] - theirs[image]) > 1e-4} <= {191381}


def test_without_corenlp_a_new_caption_is_an_error_and_an_empty_one_scores_zero(parse_cache):
    spice = OfficialSpice("none", str(parse_cache))
    assert spice.score([["a dog"]], [""]) == [0]
    with pytest.raises(UserError, match="Without CoreNLP it can score only the captions in"):
        spice.score([["a purple walrus knits"]], ["a walrus"])


@pytest.mark.skipif(sys.platform == "win32", reason="its stand-ins for Java are shell scripts")
def test_a_java_that_suits_is_found_or_asked_for(tmp_path, monkeypatch):
    javas = [tmp_path / version for version in ("17.0.1", "1.7.0_80", "1.8.0_292")]
    for script in javas:
        script.write_text(f"#!/bin/sh\necho 'openjdk version \"{script.name}\"' >&2\n")
        script.chmod(0o755)
    monkeypatch.setattr(java, "_candidates", lambda: javas[:2])
    monkeypatch.setattr(java, "_system_installations", lambda: javas[2:])
    assert (java.find_java(), java.find_java(JAVA_VERSIONS)) == (javas[0], javas[2])
    javas.pop()
    with pytest.raises(UserError, match=r"needs Java 8 to 13.*install OpenJDK 11"):
        OfficialSpice()


def test_a_java_that_hangs_is_stopped(fake_program, tmp_path, monkeypatch):
    monkeypatch.setattr(
        official_spice, "find_java", lambda _: fake_program("import time; time.sleep(60)")
    )
    monkeypatch.setattr(official_spice, "START_TIMEOUT_S", 0.1)
    monkeypatch.setattr(official_spice, "SECONDS_PER_CAPTION", 0.1)
    with pytest.raises(UserError, match=r"Official SPICE did not finish in 0.3 s"):
        OfficialSpice("none", str(tmp_path / "cache")).score([["a dog"]], ["a dog"])


def test_corenlp_is_fetched_once_and_a_damaged_download_is_not_kept(served, tmp_path, monkeypatch):
    folder, address = served
    monkeypatch.setattr(official_spice, "MAVEN", address)
    monkeypatch.setattr(official_spice, "user_cache_path", lambda _: tmp_path / "cache")
    with pytest.raises(UserError, match=r"could not be fetched \(HTTP Error 404.*score.corenlp"):
        official_spice.fetched_jars()
    for name in official_spice.JARS:
        (folder / name).write_bytes(b"cut")
        (folder / f"{name}.sha1").write_text(hashlib.sha1(name.encode()).hexdigest() + "\n")
    with pytest.raises(UserError, match="arrived damaged"):
        official_spice.fetched_jars()
    assert list((tmp_path / "cache/corenlp").iterdir()) == []

    for name in official_spice.JARS:
        (folder / name).write_text(name)
    jars = official_spice.fetched_jars()
    assert tuple(jar.read_text() for jar in jars) == official_spice.JARS
    shutil.rmtree(folder)
    assert official_spice.fetched_jars() == official_spice.jars_in(tmp_path) == jars
    jars[1].unlink()
    with pytest.raises(UserError, match=r"has no stanford-corenlp-3\.6\.0-models\.jar"):
        official_spice.jars_in(tmp_path)
