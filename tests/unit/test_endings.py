"""What is read from the output of one rank."""

import pytest

from clusterdash.diagnosis import ending, gpus, tracebacks

MEMORY = "RuntimeError: CUDA out of memory. Tried to allocate 1 GiB"
GONE = "RuntimeError: [gloo/transport/tcp/pair.cc:1] Connection closed by peer [192.0.2.1]:4000"
CAUSED = "\nThe above exception was the direct cause of the following exception:\n\n"
DURING = "\nDuring handling of the above exception, another exception occurred:\n\n"


def raised(message, source="work()"):
    return f'Traceback (most recent call last):\n  File "job.py", line 3, in main\n    {source}\n{message}\n'


def aborted(why):
    frames = "".join(f"frame #{n}: call() + 0x10 (0x7f00 in libx.so)\n" for n in range(60))
    return f"terminate called after throwing an instance of 'c10::Error'\n  what():  {why}\n{frames}"


def read(stderr, status=1, evidence=(), **more):
    return ending.read(tracebacks.last_words(stderr, status, **more), status, evidence)


RICH = """\
╭───── Traceback (most recent call last) ──────╮
│ /srv/job.py:3 in main                        │
│ ❱ 3 │   step()  # No space left on device    │
╰──────────────────────────────────────────────╯
RuntimeError: in the next few layers, CUDA out
of memory
"""
LOGURU = """\
2027-01-01 10:00:00.000 | ERROR    | __main__:main:3 - An error has been caught
Traceback (most recent call last):

> File "job.py", line 3, in main
    step(batch)
    │    └ 'Address already in use'
    └ <function step>

"""
GROUP = f"""\
  + Exception Group Traceback (most recent call last):
  |   File "job.py", line 3, in main
  | ExceptionGroup: tasks (2 sub-exceptions)
  +-+---------------- 1 ----------------
    | asyncio.exceptions.CancelledError
    +---------------- 2 ----------------
    | {MEMORY}
    +------------------------------------
"""
LAYOUTS = {
    "wrapped": raised(MEMORY) + CAUSED + raised("RuntimeError: the step failed"),
    "a failed clean-up": raised(MEMORY) + DURING + raised(GONE),
    "a destructor": raised(MEMORY) + "Exception ignored in: <function __del__>\n" + raised("AttributeError: x"),
    "a data loader": raised("RuntimeError: Caught RuntimeError in DataLoader worker") + "Original " + raised(MEMORY),
    "a group": GROUP,
    "rich": RICH,
    "rich in a log": "".join(f"{'':20}{line}\n" for line in RICH.splitlines()),
    "loguru": LOGURU + MEMORY,
    "a prefix on each line": "".join(f"ERROR 10:00 [core.py:7] {line}\n" for line in raised(MEMORY).splitlines()),
    "a cut-off start": raised(MEMORY).partition("\n")[2],
    "c++": aborted(MEMORY),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_real_error_is_found(layout):
    found = read(LAYOUTS[layout])
    assert found.signature.cause == "GPU memory" and "CUDA out of memory" in found.error


def test_an_error_logged_to_stdout_is_found():
    assert read("", stdout="ERROR:root:failed\n" + raised(MEMORY)).error == MEMORY


def test_quoted_source_is_not_matched():
    assert read(raised("NameError: x", "log('CUDA out of memory', x)")).signature.cause == "Python exception"


def test_an_abort_at_exit_does_not_hide_the_exception():
    abort = "terminate called without an active exception\nFatal Python error: Aborted\n"
    found = read(raised("KeyError: 'label'") + abort, -6)
    assert (found.signature.cause, found.error) == ("Python exception", "KeyError: 'label'")


def test_an_error_that_training_outlived_is_not_the_cause():
    assert read(raised(MEMORY) + "step 1\nstep 2\nthe data ran out\n").error == "the data ran out"


def test_a_missing_module_that_was_handled_is_not_hopeless():
    stderr = raised("ModuleNotFoundError: No module named 'fast'") + DURING + raised("OSError: busy")
    assert not read(stderr).signature.hopeless


def test_an_unknown_error_about_waiting_is_unsure():
    assert read(raised("MeshError: the barrier broke")).signature.unsure


def test_a_ranks_own_connection_is_no_symptom():
    assert not read(raised("ConnectionResetError: [Errno 104] Connection reset by peer")).signature.symptom


def test_nccls_warning_explains_its_error():
    warning = "n1:7:7 [0] alloc.h:1 NCCL WARN Cuda failure 2 'out of memory'"
    assert (
        read(raised("RuntimeError: NCCL error: unhandled cuda error"), stdout=warning).signature.cause == "GPU memory"
    )


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("DistStoreError: Timed out after 61 seconds waiting for clients. 3/4 clients joined.", "cannot connect"),
        ("RuntimeError: CUDA error: device-side assert triggered", "device-side assert"),
        ("RuntimeError: NET/IB: status=IBV_WC_RETRY_EXC_ERR(12)", "RDMA fabric"),
        ("RuntimeError: Multiple Ranks are using the same GPU/Partition.", "more ranks than GPUs"),
        ("ImportError: libcudnn.so.9: cannot open shared object file", "missing library"),
        ("ValueError: Some specified arguments are not used by the HfArgumentParser: ['-x']", "wrong arguments"),
        ("RuntimeError: CUDA error: misaligned address\nBuild it so as to get device-side assertions.", "GPU fault"),
    ],
    ids=lambda value: value[-24:],
)
def test_signatures(message, cause):
    assert read(raised(message)).signature.cause == cause


