"""`stacks --for`, on ranks that need no framework."""

import pytest

LOCAL = "--transport", "local", "--nproc-per-node"
UNEVEN = """
    def load():
        time.sleep(600)
    def all_reduce():
        os.system("sleep 600")
    print("ready")
    if RANK == 2:
        load()
    time.sleep(600) or all_reduce()
"""


def test_the_slow_rank_is_named_with_its_place(user):
    user.start(*LOCAL, "4", user.script(UNEVEN)).expect("] ready", 4)
    summary = user.run("stacks", "--for", "3").stdout.splitlines()[-1]
    assert (
        summary.startswith("rank 2 spends 100% in load at job.py:") and "the others wait 100% in all_reduce" in summary
    )


def test_a_stack_can_be_taken_while_ranks_are_sampled(user):
    user.start(*LOCAL, "4", user.script(UNEVEN)).expect("] ready", 4)
    sampling = user.start("stacks", "--for", "3")
    while sampling.process.poll() is None:
        assert not any(group["note"] for group in user.json("stacks", "--json")["groups"])
    assert "rank 2 spends" in sampling.stdout


def test_ranks_that_cannot_be_sampled_are_said_to_be_so(user):
    user.start(*LOCAL, "2", "sh", "-c", "echo ready; sleep 600").expect("] ready", 2)
    assert user.run("stacks", "--for", "3").stdout.startswith("no samples from ranks 0-1")


@pytest.mark.parametrize("time", ["0", "1h", "soon"])
def test_a_time_that_cannot_work_is_refused(user, time):
    assert "--for" in user.run("stacks", "--for", time, status=2).stderr


def test_a_rank_that_is_busy_with_one_question_still_answers_the_next(user):
    slow_to_answer = """
        import linecache
        pauses = [1.5]
        linecache.getline = lambda *_: print("asked") or time.sleep(pauses.pop() if pauses else 0) or ""
        print("ready")
        time.sleep(600)
    """
    job = user.start(*LOCAL, "1", user.script(slow_to_answer))
    job.expect("] ready")
    user.start("stacks")
    job.expect("] asked")
    assert "rank 0 spends 100%" in user.run("stacks", "--for", "3").stdout
