"""The arithmetic as a setting of the command, and in what the command records."""

import json
from pathlib import Path

import models
import numpy as np
import pytest
from benches import Run, contenders_of, operator
from models import answers, mixed_requests, write_model
from recordings import Profile
from tensors import BFloat16, random

ARITHMETICS = ["ieee", "hopper", "ampere"]
STORED_RESULTS = Path(__file__).parent / "stored" / "results-1.json"


@pytest.fixture
def product(cli):
    """The words of a product of bf16 factors, whose f32 result shows every bit of its sums."""
    factors = (BFloat16.rounded(random((9, 300), seed=seed)) for seed in (1, 2))
    return "einsum", "mk,nk->mn", *cli.save(*factors), "--dtype=f32"


def test_the_option_wins_over_the_variable(cli, product):
    def computed(*words, **variables):
        result = cli.json(*product, *words, environment=variables)
        return result["arithmetic"], result["digest"]

    found = dict(computed("--arithmetic", name) for name in ARITHMETICS)
    assert list(found) == ARITHMETICS and len({*found.values()}) == 3
    assert computed() == ("ieee", found["ieee"])
    assert computed(SAMEBITS_ARITHMETIC="hopper") == ("hopper", found["hopper"])
    assert computed("--arithmetic=ieee", SAMEBITS_ARITHMETIC="hopper") == ("ieee", found["ieee"])


def test_a_bad_value_is_refused_with_the_choices(cli, product):
    choices = "is 'volta', but must be ieee, hopper or ampere"
    for words in (product, ["bench", "absent.json"], ["run", "true"], ["demo"]):
        assert choices in cli.fails(*words, "--arithmetic=volta", code=2)
    message = cli.fails(*product, code=2, environment={"SAMEBITS_ARITHMETIC": "volta"})
    assert f"SAMEBITS_ARITHMETIC {choices}" in message


def test_a_diff_names_the_arithmetic_as_the_cause(cli, product):
    for folder, words in {"a": [], "b": ["--arithmetic=hopper"]}.items():
        cli.succeeds(*product, *words, environment={"SAMEBITS_DUMP": folder})
    cli.succeeds(*product, "--arithmetic=hopper", "alpha=2", environment={"SAMEBITS_DUMP": "c"})
    result = json.loads(cli.run("diff", "a", "b", "--json").stdout)
    assert result["cause"] == "arithmetic"
    assert [result[side]["settings"]["arithmetic"] for side in "ab"] == ["ieee", "hopper"]
    text = cli.run("diff", "a", "b").stdout
    assert "different arithmetics" in text and "arithmetic hopper" in text
    assert json.loads(cli.run("diff", "a", "c", "--json").stdout)["cause"] == "outputs"


def test_dumps_of_f32_are_equal_under_any_arithmetic(cli):
    words = "einsum", "mk,nk->mn", *cli.save(random((9, 300)), random((5, 300)))
    for name in ("ieee", "ampere"):
        cli.succeeds(*words, "--arithmetic", name, environment={"SAMEBITS_DUMP": name})
    assert cli.json("diff", "ieee", "ampere")["equal"]


def test_every_output_of_a_profile_has_it(cli):
    profile = Profile(cli).record("linear", "host").record("linear", SAMEBITS_ARITHMETIC="ampere")
    profile.export()
    expected = ["ieee", None, "ampere"]
    tasks = profile.query("SELECT arithmetic FROM TaskDetail ORDER BY start_ns")
    assert [task["arithmetic"] for task in tasks] == expected
    assert [line["Arithmetic"] for line in profile.table("op_summary")] == ["ieee", "N/A", "ampere"]
    assert {shape["arithmetic"] for shape in profile.summary["shapes"]} == {*expected}
    in_timeline = {event.get("args", {}).get("arithmetic") for event in profile.timeline()}
    assert in_timeline == {*expected}
    assert ">ampere</td>" in (profile.folder / "profile.html").read_text()


