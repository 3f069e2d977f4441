import base64
import csv
import io
import json
import re
import statistics
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt
from PIL import Image

import cnnlab
from cnnlab import Experiment, Optimizer
from cnnlab.study.report.markup import as_latex
from cnnlab.study.tables import Table
from tests import tiny
from tests.study.stored_studies import CURVES, scores, write_study

SVG = "{http://www.w3.org/2000/svg}"
AWKWARD = [
    *("<b>&", "$x_1$ 50% #1 {a}\\ ~^", "a|b*c", "_under_", "[x](y)", "two\nlines", "卷积"),
    "a_name_of_sixty_letters_" + "x" * 36,
]


class Page(HTMLParser):
    """As a tree of elements."""

    def __init__(self, html):
        super().__init__()
        self.builder = ElementTree.TreeBuilder()
        self.builder.start("page", {})
        self.feed(html)
        self.builder.end("page")
        self.root = self.builder.close()

    def handle_starttag(self, tag, attributes):
        self.builder.start(tag, dict(attributes))
        if tag in ("meta", "img", "br"):
            self.builder.end(tag)

    def handle_endtag(self, tag):
        self.builder.end(tag)

    def handle_data(self, data):
        self.builder.data(data)

    @property
    def lead(self):
        return text(self.root.find(".//header"))

    @property
    def sections(self):
        return {text(section[0]): section for section in self.root.iter("section")}

    def table(self, name):
        (figure,) = (each for each in self.root.iter() if each.get("data-table") == name)
        return cells(figure)


def text(element):
    return " ".join(" ".join(element.itertext()).split()).replace(" :", ":")


def cells(element):
    return [[text(cell) for cell in row] for row in element.iter("tr")]


def built(workdir):
    cnnlab.report(workdir, quiet=True)
    return Page((workdir / "report.html").read_text("utf-8"))


def drawn(workdir, name):
    """The texts in a figure."""
    figure = ElementTree.parse(workdir / "report" / f"{name}.svg")
    return [text(element) for element in figure.iter(f"{SVG}text")]


def files(workdir):
    return {path.name for path in (workdir / "report").iterdir()}


def trials(*accuracies, **options):
    return [scores(accuracy, seed=seed, **options) for seed, accuracy in enumerate(accuracies)]


def answers(truth, predictions, loss=None):
    right = np.equal(truth, predictions).astype(np.float32)
    loss = 1 - right if loss is None else np.array(loss)
    return {"true_class": truth, "prediction": predictions, "accuracy": right, "loss": loss}


def by_depth(logits, labels):
    return {"late": logits[:, 0] * 0 + 1000, "early": logits[:, 0] * 0 + 1}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """From real trials, so that the report is known to read what they write."""
    workdir = tmp_path_factory.mktemp("trained")
    experiment = Experiment(
        tiny.config(validation_fraction=0.25, metrics={"size": by_depth}),
        variants={"plain": {}, "searched": {"optimizer": Optimizer("sgd", (0.001, 0.1))}},
        seeds=2,
        question="Does a search help?",
    )
    cnnlab.run(experiment, workdir=workdir, quiet=True)
    return workdir, Page((workdir / "report.html").read_text("utf-8"))


def test_a_run_ends_with_a_report_of_its_results(trained):
    workdir, page = trained
    assert "Does a search help?" in page.lead
    rows = list(csv.DictReader((workdir / "results.csv").read_text().splitlines()))
    for name, shown, *_ in page.table("variants")[1:]:
        values = [100 * float(row["test_accuracy"]) for row in rows if row["variant"] == name]
        assert shown == f"{statistics.mean(values):.2f} ± {statistics.stdev(values):.2f}"
    assert page.table("layers-size")[1:] == [["late", "1,000", "1,000"], ["early", "1.00", "1.00"]]
    assert {"late", "early", "1", "10", "100", "1000"} <= set(drawn(workdir, "layers-size"))
    assert {"curves-validation_loss.pdf", "search.svg"} <= files(workdir)
    assert ["optimizer.learning_rate", "0.1", "[0.001, 0.1]"] in map(
        list, zip(*page.table("settings"), strict=True)
    )
    record = json.loads((workdir / "plain/seed_0/config.json").read_text())
    origin = text(page.sections["Reproducing it"])
    assert f"jax {record['versions']['jax']}" in origin
    assert record["data"]["fingerprint"] in origin
    assert f"cnnlab.run(experiment, seeds=2, workdir={str(workdir)!r})" in origin


