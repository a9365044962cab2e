import pytest

from clusterdash.errors import InputError
from clusterdash.job.build import build_job
from clusterdash.job.options import OPTIONS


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
