"""`cargo install` outside the checkout gives a program that runs the sample. The builds share the project's target folder."""

import subprocess
import tarfile
import tomllib

import pytest
from lake import PROJECT, SAMPLE, TARGET
from rows import read_rows

PACKAGE = tomllib.loads((PROJECT / "Cargo.toml").read_text())["package"]


def from_git(folder):
    return ["--git", PROJECT.as_uri(), PACKAGE["name"]]


def from_crate(folder):
    package = ["cargo", "package", "--locked", "--no-verify", "--allow-dirty", "--target-dir", folder]
    subprocess.run(package, cwd=PROJECT, check=True)
    name = f"{PACKAGE['name']}-{PACKAGE['version']}"
    with tarfile.open(folder / f"package/{name}.crate") as crate:
        crate.extractall(folder)
    # The archive's files carry a fixed, old time, which cargo would take to mean that an earlier build is current.
    for path in (folder / name).rglob("*"):
        path.touch()
    return ["--path", folder / name]


@pytest.mark.parametrize("source", [from_git, from_crate])
def test_installed_program_runs_the_sample(tmp_path, source):
    install = ["cargo", "install", "--locked", "--bin", "destination-gcs", "--root", tmp_path, "--target-dir", TARGET]
    subprocess.run([*install, *source(tmp_path)], cwd=tmp_path, check=True)

    files = ["--config", SAMPLE / "config.json", "--catalog", SAMPLE / "catalog.json", "--local-dir", tmp_path / "out"]
    write = [tmp_path / "bin/destination-gcs", "write", *files]
    subprocess.run(write, input=(SAMPLE / "messages.jsonl").read_bytes(), cwd=tmp_path, check=True)

    orders = read_rows(list(tmp_path.glob("out/lake/shop/orders/*.parquet")))
    assert [order["ship_to"]["city"] for order in orders] == ["Lisbon", "Zürich", "Osaka", "Lyon", "Porto"]
