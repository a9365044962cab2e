"""What runs inside the user's own Python on a host. It needs only Python 3.9.

sitecustomize.py, and the files that it loads, are written to a folder there. The rest is sent as helper.py.
"""

SITE_FILES = ("sitecustomize", "stacks", "launchers", "frameworks")
SITE_SOURCES = "site files"  # among the agent's modules: the text of those, with NULs between
