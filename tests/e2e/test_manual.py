"""The manual's links and commands. test_deploy.py and test_packages.py run the commands that install."""

import re
import shlex
import sys

import pytest

from lab import ROOT, in_parallel
from lab.manual import PAGES, anchors, prose, scripts

FLAGS_DRIVER = ROOT / "build/dev/tests/drivers/flags"
COMMANDS = re.compile(
    r"(?:^|&&|[|;(])\s*(?:sudo |\w+=\S* )*((?:flotilla|kubectl|helm|make)\b[^|;&<>)#\n]*)", re.MULTILINE
)
each_page = pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)


@each_page
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@each_page
def test_the_files_named_exist(page):
    named = re.findall(
        r"(?<![\w/.-])((?:deploy|scripts|bench|examples|tests|src)/[\w/.-]*\w)(?![\w/.-]*\*)", page.read_text()
    )
    assert [path for path in named if not (ROOT / path).exists()] == []


def commands(text):
    text = re.sub(r"<<-?'?(\w+)'?\n.*?^\1$", "", text, flags=re.DOTALL | re.MULTILINE).replace("\\\n", " ")
    # A quoted value is one word, whatever it holds.
    text = re.sub(r'"[^"]*[\n|;&<>()#][^"]*"', "text", text)
    return [shlex.split(command) for command in COMMANDS.findall(text)]


@each_page
def test_commands_parse(workbench, page):
    makefiles = "".join(path.read_text() for path in (ROOT / "Makefile", *ROOT.glob("mk/*.mk")))
    targets = {word for line in re.findall(r"^\.PHONY:(.*)", makefiles, re.MULTILINE) for word in line.split()}
    shown = [shlex.split(command) for command in re.findall(r"`(make [^`]*)`", prose(page))]
    for text in scripts(page.read_text()):
        workbench.run("bash", "-n", stdin=text)
        shown += commands(text)

    def check(argv):
        program, *arguments = argv
        if program == "make":
            assert {word for word in arguments if "=" not in word and word[0] != "-"} <= targets, argv
        elif program == "flotilla":
            workbench.run(FLAGS_DRIVER, *arguments)
        else:
            # Both refuse an unknown flag before they look at --help.
            end = arguments.index("--") if "--" in arguments else len(arguments)
            workbench.run(program, *arguments[:end], "--help")

    in_parallel(check, shown)

    # A mention in a sentence may leave out operands and values, but what it names must exist.
    for mention in set(re.findall(r"`flotilla ([a-z][^`|\\\n]*)`", prose(page))):
        complaint = workbench.run(FLAGS_DRIVER, *mention.split(), check=False).stderr
        assert "unknown" not in complaint, mention


def test_the_parser_of_commands_refuses_what_flotilla_would(workbench):
    text = "X=1 flotilla up --no-such-flag | cat  # why\ncat <<E\nflotilla data\nE\nmake a && sudo make b\n"
    assert commands(text) == [["flotilla", "up", "--no-such-flag"], ["make", "a"], ["make", "b"]]
    assert workbench.run(FLAGS_DRIVER, "up", "--no-such-flag", check=False).returncode == 2


def test_the_configuration_page_has_every_flag_and_variable(workbench):
    workbench.run(sys.executable, ROOT / "scripts/configuration_page.py", "--check")
    source = "".join(path.read_text() for path in ROOT.glob("src/*/*.c"))
    read = set(re.findall(r'\b(?:getenv|env_text|env_number)\("(\w+)"', source))
    assert "ARGOCD_EXEC_TIMEOUT" in read
    page = (ROOT / "docs/configuration.md").read_text()
    assert {name for name in read if f"`{name}`" not in page} == set()
