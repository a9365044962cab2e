import pytest

from clusterdash.errors import InputError
from clusterdash.job.jobfile import read_job_file


def read(tmp_path, text):
    (tmp_path / "job.yaml").write_bytes(text.encode())
    return read_job_file(str(tmp_path / "job.yaml"))


def test_values_stay_as_written(tmp_path):
    text = (
        "\ufeffHosts: [a:2, no]\r\nnproc_per_node: 2\r\ngrace: 2m\r\nenv:\r\n  A: 010\r\n  B: no\r\n  C:\r\nname:\r\n"
    )
    assert read(tmp_path, text) == {"hosts": "a:2,no", "nproc_per_node": 2, "grace": 120, "env": ["A=010", "B=no", "C"]}


def test_a_command_is_split_as_a_shell_would(tmp_path):
    assert read(tmp_path, "command: train.py --note 'a b'") == {"command": ["train.py", "--note", "a b"]}


def test_paths_are_relative_to_the_file(tmp_path):
    assert read(tmp_path, "hostfile: ../hosts") == {"hostfile": str(tmp_path.parent / "hosts")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: a\nhostfle: x", r"job.yaml:2: unknown option 'hostfle'\. Did you mean hostfile"),
        ("grace: soon", "job.yaml:1: grace: expected a time"),
        ("name: a\nname: b", "job.yaml:2: name is given twice"),
        ("env:\n\tA: 1", "job.yaml:2: .*Use spaces"),
        ("name: a\nhosts: n[2-1]", "job.yaml:2: .*not a range"),
        ("per-host:\n  a: {setup: x}", "job.yaml:2: only python and cwd can differ by host, not 'setup'"),
        ("- a", "expected `option: value`"),
        ("command: a 'b", "Fix the quotes"),
        ("env: &a [*a]", "expected a single value"),
        ("name: " + "[" * 5000, "job.yaml"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_name_their_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
