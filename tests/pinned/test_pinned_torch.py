from pins import assert_pinned


def test_the_mode_keeps_its_bits():
    assert_pinned("mode")


def test_training_keeps_its_bits():
    assert_pinned("training")
