import re
import socket
import sys

import pytest
from typer.testing import CliRunner

import upsight
from tests.test_manual import COMMANDS
from upsight.__main__ import app, main
from upsight_common.logs import redact


def test_the_version():
    assert re.fullmatch(r"\d+\.\d+\.\d+", upsight.__version__)
    assert CliRunner().invoke(app, ["--version"]).output == f"upsight {upsight.__version__}\n"


@pytest.mark.parametrize("name", ["upsight", "upsight keys", *COMMANDS])
def test_help_names_no_types(name):
    result = CliRunner().invoke(app, [*name.split()[1:], "-h"])
    assert result.exit_code == 0
    assert "-h, --help" in result.output
    assert not re.search(r"<\w[^<>=]*>", result.output)


@pytest.fixture
def complaint(monkeypatch, capsys, tmp_path):
    def complaint(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["upsight", *arguments])
        monkeypatch.setattr("upsight_common.logs.start_logging", lambda as_json=False: None)
        with pytest.raises(SystemExit) as leaving:
            main()
        assert leaving.value.code
        return str(leaving.value.code) + "".join(capsys.readouterr())

    return complaint


@pytest.mark.parametrize(
    "line",
    [
        "{}",
        "node {}",
        "node node.toml {}",
        "node --rate {}",
        "node --size {}",
        "node --source={} --nonsense",
        "node --source{}",
        "node --key {}",
        "node --sink {}",
        "sink {}",
        "doctor {}",
        "enhance {} -o out.mp4",
        "evaluate {}",
        "calibration show {}",
        "keys revoke {}",
        "watch {}",
    ],
)
@pytest.mark.parametrize(
    "address", ["rtsp://admin:hunter2@{}/door", "http://me:a hunter2@{}", "http://{}/video?auth=hunter2"]
)
def test_no_error_shows_a_password(complaint, line, address):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = address.format("{}:{}".format(*closed.getsockname()))
        assert "hunter2" not in complaint(*(word.format(address) for word in line.split()))


def test_a_traceback_shows_no_password(complaint, monkeypatch):
    monkeypatch.setattr("upsight.__main__.app", lambda prog_name: int(sys.argv[1]))
    assert complaint("rtsp://admin:hunter2@camera/door").endswith("'rtsp://***@camera/door'")


@pytest.mark.parametrize("source", ["rtsp://admin:hunter2@camera.invalid/door", "0", "video.mp4"])
def test_a_source_without_its_flag_gets_a_hint(complaint, source):
    assert "goes after --source" in complaint("node", source)


@pytest.mark.parametrize("text", ["give --source picamera:0@640x480", "ipc://@frames", "in use; is it up?"])
def test_what_is_no_secret_stays(text):
    assert redact(text) == text
