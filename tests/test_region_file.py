import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddspot.metadata import Box, Region
from oddspot_export import Layout, LayoutError, read_layout
from oddspot_export.preprocess.layout_file import parse

CLEAN = "region Tèst = 10, 20, 100, 200\ngrid = 2x5\nmask = masks/a b.png\ngamma = 0.7\nbinarise = yes\n"
TYPED = (
    "# blister\r\n\r\n  REGION\tTèst: (10; 20; 100; 200)  # left\r\n\u200bGrid = 2 \u00d7 5\r\n"
    'Mask = "masks\\a b.png"\r\n\r\nGAMMA\u00a0=\u00a00,7\r\nBinarize = TRUE'
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [CLEAN, TYPED])
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, text, encoding):
    (tmp_path / "a.txt").write_bytes(text.encode(encoding))
    regions = (Region("Tèst", Box(10, 20, 100, 200)),)
    expected = Layout(regions, (2, 5), tmp_path / "masks/a b.png", gamma=0.7, binarise=True)
    assert read_layout(tmp_path / "a.txt") == expected


def test_flags_override_the_file_and_add_regions(tmp_path):
    (tmp_path / "a.txt").write_text(CLEAN, "utf-8")
    layout = read_layout(tmp_path / "a.txt", ["0,0,90,190"], grid="1x1", overlap="10%")
    assert (layout.grid, layout.overlap, [region.name for region in layout.regions]) == ((1, 1), 0.1, ["Tèst", "2"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"grid = 2x5\ngird = 2", "line 2: unknown setting 'gird'"),
        (b"tile = 1,024", "line 1: tile.*thousands"),
        (b"range = 1.000, 40.000", "line 1: range.*thousands"),
        (b"region a = 1,024, 5, 60", "line 1.*thousands"),
        (b"grid = 2x5\nGRID = 1x1", "set twice"),
        (b"10 20 30 40", "expected a setting"),
        (b"region a = 0,0,9,9\nregion a = 9,9,9,9", "same name"),
        (b"grid = 100x100", "over the limit"),
        (b"region T\xe8st = 0,0,9,9", "save it as UTF-8"),
        (b"# nothing", "no settings"),
        (b"#" * (2 << 20), "over the limit"),
    ],
    ids=lambda value: str(value[:20]),
)
def test_an_ambiguous_or_wrong_file_names_the_cause(tmp_path, text, cause):
    (tmp_path / "a.txt").write_bytes(text)
    with pytest.raises(LayoutError, match=cause):
        read_layout(tmp_path / "a.txt")


keys = st.sampled_from(
    ["region", "regions", "region a", "grid", "ring", "tile", "overlap", "range", "gamma", "locate", ""]
)
lines = st.tuples(keys, st.text("0123456789,.x% -e", max_size=12) | st.text(max_size=8)).map(" = ".join)


@given(st.lists(lines | st.text(max_size=12), max_size=3).map("\n".join))
def test_fuzzed_text_is_a_layout_or_a_layout_error(text):
    try:
        assert isinstance(Layout(**parse(text)), Layout)
    except LayoutError as error:
        assert "\n" not in str(error)
