import pytest

from clusterdash.backends import preview
from clusterdash.errors import InputError
from clusterdash.job.build import build_job
from clusterdash.job.connection import connection_settings
from clusterdash.job.options import OPTIONS
from clusterdash.providers.containers import Containers


def build(**settings):
    return build_job({"command": ["train.py"], "hosts": "a,b", **settings}, {"PATH": "/usr/bin"}, print)


@pytest.mark.parametrize(
    "option, value", [("image", "--privileged"), ("image", "a b"), ("mount", "/a"), ("mount", "/a:b")]
)
def test_a_malformed_value_is_refused(option, value):
    with pytest.raises(InputError, match="expected"):
        OPTIONS[option].parse(value)


def test_a_mount_needs_an_image():
    with pytest.raises(InputError, match="--mount goes with --image"):
        build(mount=["/a:/a"])


def test_the_python_is_the_images():
    assert build(image="x").python == "python3"


def test_a_directory_that_cannot_be_mounted_is_refused():
    with pytest.raises(InputError, match="colon"):
        build(image="x", cwd="/a:b")


def test_a_dry_run_names_the_image_and_the_mounts():
    script = preview.as_script(preview.describe(build(image="x:1", mount=["/a:/b:ro"])))
    assert "# These lines run in a container of x:1, with the mount /a:/b:ro." in script


def test_only_a_first_contact_looks_for_no_container():
    job = build(image="x")
    provider = Containers(connection_settings(job), None)
    assert ["$runtime exec" in provider.around("true", job.hosts[0], "tag", False) for _ in range(2)] == [False, True]
