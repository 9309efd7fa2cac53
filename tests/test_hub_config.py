"""A hub's JSON files may have comments."""

import pytest

import marketmix as mm
from marketmix._io.hub.config import read_config


def read(folder, text, encoding="utf-8"):
    (folder / "hub-config").mkdir()
    (folder / "hub-config" / "admin.json").write_bytes(text.encode(encoding))
    return read_config(folder, "admin")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_comments_are_skipped_and_strings_are_kept(tmp_path, encoding):
    text = r"""// a lone " in a comment
    {"url": "https://example.org/*a*/", /* two
    lines // */ "quote": "\" // kept", "path": "c:\\" // dropped
    } // no newline"""
    expected = {"url": "https://example.org/*a*/", "quote": '" // kept', "path": "c:\\"}
    assert read(tmp_path, text, encoding) == expected


@pytest.mark.parametrize("text", ['/* a\nb */\n{"a": }', '{\n"a": 1\n} /* never closed'])
def test_an_error_names_its_line_in_the_file(tmp_path, text):
    with pytest.raises(mm.MarketmixError, match=r"not valid JSON.*line 3"):
        read(tmp_path, text)