def test_the_page_needs_no_other_file_and_embeds_the_figures_beside_it(trained):
    workdir, page = trained
    elements = list(page.root.iter())
    assert not {"script", "link", "iframe"} & {element.tag for element in elements}
    assert not re.search(r"url\(|@import", text(page.root.find(".//style")))
    sources = [each.get(key) for each in elements for key in ("src", "href") if each.get(key)]
    assert all(source.startswith("data:image/") for source in sources)
    embedded = {base64.b64decode(each.partition(",")[2]) for each in sources if "svg+xml" in each}
    figures = list((workdir / "report").glob("*.svg"))
    assert embedded == {path.read_bytes() for path in figures} != set()
    assert all(path.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for path in figures)


def test_it_is_rebuilt_the_same_without_jax(trained, python):
    workdir, _ = trained
    before = (workdir / "report.html").read_bytes()
    (workdir / "report.html").unlink()
    code = "import cnnlab, sys; cnnlab.report(sys.argv[1]); assert 'jax' not in sys.modules"
    python("-c", code, workdir)
    assert (workdir / "report.html").read_bytes() == before


def test_it_leads_with_the_verdict_and_all_that_qualifies_it(tmp_path):
    studied = {
        "old": trials(0.70, 0.71, 0.72),
        "new": trials(0.90, 0.92, 0.91),
        "wild": ["diverged", *trials(0.5), "diverged"],
        "late": trials(0.8),
    }
    facts = {"new": {"params": 1500}, "late": {"seeds": 3}}
    published = {"source": "Somebody, on other data", "errors": {"new": 7.25, "gone": 1}}
    note = "This is a demonstration.\nRun `more`."
    page = built(write_study(tmp_path, studied, facts, note=note, published=published))
    for expected in [
        "Does it help? This is a demonstration. Run more",
        "better new against old: +20.00 points",
        "91.00% against 71.00%",
        "new has 50% more parameters.",
        "In each pair: They share a learning rate, 0.1,",
        "withheld wild against old",
        "unfinished, with 2 of 12 trials to go",
    ]:
        assert expected in page.lead
    assert page.table("trouble")[1:] == [["wild", "seeds 0, 2", "diverged", "It diverged."]]
    assert page.table("differences")[1][:4] == ["new", "old", "better", "+20.00"]
    assert page.table("differences-loss")[1][2:4] == ["better", f"{-0.2 * (2.0 - 0.1):.3f}"]
    assert page.table("published")[1:] == [["new", "7.25", "9.00 ± 1.00"]]
    assert re.search("other data.*pets, 3 epochs", text(page.sections["Published errors"]))
    figure = " ".join(drawn(tmp_path, "differences"))
    assert all(each in figure for each in ["better", "+20.00", "±0.5", "is a demonstration."])


def test_a_grid_of_twenty_leads_with_a_tally_and_draws_each_variant(tmp_path):
    levels = [f"m{number}" for number in range(10)]
    studied = {
        f"{net}+{level}": [scores(0.5 + 0.2 * (number > 6) + 0.1 * (net == "b"), 3000)] * 3
        for net in "ab"
        for number, level in enumerate(levels)
    }
    pairs = [[f"{net}+{level}", f"{net}+m0"] for net in "ab" for level in levels[1:]]
    losses = [{"epoch": row["epoch"], "train_loss": row["train_loss"]} for row in CURVES]
    facts = {name: {"curves": losses} for name in studied}
    facts["a+m9"]["macs"] = 10_000
    factors = {"net": ["a", "b"], "method": levels}
    page = built(write_study(tmp_path, studied, facts, comparisons=pairs, factors=factors))
    assert re.search(r"6 better against a\+m0: a\+m7 \+20.00.* 12 equivalent", page.lead)
    assert "a+m9 has 2.0 times the MACs" in page.lead
    assert ["a+m9", "a+m0", "a+m9 has 2.0 times the MACs."] in page.table("remarks")
    assert page.table("grid")[8] == ["m7", "70.00 ± 0.00", "80.00 ± 0.00"]
    assert drawn(tmp_path, "grid").count("80.00") == 3
    assert set(studied) <= set(drawn(tmp_path, "cost"))
    charts = [set(drawn(tmp_path, path.stem)) for path in tmp_path.glob("report/curves*.svg")]
    assert all(len(chart & set(studied)) <= 6 for chart in charts)
    assert all(any(set(pair) <= chart for chart in charts) for pair in pairs)