def narrow_linear(**config):
    inputs = [{"shape": shape, "dtype": "bf16"} for shape in ([5, 300], [7, 300])]
    return operator("linear", inputs=inputs, outputs=[{"dtype": "f32"}], **config)


def test_a_benchmark_takes_it_from_a_sweep_a_peer_or_the_option(cli):
    peer = {"name": "other", "framework": "samebits", "arithmetic": "ampere"}
    swept = Run(cli, narrow_linear(peers=[peer], sweep={"arithmetic": ARITHMETICS}))
    swept.passed()
    digests = {result["arithmetic"]: result["operator"]["digest"] for result in swept.results}
    assert list(digests) == ARITHMETICS and len({*digests.values()}) == 3
    assert {contenders_of(result)["other"]["digest"] for result in swept.results} == {
        digests["ampere"]
    }
    forced = Run(cli, narrow_linear(arithmetic="ampere"), "--arithmetic=hopper", output="forced")
    assert forced.passed()["operator"]["digest"] == digests["hopper"]
    cli.succeeds("report", "forced")
    assert "hopper" in (cli.directory / "forced/report.html").read_text()
    assert "must be ieee" in Run(cli, narrow_linear(arithmetic="volta"), output="bad").failed(1)


def test_a_stored_result_of_format_2_is_repeated(cli):
    path = STORED_RESULTS.with_name("results-2.json")
    (stored,) = json.loads(path.read_text())
    again = Run(cli, {key: stored[key] for key in ("run_id", "testcase", "config")}).passed()
    assert (again["arithmetic"], again["operator"]["digest"]) == (
        "hopper",
        stored["operator"]["digest"],
    )
    cli.succeeds("report", path, "-o", "report.html")


def test_a_comparison_names_the_arithmetics_of_changed_bits(cli):
    """The old results are of format 1, and so of ieee."""
    results = json.loads(STORED_RESULTS.read_text())
    results[0] |= {"format_version": 2, "arithmetic": "hopper"}
    results[0]["operator"]["digest"] = "0" * 32
    (cli.directory / "new.json").write_text(json.dumps(results))
    found = json.loads(cli.run("compare", STORED_RESULTS, "new.json", "--json").stdout)["tests"][0]
    assert found["verdict"] == "bits changed" and "arithmetics ieee and hopper" in found["note"]


@pytest.mark.parametrize(
    ("config", "arithmetic"), [(models.LLAMA, "hopper"), (models.GPT2, "ampere")]
)
def test_a_model_keeps_its_invariances(cli, config, arithmetic):
    model, requests = write_model(cli.directory / "model", config, bf16=True), mixed_requests(8)

    def generated(*words):
        return answers(cli, "generate", model, requests, *words)

    alone = generated("--arithmetic", arithmetic, "--batch=1", "--no-prefix-reuse")
    assert alone != generated()
    for words in (["--batch=1"], ["--batch=8", "--prefill-chunk=7", "--threads=3"]):
        assert generated("--arithmetic", arithmetic, *words) == alone, words


def test_all_products_of_a_model_have_factors_that_it_governs(cli):
    model = write_model(cli.directory / "model")
    profile, words = Profile(cli), ["--arithmetic=hopper", "-n", 2, "-p", "in the"]
    cli.succeeds("generate", model, *words, "--dtype=bf16", environment={"SAMEBITS_PROF": "out"})
    products = profile.export().query(
        "SELECT op_name, operands, arithmetic FROM Kind "
        "WHERE op_name IN ('linear', 'paged_attention')"
    )
    assert {row["op_name"] for row in products} == {"linear", "paged_attention"}
    for row in products:
        assert row["arithmetic"] == "hopper" and "f32" not in row["operands"]
    in_f32 = [cli.json("generate", model, *words[at:]) for at in (0, 1)]
    np.testing.assert_equal(*in_f32)
