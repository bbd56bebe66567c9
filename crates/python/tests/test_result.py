import json
import shutil
import tarfile
from html.parser import HTMLParser
from pathlib import Path

import pytest

import flipper

AWKWARD = '=1+1 "><script>é'


def copy_of(repository, fixture):
    return shutil.copytree(
        repository / "crates/flipper/tests/fixtures" / fixture, fixture
    )


def test_an_h100s_bundle_gives_its_verdicts_and_every_sample(repository):
    result = flipper.load(copy_of(repository, "format-1"))
    saved = json.loads((result.bundle / "verdicts.json").read_text())["mutants"]
    verdicts = result.verdicts()
    assert list(verdicts["verdict"]) == [it["verdict"] for it in saved]
    assert "no-effect" in set(verdicts["verdict"])
    assert verdicts.attrs["notes"] == result.notes

    lines = (result.bundle / "observations.jsonl").read_text().splitlines()
    record = next(it for it in map(json.loads, lines) if it["record"] == "mutant")
    row, timing = verdicts.iloc[record["id"]], saved[record["id"]]["timing"]
    assert [row["estimate"], row["low"], row["high"]] == [
        timing["estimate"],
        *timing["interval"],
    ]
    own = result.samples().query("mutant == @record['id']")
    loads = record["trial"]["loads"]
    assert own.filter(like="time_").values.tolist() == [it["times"] for it in loads]
    assert list(own["arm"]) == [it["arm"] for it in loads]


def test_a_workload_has_verdicts_and_no_samples(repository):
    result = flipper.load(copy_of(repository, "workload-1"))
    assert set(result.verdicts()["name"]) == {result.json["workload"]["name"]}
    assert "Does changing bits of a program" in result._repr_html_()
    (result.bundle / "report.html").unlink()
    assert result._repr_html_().startswith("<pre>")
    with pytest.raises(flipper.Error, match="a workload has none"):
        result.samples()


def test_every_kind_of_folder_loads(repository):
    fixture = repository / "crates/flipper/tests/fixtures/release-0.1.2.tar.xz"
    with tarfile.open(fixture) as archive:
        archive.extractall("kept")
    for name in ["search", "pool", "capture", "comparison"]:
        result = flipper.load(f"kept/{name}")
        assert (result.kind, result.bundle.name) == (name, name)
        assert name in repr(result) and "<iframe" in result._repr_html_()
        with pytest.raises(flipper.Error, match=f"is a {name}"):
            result.verdicts()
    assert flipper.load("kept/search").exit_code == 3
    for name in ["run", "audit", "replication"]:
        assert not flipper.load(f"kept/{name}").verdicts().empty
    assert flipper.command("extract", Path("kept/run"), 1, out="1.cubin")["id"] == 1


def test_empty_tables_keep_their_columns(experiment):
    del experiment["mutation"]
    result = flipper.run(experiment, "b", backend="model")
    for table, column in [(result.verdicts(), "verdict"), (result.samples(), "median")]:
        assert table.empty and column in table
    assert "not hardware results" in repr(result)


def test_names_stay_text_in_tables_and_in_a_notebook(experiment, stand_in):
    experiment["name"], experiment["mutation"][0]["name"] = "NA", AWKWARD
    result = flipper.run(experiment, "b")
    samples = result.samples().query("trial == 'mutant'")
    assert (set(samples["name"]), set(samples["mutation"])) == ({"NA"}, {AWKWARD})
    medians = samples.groupby("arm")["median"].median()
    assert (
        medians["mutant"] - medians["original"] == result.verdicts()["estimate"][0] > 0
    )

    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(
        (tag, dict(attributes))
    )
    parser.feed(result._repr_html_())
    [(tag, attributes)] = tags
    assert tag == "iframe" and "sandbox" in attributes
    assert attributes["srcdoc"] == (result.bundle / "report.html").read_text()


def test_verdicts_are_given_when_the_report_cannot_be_written(experiment):
    bundle = flipper.run(experiment, "b", backend="model").bundle
    (bundle / "report.html").unlink()
    (bundle / "report.html").mkdir()
    with pytest.warns(UserWarning, match="report.html"):
        assert [it.verdict for it in flipper.load(bundle).mutants] == ["unmodelled"]


def test_lines_and_races_are_data_frames(repository):
    file = repository / "crates/flipper/tests/fixtures/races/race-hides-barrier.toml"
    result = flipper.run(file, backend="model")
    races = result.races()[["first_line", "second_line", "between"]]
    assert races.values.tolist() == [[9, 13, "warps"]]
    line = result.lines().set_index("line").loc[14]
    assert (line["lanes"], line["splits"], line["answers"]) == (32, 0, ["race"])
    assert list(result.verdicts().query("line == 14")["answer"]) == ["race"]