def test_classes_and_mistakes_are_counted_over_the_trials_that_were_ok(tmp_path):
    truth = [0, 0, 0, 0, 1, 1]  # and no bird
    first = answers(truth, [0, 0, 1, 2, 1, 0], -np.log([1, 1, 0.1, 0.3, 1, 0.02]))
    second = answers(truth, [0, 0, 0, 2, 1, 0], -np.log([1, 1, 0.9, 0.1, 1, 0.04]))
    write_study(tmp_path, {"net": [first, second, answers(truth, [2] * 6)]})
    result = tmp_path / "net/seed_2/result.json"
    collapsed = {"status": "collapsed", "problem": "All birds."}
    result.write_text(json.dumps(json.loads(result.read_text()) | collapsed))
    pictures = np.arange(3 * 4 * 4 * 3, dtype=np.uint8).reshape(3, 4, 4, 3)
    np.savez(tmp_path / "net/seed_0/mistakes.npz", examples=[5, 3, 2], pictures=pictures)
    np.savez(tmp_path / "net/seed_1/mistakes.npz", examples=[5, 3], pictures=pictures[:2])

    page = built(tmp_path)
    assert page.table("classes") == [["variant", "cat", "dog"], ["net", "62.5", "50.0"]]
    assert page.table("confusion-net")[1:] == [
        ["cat", "62", "12", "25"],
        ["dog", "50", "50", ""],
        ["bird", "-", "-", "-"],
    ]
    shown = list(page.sections["Worst mistakes"].iter("figure"))
    assert list(map(text, shown)) == ["dog as cat 3%", "cat as bird 20%", "cat as dog 50%"]
    for figure, picture in zip(shown, pictures, strict=True):
        content = base64.b64decode(figure[0].get("src").partition(",")[2])
        np.testing.assert_array_equal(Image.open(io.BytesIO(content)), picture)


def test_of_a_thousand_classes_the_worst_are_shown_and_other_data_stays_apart(tmp_path):
    truth = np.arange(4000) % 1000
    predictions = np.where(truth == 700, 31, truth)
    predictions[[5, 1005]] = 6
    facts = {"wide": {"data": {"name": "things", "class_names": [f"c{n}" for n in range(1000)]}}}
    studied = {"wide": [answers(truth, predictions)], "narrow": trials(0.5)}
    page = built(write_study(tmp_path, studied, facts))
    headings, values = page.table("classes-1")
    assert (headings[1:3], values[1:4]) == (["c700", "c5"], ["0.0", "50.0", "100.0"])
    assert page.table("confused_pairs-1")[1:] == [["c700", "c31", "100.0"], ["c5", "c6", "50.0"]]
    assert page.table("confusion-wide")[3] == ["c5", "", "", "50", "50", ""]
    assert page.table("classes-2")[0] == ["variant", "cat", "dog", "bird"]
    assert "| c999 | 100.0 |" in (tmp_path / "report/classes-all-1.md").read_text()
    assert (tmp_path / "report.html").stat().st_size < 100_000


def test_searches_matched_widths_unlike_layers_and_gaps_in_curves(tmp_path):
    def with_layers(**values):
        columns = {f"norm/{layer}": np.array([value]) for layer, value in values.items()}
        return [scores(0.5) | columns | {"norm": np.array([1.0])}]

    own, rates = {"metrics": {"norm": "norm"}}, [0.01, 0.1, 1.0]
    gap = [{"epoch": e, "validation_loss": loss} for e, loss in enumerate([3.0, None, 1.0], 1)]
    facts = {
        "a": {"config": own, "rates": rates, "search": {0.01: 0.5, 0.1: 0.75, 1.0: "diverged"}},
        "b": {
            "config": own | {"match": "params", "model.width": 0.625},
            **{"matched_to": "a", "params": 1030, "curves": gap},
            **{"rates": rates[:2], "search": {0.01: "failed"}},
        },
    }
    studied = {"a": with_layers(z=0.5, out=4), "b": with_layers(z=0.25, y=np.nan, out=2)}
    page = built(write_study(tmp_path, studied, facts))
    assert page.table("search")[1:] == [
        ["a", "50.00", "75.00*", "diverged"],
        ["b", "failed", "to go", "-"],
    ]
    assert page.table("trouble")[1:] == [["b", "rate 0.01", "failed", "It failed."]]
    assert page.table("matching")[1:] == [
        ["b", "a", "parameters", "0.625", "1,030", "1,000", "+3.0%"]
    ]
    assert page.table("layers-norm")[1:] == [
        ["z", "0.500", "0.250"],
        ["y", "-", "-"],
        ["out", "4.00", "2.00"],
    ]
    assert "layer, counted from the input" in drawn(tmp_path, "layers-norm")
    assert {"a", "b"} & set(drawn(tmp_path, "curves-validation_loss")) == {"b"}
    assert [row[0] for row in page.table("settings")] == ["key", "match", "model.width"]
    assert ["epochs", "3"] in page.table("settings-shared")


