from dataclasses import dataclass
from typing import Literal

import pytest

from emitprint import UsageError
from emitprint.io.sources import Overrides
from emitprint.specs import spec_name, spec_options, with_options
from emitprint.units import format_hertz, parse_hertz


@dataclass(frozen=True)
class Options:
    max_size: int = 1
    fast: bool = False


@pytest.mark.parametrize(
    ("text", "hertz"),
    [
        ("250k", 250e3),
        ("250K", 250e3),
        ("2.4M", 2.4e6),
        ("2e6", 2e6),
        (" 433.92 MHz", 433.92e6),
        ("2.4Msps", 2.4e6),
        (1e6, 1e6),
    ],
)
def test_rates_as_people_type_them(text, hertz):
    assert parse_hertz(text) == hertz
    assert parse_hertz(format_hertz(hertz)) == hertz


@pytest.mark.parametrize("text", ["", "fast", "0", "-5k", "nan", "1e999", "2,4M"])
def test_what_is_no_rate_is_refused(text):
    with pytest.raises(UsageError, match="250k"):
        parse_hertz(text)


def test_a_choice_may_be_typed_in_any_case_while_free_text_keeps_its_own():
    @dataclass
    class Chosen:
        encoder: Literal["tiny", "ResNet"] = "tiny"
        note: str = ""

    assert spec_options("x:Encoder=RESNET,note=As Typed", Chosen) == Chosen("ResNet", "As Typed")


def test_a_forgotten_prefix_is_not_taken_as_hertz():
    with pytest.raises(UsageError, match=r"433\.92M"):
        Overrides.typed("250k", "433.92", None)


def test_options_are_typed_and_the_last_value_holds():
    spec = with_options("VQ: Max-Size = 3, fast", max_size=4, other=None)
    assert (spec_name(spec), spec_options(spec, Options)) == ("vq", Options(4, True))


@pytest.mark.parametrize(("spec", "cause"), [("vq:size=3", "max_size, fast"), ("vq:max_size=big", "int")])
def test_a_wrong_option_is_named(spec, cause):
    with pytest.raises(UsageError, match=cause):
        spec_options(spec, Options)
