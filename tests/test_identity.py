"""Which image or class a name stands for."""

from pathlib import Path, PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from super_mamba import files
from super_mamba.errors import InputError
from super_mamba.identity import ClassIndex, ImageIndex


def matched(own_names, names):
    index = ImageIndex([Path("/sets/mine", name) for name in own_names], own_names)
    return {name: own_names[image] for name, image in index.match(names, "file").items()}


@pytest.mark.parametrize(
    ("own_names", "expected"),
    [
        (["day/1.jpg"], {"day/1.jpg": "day/1.jpg", "night/1.jpg": None}),
        (["day/1.jpg"], {"night/1.jpg": None}),
        (["day/1.jpg", "day/2.jpg"], {"1.jpg": "day/1.jpg", "2.JPG": "day/2.jpg", "2.png": None}),
        (["day/1.jpg", "day/2.jpg"], {"day/1.jpg": "day/1.jpg", "2.jpg": None}),
        (["1.jpg", "night/1.jpg"], {"1.jpg": "1.jpg", "night\\1.jpg": "night/1.jpg"}),
        (["1.jpg", "2.jpg"], {"mine/1.jpg": "1.jpg", "other/2.jpg": None}),
        (["a.jpg", "A.jpg"], {"a.jpg": "a.jpg", "A.jpg": "A.jpg"}),
        (["caf\u00e9.jpg"], {"cafe\u0301.jpg": "caf\u00e9.jpg"}),
        (["x/val/images/1.jpg"], {"C:\\moved\\val\\images\\1.jpg": "x/val/images/1.jpg"}),
        (["a/images/1.jpg", "a/images/2.jpg"], {"/m/a/images/1.jpg": "a/images/1.jpg", "/m/b/images/2.jpg": None}),
        (["day/1.jpg"], {"/elsewhere/night/1.jpg": None}),
    ],
)
def test_worked_cases(own_names, expected):
    assert matched(own_names, expected) == {name: image for name, image in expected.items() if image}


@pytest.mark.parametrize(
    ("own_names", "names"), [(["a/1.jpg", "b/1.jpg"], ["1.jpg"]), (["1.jpg"], ["a/1.jpg", "b/1.jpg"])]
)
def test_an_ambiguous_match_is_an_error(own_names, names):
    with pytest.raises(InputError, match="could be"):
        matched(own_names, names)


paths = st.lists(st.sampled_from(["a", "b", "B", "images"]), max_size=3).map(lambda x: "/".join([*x, "1.jpg"]))


@given(st.lists(paths, min_size=1, max_size=8, unique=True), st.sampled_from(["", "./", "mine/", "/sets/mine/"]))
def test_each_image_is_found_by_its_own_path_however_many_namesakes_it_has(own_names, start):
    assert matched(own_names, [start + name for name in own_names]) == {start + name: name for name in own_names}


def test_classes_match_exactly_and_else_in_any_case():
    index = ClassIndex(["Car", "CAR", "Straße", "v\u00e9lo"])
    assert [index.find(name) for name in ("CAR", " STRASSE", "Ve\u0301lo", "van")] == [1, 2, 3, None]
    with pytest.raises(InputError, match="'car' could be 'Car' or 'CAR'"):
        index.find("car")


def test_files_on_two_of_windows_drives_get_names_that_stay_apart(monkeypatch):
    monkeypatch.setattr(files, "absolute", PureWindowsPath)
    names = files.relative_names([r"C:\photos\a.jpg", r"D:\photos\a.jpg"])
    assert [name.as_posix() for name in names] == ["C/photos/a.jpg", "D/photos/a.jpg"]