def test_a_lost_gpu_that_the_job_left_out_is_no_evidence():
    assert gpus.evidence({"gpus": [{"error": "lost"}, {}]}, ["1"], 0, 0) == []


def test_only_the_ranks_own_ecc_errors_are_evidence():
    readings = {"gpus": [{"ecc": [9, 0], "ranks": [4]}, {"ecc": [9, 2], "ranks": [5]}]}
    assert [gpus.evidence(readings, [], 4 + local, local) for local in (0, 1)] == [[], ["gpu_ecc"]]


OPTIONAL = raised("ModuleNotFoundError: No module named 'fast'")
TENSORFLOW = "2027-01-01 10:00:00.123456: W dso_loader.cc:64] libcudart.so.11.0: cannot open shared object file\n"


@pytest.mark.parametrize("last", ["the data set is empty", "2027-01-01 10:00:00 ERROR no such data set"])
def test_a_missing_module_may_not_be_why_the_program_gave_up(last):
    found = read(f"{OPTIONAL}{last}\n")
    assert found.signature.unsure and not found.signature.hopeless and last in found.error


def test_a_missing_module_that_hydra_prints_is_hopeless():
    assert read(OPTIONAL + "Set the environment variable HYDRA_FULL_ERROR=1 for a full trace.\n").signature.hopeless


def test_hydras_error_without_a_traceback_is_quoted():
    stderr = "Error executing job\nTypeError('no x')\nSet the environment variable HYDRA_FULL_ERROR=1 for more.\n"
    assert "TypeError('no x')" in read(stderr).error


def test_what_tensorflow_says_on_import_does_not_explain_a_crash():
    assert read(TENSORFLOW, -11).signature.cause == "segmentation fault"


def test_a_ranks_own_socket_timeout_is_no_symptom():
    assert not read(raised("store.TimeoutError: socket timeout while reading")).signature.symptom


def test_a_message_may_begin_like_a_step():
    assert "had no labels" in read(raised("RuntimeError: \nStep 5 had no labels")).error


def test_a_password_in_an_exception_that_was_never_printed_is_masked():
    recorded = raised("OSError: no answer from https://me:hunter22@example.invalid/")
    assert "hunter22" not in tracebacks.last_words("it failed\n", 1, recorded=recorded)


@pytest.mark.parametrize("name", ["socket.timeout", "struct.error", "mylib.failure", "failure"])
def test_an_exceptions_class_may_be_in_lower_case(name):
    assert read(raised(f"{name}: bad record")).signature.cause == "Python exception"


@pytest.mark.parametrize("stray", ["loss: 0.3", "done"])
def test_another_threads_line_does_not_end_a_traceback(stray):
    assert read(raised(f"{stray}\nKeyError: 'label'")).error == "KeyError: 'label'"


def test_a_function_from_another_python_is_not_restarted():
    said = "clusterdash: the function comes from Python 3.15 and cannot run on 3.14.8. Name a matching interpreter\n"
    assert read(said, evidence=["none_uncaught"]).signature.hopeless


@pytest.mark.parametrize(
    "message",
    [
        "TypeError: argument of type 'NoneType' is not iterable",
        "RuntimeError: decode error: argument out of range",
        "SyntaxError: broken PNG file (chunk b'1234')",
        "OSError: Can't open file /nfs/shard3.h5 (Stale file handle)",
    ],
)
def test_an_error_that_only_looks_hopeless_gets_its_restart(message):
    assert not read(raised(message)).signature.hopeless
