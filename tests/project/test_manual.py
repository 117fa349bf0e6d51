"""The commands that the README and the manual show really run, and their links lead somewhere."""

import os
import re

import pytest
from support import BUILD, SOURCE, plain_only, run

PAGES = [SOURCE / "README.md", *sorted((SOURCE / "docs").glob("*.md"))]


def commands(page):
    blocks = re.findall(r"^```console\n(.*?)^```", page.read_text(), re.M | re.S)
    return re.findall(r"^\$ (.*)", "".join(blocks).replace("\\\n", " "), re.M)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


@plain_only
@pytest.mark.parametrize("page", filter(commands, PAGES), ids=lambda page: page.name)
def test_the_commands_of_a_page_run(page, tmp_path):
    for folder in ("examples", "fixtures", "include"):
        (tmp_path / folder).symlink_to(SOURCE / folder)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "tickwise").symlink_to(BUILD / "tickwise")
    (tmp_path / "build").symlink_to(BUILD)
    environment = {**os.environ, "PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
    for command in commands(page):
        status = re.search(r"# exits (\d+)$", command)
        # A pipe into `head` may end its writer early, which is no failure.
        strict = "" if "| head" in command else "set -o pipefail; "
        run("bash", "-c", strict + command, cwd=tmp_path, env=environment,
            status=int(status[1]) if status else 0)


def test_links_lead_to_files():
    links = [(page, target) for page in PAGES
             for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose(page))]
    assert links
    assert [(page.name, target) for page, target in links
            if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
