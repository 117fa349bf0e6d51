"""What `export` does with its options, and when it cannot write."""

import resource
import signal

import pytest

from export import samples
from export.samples import export
from support import TICKWISE, outside, run, tickwise

FORMATS = {"perfetto": ".pftrace", "chrome": ".json", "pprof": ".pb.gz", "callgrind": ".callgrind",
           "folded": ".folded", "html": ".HTML"}


@pytest.mark.parametrize("name", FORMATS)
def test_the_file_name_implies_the_format_and_decoding_options_change_nothing(tmp_path, name):
    explicit = export(samples.stepped(), tmp_path / "out.folded.txt", "--to", name, "--jobs", "1")
    implied = export(samples.stepped(), tmp_path / f"out{FORMATS[name]}", "--engine", "libipt")
    assert explicit.read_bytes() == implied.read_bytes() != b""


def test_standard_output_gets_the_export_alone(tmp_path):
    piped = tickwise("export", "--to", "folded", "-o", "-", samples.stepped())
    assert piped.stdout == export(samples.stepped(), tmp_path / "out.folded").read_text()
    assert "step" in piped.stderr


@pytest.mark.parametrize("options, message", [
    ([], "-o OUT"),
    (["-o", "out.txt"], "add --to perfetto|"),
    (["-o", "out.pprof", "--max-depth", "1"], "do not apply"),
])
def test_wrong_usage_names_the_remedy(tmp_path, options, message):
    done = tickwise("export", *options, samples.scripted(), status=2, cwd=tmp_path)
    assert message in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_the_recording_is_not_overwritten():
    recording = samples.scripted()
    before = recording.read_bytes()
    done = tickwise("export", "--to", "html", "-o", recording, recording, status=2)
    assert "the recording itself" in done.stderr and recording.read_bytes() == before


@pytest.mark.parametrize("name", FORMATS)
def test_a_failed_write_leaves_the_earlier_file(tmp_path, name):
    def allow_only_small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    out = tmp_path / "out"
    out.write_text("earlier")
    done = tickwise("export", "--to", name, "-o", out, samples.stepped(), status=1,
                    preexec_fn=allow_only_small_files)
    assert "File too large" in done.stderr
    assert out.read_text() == "earlier" and list(tmp_path.iterdir()) == [out]


def test_a_gap_fails_strict_but_is_still_exported(tmp_path):
    tickwise("export", "--strict", "-o", tmp_path / "out.folded", samples.scripted(), status=3)
    assert "[gap: overflow] " in (tmp_path / "out.folded").read_text()


def test_nothing_is_written_if_nothing_decodes(tmp_path):
    recording = outside("quipper/perf.data.intel_pt-4.14")
    done = tickwise("export", "-o", tmp_path / "out.html", recording, status=1)
    assert "none of the trace" in done.stderr and list(tmp_path.iterdir()) == []


def test_a_closed_pipe_is_not_an_error():
    script = 'trap "" PIPE; "$0" export --to chrome -o - "$1" | head -c 1'
    done = run("bash", "-o", "pipefail", "-c", script, TICKWISE, samples.deep())
    assert done.stdout == "{" and "cannot" not in done.stderr
