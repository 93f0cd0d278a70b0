import pytest

import upsight
from upsight.site.settings import SiteSettings
from upsight_node.cameras import NodeFile

DOOR = "[cameras.door]\nsource = 'rtsp://admin:hunter2@camera.invalid/'\n"


def read(folder, text, kind=SiteSettings):
    (folder / "site.toml").write_text(text, "utf-8")
    return kind.read(folder / "site.toml")


def test_the_nearest_table_sets_a_streams_scale(tmp_path):
    text = "scale = 2\n[cameras.a]\nsource = 0\n[cameras.b]\nsource = 1\nscale = 3\n"
    settings = read(tmp_path, f"{text}[cameras.c]\nsource = 2\nscale = 3\n[streams.c]\nscale = 4")
    # With none, the sink takes what the camera declares.
    assert [settings.for_stream(name).scale for name in "abc"] == [2, None, 4]
    assert settings.streams.keys() == {"a", "b", "c"}


def test_paths_start_from_the_file(tmp_path):
    (tmp_path / "clip.mp4").touch()
    settings = read(tmp_path, "[cameras.a]\nsource = 'clip.mp4'\n[record]")
    assert settings.cameras["a"].source == str(tmp_path / "clip.mp4")
    assert settings.record.folder == tmp_path / "recordings"
    node = read(tmp_path, f"key = 'a.key'\nbitrate = '1M'\n{DOOR}bitrate = '300k'", NodeFile)
    assert (node.cameras["door"].key, node.cameras["door"].bitrate) == (tmp_path / "a.key", 3e5)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[camera.door]\nsource = 0", "did you mean cameras?"),
        ("scale =\u00a02", "(at line 1, column 8): that is a no-break space"),
        ("[cameras.door]\nsource = \u201c0\u201d", "that is a left double quotation mark"),
        ("[cameras.door]\nscale = 2", "cameras.door: needs a source"),
        ("[cameras.door]\nsorce = 0", "did you mean source?"),
        ("[cameras.cam.1]\nsource = 0", 'needs quotes, as in [cameras."cam.1"]'),
        ("[[cameras]]\nsource = 0", "each camera has a table with its name"),
        ("[cameras]\ndoor = 'rtsp://admin:hunter2@camera.invalid/'", "cameras.door: must be a table"),
        ("[cameras.'front door']\nsource = 0", "cannot be a name"),
        (f"{DOOR}name = 'gate'", "named after its table"),
        (f"{DOOR}key = 'door.key'", "door: key is for `upsight node`"),
        (f"{DOOR}method = 'best'", "method belongs in [streams.door]"),
        (f"{DOOR}http = 'off'", "http belongs at the top of the file"),
        (f"{DOOR}view = 'both'", "cameras.door: view both needs shrink"),
        (f"{DOOR}[record]\nmax_size = 50", "record.max_size: takes a positive number and its unit"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, complaint):
    with pytest.raises(upsight.InputError) as error:
        read(tmp_path, text)
    assert complaint in str(error.value)
    assert "hunter2" not in str(error.value)


def test_a_node_has_one_source_or_tables(tmp_path):
    with pytest.raises(upsight.InputError, match="each camera has its own name and source"):
        read(tmp_path, f"source = 0\n{DOOR}", NodeFile)
