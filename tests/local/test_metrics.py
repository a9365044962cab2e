"""Numbers and lost steps, through the installed command."""

import json

FORGETFUL = """
    for step in range(1, 6):
        print(f"step {step} loss={1 / step}")
    sys.exit(os.environ["TORCHELASTIC_RESTART_COUNT"] == "0")
"""


def test_a_start_from_step_0_is_told(user):
    done = user.run("--max-restarts", "1", user.script(FORGETFUL))
    assert "WARNING: round 1 began again from step 0, and lost 5 steps" in done.stderr


def test_metrics_prints_json(user):
    user.run(user.script("print('step 3 loss=0.5')"))
    assert json.loads(user.run("metrics", "--json").stdout) == {"loss": [[3, 0.5]]}


def test_a_restart_that_had_nothing_to_resume_gets_no_warning(user):
    script = user.script(FORGETFUL.replace("range(1, 6)", "range(1)").replace("1 / step", "1"))
    assert "WARNING" not in user.run("--max-restarts", "1", script).stderr
