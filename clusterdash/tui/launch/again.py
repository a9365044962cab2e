"""Running a job again. A run directory holds no values of variables, so those may have to be given anew."""

import os

from clusterdash.errors import InputError
from clusterdash.hosts.edit import as_text
from clusterdash.job import private_part
from clusterdash.job.masked import MaskedJob
from clusterdash.job.model import Job
from clusterdash.job.save import settings_of
from clusterdash.runs.directory import Run, default_root
from clusterdash.tui.base import Dashboard


def run_again(app: Dashboard, run: Run) -> None:
    with app.complaining():
        if whole := app.launched.get(run.path):
            app.launch(whole, _log_dir(run))
            return
        job = _recorded(run)
        if missing := private_part.not_kept(job, os.environ):
            edit_again(app, run)
            app.say(f"A run does not keep the value of {', '.join(missing)}. Complete the form, and launch.")
        else:
            app.launch(private_part.fill_in(job, os.environ, app.say), _log_dir(run))


def edit_again(app: Dashboard, run: Run) -> None:
    job = _recorded(run)
    app.edit_job(settings_of(job), as_text(job.hosts))


def _log_dir(run: Run) -> str | None:
    parent = os.path.dirname(run.path)
    return None if parent == os.path.abspath(default_root()) else parent


def _recorded(run: Run) -> MaskedJob:
    job = run.state.job
    if not job.record or not job.record.keys() <= set(Job._fields):
        raise InputError("This run was made by a newer version of clusterdash. Launch it again.")
    if job.start_method or job.record["rank_args"] or job.record["rank_env"]:
        raise InputError("This run was started by the Python API. Run that program again.")
    return job
