"""What users install works by itself, with the checkout gone."""

import json
import os
import shutil
import sys
import tarfile

import pytest
from support import BUILD, FIXTURES, SOURCE, plain_only, require, run

pytestmark = plain_only

PROGRAM = """
#include <tickwise.h>
__attribute__((noinline)) void work(void) { __asm__ volatile(".nops 16"); }
int main(void) { work(); work(); }
"""


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    """Built in a copy of the sources, which is then deleted."""
    require("dpkg-shlibdeps")
    folder = tmp_path_factory.mktemp("packages")
    checkout = folder / "checkout"
    for name in run(SOURCE / "scripts/sources").stdout.splitlines():
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(SOURCE / name, checkout / name)
    # Optimising would only make this test slower.
    run(checkout / "packaging/package", folder, env={**os.environ, "CFLAGS": "-O0"}, timeout=600)
    shutil.rmtree(checkout)
    run("dpkg-deb", "--extract", next(folder.glob("*.deb")), folder / "root")
    return folder


@pytest.fixture
def usr(packages):
    return packages / "root/usr"


def test_the_package_records_reports_and_exports(usr, tmp_path):
    (tmp_path / "work.c").write_text(PROGRAM)
    flags = run("pkg-config", "--cflags", f"--define-variable=prefix={usr}", "tickwise",
                env={**os.environ, "PKG_CONFIG_PATH": str(usr / "share/pkgconfig")}).stdout.split()
    run("gcc", "-O1", *flags, "work.c", "-o", "work", cwd=tmp_path)
    tool = usr / "bin/tickwise"
    for source in (["probe"], ["step", "--region", "main"]):
        run(tool, "run", "--source", *source, "--", "./work", cwd=tmp_path)
        report = json.loads(run(tool, "report", "--format", "json", cwd=tmp_path).stdout)
        assert [row["calls"] for row in report if row["function"] == "work"] == [2]
    run(tool, "export", "-o", "work.html", cwd=tmp_path)
    assert "<script" in (tmp_path / "work.html").read_text()


def run_examples(root):
    """Runs the installed examples with the installed library, on fixtures/recordings/sample.c."""
    sample = FIXTURES / "recordings/step-0.1.bundle"
    examples = next(root.rglob("doc/tickwise/examples"))
    description = next(root.rglob("libtickwise.pc"))
    flags = run("pkg-config", "--cflags", "--libs", description,
                f"--define-variable=prefix={examples.parents[3]}").stdout.split()
    run("gcc", examples / "flips.c", *flags, "-o", root / "flips")
    flips = run(root / "flips", sample, env={"LD_LIBRARY_PATH": description.parents[1]}).stdout
    (root / "flips").unlink()
    # Each fib(3) recurses for n = 3, 2 and not for 1, 0, 1: two flips a round, less the first.
    assert flips.startswith("5 flips in 15 runs") and ": fib at " in flips.splitlines()[0]
    # -S leaves out site-packages, and so numpy and pandas.
    module = next(root.rglob("py.typed")).parent
    cold = run(sys.executable, "-BS", examples / "cold_starts.py", sample, cwd="/",
               env={"PYTHONPATH": module.parent}).stdout
    assert cold.startswith("'fib': first ")


def test_the_package_has_the_library_the_module_and_all_examples(usr):
    run_examples(usr)
    assert (usr / "lib/python3/dist-packages/tickwise/__init__.py").exists()
    shipped = {path.name for path in (usr / "share/doc/tickwise/examples").iterdir()}
    assert shipped == {path.name for path in (SOURCE / "examples").iterdir()} - {"meson.build",
                                                                                 "__pycache__"}


def test_the_package_depends_on_the_libraries_it_needs(packages):
    depends = run("dpkg-deb", "--field", next(packages.glob("*.deb")), "Depends").stdout
    assert all(name in depends for name in
               ("libipt", "libdw1", "libzydis", "libarchive", "libcapstone", "libpfm"))


def test_the_archive_contains_sources_only(packages):
    with tarfile.open(next(packages.glob("*.tar.gz"))) as archive:
        tops = {name.split("/")[1] for name in archive.getnames()}
    assert {"meson.build", "dev", "cli", "tests"} <= tops
    assert not tops & {"build", "build-san", "build-tsan", "node_modules", ".git"}


def test_the_man_page_renders_with_every_option(usr):
    done = run(require("man"), "--warnings", "-l", usr / "share/man/man1/tickwise.1.gz",
               env={**os.environ, "MANWIDTH": "200", "LC_ALL": "C.UTF-8"})
    assert done.stderr == ""
    for word in ("tickwise explain", "--slower-than", "--max-regression", "EXIT STATUS"):
        assert word in done.stdout


@pytest.mark.parametrize("line, expected", [
    ("ex", ["explain", "export"]),
    ("run --trig", ["--trigger", "--trigger-entry"]),
    ("run --source p", ["probe", "pt"]),
    ("calls --call ", ["slowest", "trigger"]),
    ("calls tick", []),
])
def test_bash_completes(usr, line, expected):
    script = ('source "$1"; shift; COMP_WORDS=(tickwise "$@"); COMP_CWORD=$#; _tickwise; '
              'echo "${COMPREPLY[@]}"')
    done = run("bash", "-c", script, "bash", usr / "share/bash-completion/completions/tickwise",
               *line.split(" "))
    assert sorted(done.stdout.split()) == expected


def test_zsh_completes(usr, tmp_path):
    script = """
        zmodload zsh/zpty
        zpty shell zsh -fi
        zpty -w shell "fpath=($1 \\$fpath); autoload -U compinit; compinit -uD"
        zpty -w shell 'tickwise() { print "ran $* $((6 * 7))" }'
        zpty -w shell $'tickwise lat\\t--form\\tj\\t'
        zpty -r shell output '*ran*42*'
        print -r -- $output"""
    done = run(require("zsh"), "-fc", script, "zsh", usr / "share/zsh/vendor-completions",
               cwd=tmp_path, timeout=60, env={**os.environ, "TERM": "vt100"})
    assert "ran latency --format json 42" in done.stdout


def test_meson_installs_the_same_files(usr, tmp_path):
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", tmp_path)

    def names(root):
        return {path.name.removesuffix(".gz") for path in root.rglob("*") if path.is_file()}

    assert {"tickwise", "tickwise.1", "tickwise.h", "tickwise.pc", "_tickwise"} <= names(tmp_path)
    assert names(tmp_path) == names(usr)
    run_examples(tmp_path)
