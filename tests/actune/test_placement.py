import pytest

from actune.errors import SettingError
from actune.placement import select


@pytest.mark.parametrize(
    ("placement", "count", "chosen"),
    [
        ("all", 3, [1, 2, 3]),
        ("early", 13, [1, 2, 3, 4, 5, 6]),
        ("late", 13, [7, 8, 9, 10, 11, 12, 13]),
        ("late", 1, [1]),
        ("middle", 6, [3, 4]),
        ("middle", 7, [3, 4, 5]),
        ("middle", 8, [4, 5]),
        ("middle", 3, [2]),
        ("first:2", 6, [1, 2]),
        ("last:2", 6, [5, 6]),
        ("sites:7+2+5+2", 7, [2, 5, 7]),
    ],
)
def test_selection(placement, count, chosen):
    assert select(placement, count) == chosen


@pytest.mark.parametrize(
    ("placement", "count", "message"),
    [
        ("early", 1, "selects no site"),
        ("last:0", 6, "selects no site"),
        ("last:99", 6, "'last:99' asks for 99 sites, but the model has 6 sites"),
        ("sites:0+1", 6, "names site 0"),
        ("erly", 6, "did you mean `early`"),
        ("first:-1", 6, "did you mean `first:K`"),
    ],
)
def test_refusal(placement, count, message):
    with pytest.raises(SettingError, match=message):
        select(placement, count)
