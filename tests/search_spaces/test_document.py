import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from actune.errors import SettingError
from search_spaces.document import override, parse

CLEAN = {"dataset": "digits", "seeds": 10}


@pytest.mark.parametrize(
    "content",
    [
        b"dataset: digits\nseeds: 10\n",
        b"\xef\xbb\xbfdataset: digits\r\nseeds: 010\r\n",
        b"---\n# note\ndataset:   digits   # note\n\nseeds: 10\n...\n",
        b'\xef\xbb\xbf{\r\n\t"dataset": "digits",\r\n\t"seeds": 10\r\n}',
    ],
)
def test_files_as_people_save_them(content):
    assert parse(content) == CLEAN


def test_yaml_keeps_what_looks_like_text():
    assert parse(b"a: no\nb: 2027-01-02\nc: 1:30\nd: .nan\ne: false") == {
        "a": "no",
        "b": "2027-01-02",
        "c": "1:30",
        "d": "nan",
        "e": False,
    }


def test_anchors_and_merges_work():
    assert parse(b"a: &x {b: 1}\nc: {<<: *x, d: 2}")["c"] == {"b": 1, "d": 2}


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "expected a mapping"),
        (b"seeds: 1\nseeds: 2", "'seeds' is given twice"),
        (b'{"seeds": 1, "seeds": 2}', "'seeds' is given twice"),
        (b"a: [1\nb: 2", "line 2"),
        ("dataset: digits".encode("utf-16"), "not UTF-8"),
        (b"a: !!python/name:os.getcwd", "not valid YAML"),
        (b"a: !!binary aGk=", "only text, numbers"),
        (b'{"name": "\\u0000"}', "NUL"),
        (b'{"name": "\\ud800"}', "surrogate"),
        (b"a: &a [*a]", "nests more than 16"),
        (b"[" * 20 + b"]" * 20, "nests more than 16"),
        (b"[" * 100_000, "nest"),
        (ALIASES.encode(), "more than 20,000 values"),
        (b"a: " + b"9" * 5000, "not valid YAML"),
        (b"#" * 300_000, "at most 256 KiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(content, message):
    with pytest.raises(SettingError, match=message):
        parse(content)


LEAVES = st.none() | st.booleans() | st.integers() | st.text(st.characters(codec="utf-8", min_codepoint=1))


@given(st.dictionaries(st.text("abc", min_size=1), LEAVES | st.lists(LEAVES)))
def test_json_and_yaml_agree(document):
    assert parse(json.dumps(document).encode()) == parse(yaml.safe_dump(document).encode()) == document


def test_overrides():
    document = {"model": "vgg", "activations": ["gelu", "gated"]}
    for assignment in ("training.epochs=5", "model.blocks=[1, 1]", "activations.1.start=relu"):
        override(document, assignment)
    assert document == {
        "model": {"name": "vgg", "blocks": [1, 1]},
        "activations": ["gelu", {"name": "gated", "start": "relu"}],
        "training": {"epochs": 5},
    }
    with pytest.raises(SettingError, match="from 0 to 1"):
        override(document, "activations.2=relu")


@pytest.mark.parametrize(("text", "shown"), [("a:\n\tb: 1", r"\tb: 1"), ("a:\xa01\nb: 2", r"a:\xa01")])
def test_an_invisible_cause_is_shown(text, shown):
    with pytest.raises(SettingError) as refusal:
        parse(text.encode())
    assert shown in str(refusal.value)