def test_objects_dicts_and_test_transforms_are_put_into_words(tmp_path):
    config = {
        "augment": ["flip", {"class": "Shift", "pixels": 2}],
        "optimizer.groups": {"*/bias": {"momentum": 0.5}, "head/*": {}},
        "test_transforms": {"tta": "six_views"},
    }
    studied = {"a": [scores(0.5) | {"tta_accuracy": scores(0.6)["accuracy"]}]}
    page = built(write_study(tmp_path, studied, {"a": {"config": config, "curves": CURVES[:1]}}))
    settings = dict(page.table("settings-shared"))
    assert settings["augment"] == "[flip, Shift(pixels=2)]"
    assert settings["optimizer.groups"] == "*/bias: {momentum: 0.5}, head/*: {}"
    assert dict(zip(*page.table("measures"), strict=True))["tta accuracy %"] == "60.00"
    assert '"tta" is with the test transform six_views.' in text(page.sections["Other measures"])


@pytest.mark.parametrize(
    ("studied", "expected", "sections"),
    [
        ({"a": [], "b": []}, "no trial has ended yet", set()),
        ({"a": ["failed"] * 2, "b": ["failed"] * 2}, "Of 4 trials, 4 failed", set()),
        (
            {"a": trials(1.0, 1.0)[:1]},
            "a has a test accuracy of 100.00%. That is from one seed",
            {"Other measures", "Accuracy by class", "Confusion"},
        ),
    ],
)
def test_sections_with_nothing_to_show_are_left_out(tmp_path, studied, expected, sections):
    facts = {name: {"seeds": 2, "curves": CURVES[:1]} for name in studied}
    page = built(write_study(tmp_path, studied, facts))
    assert expected in page.lead
    assert set(page.sections) == {"Variants", "Settings", "Reproducing it", *sections}


def test_names_stay_text(tmp_path):
    studied = {name: trials(0.5, 0.6, classes=len(AWKWARD)) for name in AWKWARD}
    facts = {name: {"data": {"class_names": AWKWARD}} for name in AWKWARD}
    question = "<script>alert(1)</script> `&amp;`?"
    page = built(write_study(tmp_path, studied, facts, question=question, note=question))
    names = [name.replace("\n", " ") for name in AWKWARD]
    assert text(page.root.find(".//h1")) == question
    assert page.root.find(".//script") is None
    by_class = page.table("classes")
    assert by_class[0][1:] == [row[0] for row in by_class[1:]] == names
    assert set(names) <= set(drawn(tmp_path, "curves-train_loss"))
    assert set(names[1:]) <= set(drawn(tmp_path, "differences"))
    markdown = (tmp_path / "report/classes.md").read_text("utf-8")
    rendered = MarkdownIt().enable(["table", "strikethrough"]).render(markdown)
    assert cells(Page(rendered).root) == by_class
    assert len(list(tmp_path.glob("report/confusion-*.tex"))) == len(AWKWARD)
    assert all(re.fullmatch(r"[-+.a-z0-9_]+", name) for name in files(tmp_path))


def test_latex_prints_each_character_as_itself():
    rows = [["[a]*\n--b", "-1.5 ± 2"], ["$x_1$ 50% #1 {a}\\ ~^ <&|", "-3 to -1e-05"]]
    assert as_latex(Table(["name", "value"], rows), "two\nlines").splitlines()[1:] == [
        "% two lines",
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"name & value \\",
        r"\midrule",
        r"{[}a]{*} -{}-b & $-$1.5 $\pm$ 2 \\",
        r"\$x\_1\$ 50\% \#1 \{a\}\textbackslash{} \textasciitilde{}\textasciicircum{} "
        r"\textless{}\&\textbar{} & $-$3 to $-$1e-05 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
    wrapped = as_latex(Table(["name"], [["x" * 40]]), "")
    assert "p{16em}" in wrapped
    assert r"\allowbreak{}".join(["x" * 8] * 5) in wrapped


def test_a_rebuild_removes_its_own_stale_files_and_none_of_the_users(tmp_path, caplog):
    write_study(tmp_path, {"a": ["failed"]}, {"a": {"seeds": 2}})
    (tmp_path / "report").mkdir()
    own = {"notes.md": "mine", "trouble-final.tex": "mine too", "variants.md": "here first"}
    for name, content in own.items():
        (tmp_path / "report" / name).write_text(content)
    built(tmp_path)
    assert {"trouble.md", "trouble.tex"} <= files(tmp_path)
    assert "variants.md" in caplog.text

    (tmp_path / "a/seed_0/result.json").unlink()
    built(tmp_path)
    assert not {"trouble.md", "trouble.tex"} & files(tmp_path)
    assert "2 to go" in (tmp_path / "report/variants.tex").read_text()
    assert {name: (tmp_path / "report" / name).read_text() for name in own} == own
