from clusterdash.job import tree


def sent(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return [path for path, _ in tree.scan(str(root / "repo/sub"), 1 << 20)]


def test_ignore_files_above_the_tree_and_the_users_own_apply(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    rules = {".gitignore": "kept.py", "git/ignore": "*.pem", "repo/.git/info/exclude": "notes"}
    rules["repo/.gitignore"] = ".env\n/sub/data\n/top"
    names = [".env", "data/big", "kept.py", "key.pem", "notes", "top"]
    assert sent(tmp_path, {**rules, **{f"repo/sub/{name}": "" for name in names}}) == ["kept.py", "top"]


def test_a_repository_that_ignores_the_whole_tree_has_no_say_in_it(tmp_path):
    assert sent(tmp_path, {"repo/.git/HEAD": "", "repo/.gitignore": "*", "repo/sub/a.py": ""}) == ["a.py"]
