import re
import shlex

import pytest
from typer.main import get_command

from docs import make_settings
from harness.network import ROOT
from upsight.__main__ import app


def commands(command, name="upsight"):
    if not hasattr(command, "commands"):
        return {name: command}
    return {
        path: leaf
        for word, sub in command.commands.items()
        for path, leaf in commands(sub, f"{name} {word}").items()
    }


COMMANDS = commands(get_command(app))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_examples_that_it_accepts(name):
    command = COMMANDS[name]
    examples = re.findall(rf"^\s*{name}\b(.*)$", command.help, re.MULTILINE)
    assert examples
    for example in examples:
        command.make_context(name, shlex.split(example))
    assert [each.name for each in command.params if not each.help] == []


def test_the_settings_page_is_current():
    assert make_settings.PAGE.read_text("utf-8") == make_settings.page(), "run: python docs/make_settings.py"


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")]:
        for name, anchor in re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
            target = page.parent / (name or page.name)
            assert target.exists(), f"{page.name} links to {name}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {name}#{anchor}"
