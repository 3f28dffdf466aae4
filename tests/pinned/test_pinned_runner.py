from pins import assert_pinned


def test_the_runner_keeps_its_bits():
    assert_pinned("runner")
