"""`cargo install` outside the checkout gives programs that work."""

import json
import os
import subprocess
import tarfile
import tomllib

from lake import PROJECT, SAMPLE, TARGET, messages
from rows import read_rows

PACKAGE = tomllib.loads((PROJECT / "Cargo.toml").read_text())["package"]
# `cargo install` does not read this file, and with another environment it would build the TLS library anew.
BUILD_ENV = tomllib.loads((PROJECT / ".cargo/config.toml").read_text())["env"]


def from_git(folder):
    """A new repository of the tracked files as they are now, since the checkout may be shallow or have edits."""
    repository = folder / "repository"
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=PROJECT)
    git = ["git", "--git-dir", repository, "--work-tree", PROJECT, "-c", "user.name=test", "-c", "user.email="]
    subprocess.run(["git", "init", "--quiet", "--bare", repository], check=True)
    subprocess.run([*git, "update-index", "--add", "--remove", "-z", "--stdin"], cwd=PROJECT, input=tracked, check=True)
    subprocess.run([*git, "commit", "--quiet", "--no-verify", "--no-gpg-sign", "--message", "Snapshot"], check=True)
    return ["--git", repository.as_uri()]


def from_crate(folder):
    package = ["cargo", "package", "--locked", "--no-verify", "--allow-dirty", "--target-dir", folder]
    subprocess.run(package, cwd=PROJECT, check=True)
    name = f"{PACKAGE['name']}-{PACKAGE['version']}"
    with tarfile.open(folder / f"package/{name}.crate") as crate:
        crate.extractall(folder)
    # Cargo goes by file times, and would otherwise take the checkout's build for this one's.
    for path in (folder / name).rglob("*"):
        path.touch()
    return ["--path", folder / name]


def install(origin, folder, *options):
    """A debug build, which takes a fraction of the time and finds most dependencies built by the tests."""
    command = ["cargo", "install", "--locked", "--debug", "--root", folder, "--target-dir", TARGET]
    subprocess.run([*command, *options, *origin(folder)], cwd=folder, env=os.environ | BUILD_ENV, check=True)


def test_source_from_the_crate_has_its_spec(tmp_path):
    install(from_crate, tmp_path, "--features", "source", "--bin", "source-gcs")
    [message] = messages(subprocess.check_output([tmp_path / "bin/source-gcs", "spec"]), "SPEC")
    assert message["spec"] == json.loads((PROJECT / "source/spec.json").read_text())


def test_a_plain_install_from_git_runs_the_sample(tmp_path):
    install(from_git, tmp_path)
    assert sorted(path.name for path in (tmp_path / "bin").iterdir()) == ["destination-gcs", "gcs-mover"]

    files = ["--config", SAMPLE / "config.json", "--catalog", SAMPLE / "catalog.json", "--local-dir", tmp_path / "out"]
    write = [tmp_path / "bin/destination-gcs", "write", *files]
    subprocess.run(write, input=(SAMPLE / "messages.jsonl").read_bytes(), cwd=tmp_path, check=True)

    orders = read_rows(list(tmp_path.glob("out/lake/shop/orders/*.parquet")))
    assert [order["ship_to"]["city"] for order in orders] == ["Lisbon", "Zürich", "Osaka", "Lyon", "Porto"]
