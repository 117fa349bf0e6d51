"""The manual is true of an installed tickwise: its commands print what it shows, it lists the
fields that there are, and its links lead somewhere."""

import os
import re
import shutil

import pytest
from project.transcripts import Example, examples, missing_lines, play
from support import BUILD, SOURCE, build, plain_only, record, run, tickwise

PAGES = [SOURCE / "README.md", *sorted((SOURCE / "docs").glob("*.md"))]
OF_OTHER_PROGRAMS = {"--aux-sample", "--kcore", "--cap-add", "--perf-prof", "--perf-basic-prof",
                     "--interpreted-frames-native-stack", "--no-turbo-inlining"}
ATTEMPTS = 3  # on a loaded machine, a preempted call can be slower than the one that a page expects


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    root = tmp_path_factory.mktemp("installed")
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", root)
    return next(root.rglob("bin/tickwise")).parents[1]


@pytest.fixture(scope="module")
def doctor():
    return dict(re.findall(r"^(\w[\w ]*?) +(yes|no) ", tickwise("doctor").stdout, re.M))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


@plain_only
@pytest.mark.parametrize("page", filter(examples, PAGES), ids=lambda page: page.name)
def test_the_commands_of_a_page_print_what_it_shows(page, prefix, doctor, tmp_path):
    if doctor["pt"] == "yes":
        pytest.skip("the manual shows what a machine without Intel PT prints")
    if page.name == "explain.md" and doctor["perf events"] == "no":
        pytest.skip("perf events are not allowed here")
    shown = examples(page)
    if doctor["attach"] == "no" and any("$redis" in example.command for example in shown):
        pytest.skip("attaching is not allowed here")
    environment = {**os.environ, "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}",
                   "CPATH": str(prefix / "include"), "TMPDIR": str(tmp_path)}
    for attempt in range(ATTEMPTS):
        folder = tmp_path / str(attempt)
        shutil.copytree(prefix / "share/doc/tickwise/examples", folder / "examples")
        wrong = [f"$ {example.command}\n{output}does not have:\n" + "\n".join(missing)
                 for example, output in zip(shown, play(shown, folder, environment))
                 if (missing := missing_lines(example, output))]
        if not wrong:
            return
    pytest.fail("\n\n".join(wrong), pytrace=False)


@pytest.mark.parametrize("printed, agrees", [
    ("2.5 ms  1,000  parse", True),
    ("≥90 µs  1,000  12 ns  parse", True),
    ("1.0 ms  1,001  parse", False),
    ("1.0 ms  1,000  reply", False),
    ("1.0 ms  1,000  parse [cut-end]", False),
    ("parse", False),
])
def test_only_figures_that_are_not_exact_may_differ(printed, agrees):
    example = Example("tickwise report", 0, ["1.0 ms  1,000  parse"], {"1,000"})
    assert (missing_lines(example, printed) == []) == agrees


def test_the_fields_are_those_that_the_commands_write(tmp_path):
    server = build(SOURCE / "examples/server.c", "-O2")
    stepped = record(tmp_path / "step.data", server, 9, options=["--region", "main"])
    probed = record(tmp_path / "probe.data", server, 9, source="probe")
    operands = {"latency": ["hash_key", stepped], "explain": ["hash_key", stepped],
                "annotate": ["hash_key", stepped], "diff": [stepped, stepped], "probes": [probed],
                "top": ["--source", "probe", "--", server, 9], "cache": []}
    listed = dict(re.findall(r"^### (\w+)\n\n`(.*)`$", prose(SOURCE / "docs/scripting.md"), re.M))
    verbs = re.findall(r"^  (\w+)  +\S", tickwise("--help").stdout, re.M)
    written = {verb: tickwise(verb, "--format", "csv", *operands.get(verb, [stepped]),
                              cwd=tmp_path).stdout.partition("\n")[0]
               for verb in verbs if "--format" in tickwise(verb, "--help").stdout}
    assert len(written) > 10 and listed == written


def test_the_readme_leads_to_every_command_and_the_manual_names_only_options_that_exist():
    verbs = re.findall(r"^  (\w+)  +\S", tickwise("--help").stdout, re.M)
    contents = prose(PAGES[0]).partition("## Manual")[2]
    assert verbs and [verb for verb in verbs if f"`{verb}`" not in contents] == []
    helps = "--help" + "".join(tickwise(verb, "--help").stdout for verb in verbs)
    named = {option for page in PAGES if page.name != "developing.md"
             for option in re.findall(r"`(--[a-z-]+)", prose(page))}
    assert named - set(re.findall(r"--[a-z-]+", helps)) == OF_OTHER_PROGRAMS


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@plain_only
def test_links_lead_to_installed_files_and_headings(prefix):
    manual = prefix / "share/doc/tickwise"
    links = [(page, (page.parent / path) if path else page, anchor) for page in manual.rglob("*.md")
             for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))]
    assert len(links) > 100
    assert [(page.name, target.name, anchor) for page, target, anchor in links
            if not target.exists() or anchor and anchor not in anchors(target)] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
