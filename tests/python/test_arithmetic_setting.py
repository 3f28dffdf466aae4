"""What keeps the arithmetic that it was made under, and what follows the one in force."""

import concurrent.futures

import pytest
import samebits as sb

ARITHMETICS = ("ieee", "hopper", "ampere")
X, W = (sb.normal(shape=(9, 300), seed=seed, dtype="bf16") for seed in (1, 2))


def product():
    return sb.linear(X, W, dtype="f32")


@pytest.fixture(scope="module")
def digests():
    found = {}
    for arithmetic in ARITHMETICS:
        with sb.settings(arithmetic=arithmetic) as now:
            assert now.arithmetic == arithmetic
            found[arithmetic] = sb.digest(product())
    return found


def test_the_plan_cache_tells_them_apart(digests):
    assert len({*digests.values()}) == len(ARITHMETICS)
    assert sb.digest(product()) == digests["ieee"]


def test_a_bad_value_changes_nothing():
    with pytest.raises(ValueError, match="'volta', but must be ieee, hopper or ampere"):
        sb.configure(level=1, arithmetic="volta")
    assert (sb.current_settings().level, sb.current_settings().arithmetic) == (3, "ieee")


def test_other_threads_follow_the_process_and_not_a_block(digests):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        with sb.settings(arithmetic="hopper"):
            assert sb.digest(pool.submit(product).result()) == digests["ieee"]
        sb.configure(arithmetic="ampere")
        try:
            assert sb.digest(pool.submit(product).result()) == digests["ampere"]
        finally:
            sb.configure(arithmetic="ieee")


def test_plans_graphs_and_queued_calls_keep_theirs(digests):
    with sb.Stream():
        with sb.settings(arithmetic="hopper"):
            queued = product()
        queued_later = product()
    with sb.settings(arithmetic="hopper"):
        plan = sb.Plan("linear", X, W, dtype="f32")
        with sb.Graph() as graph:
            replayed = product()
    graph()
    assert plan.info.arithmetic == "hopper"
    assert {*map(sb.digest, (queued, plan(X, W), replayed))} == {digests["hopper"]}
    assert sb.digest(queued_later) == digests["ieee"]
