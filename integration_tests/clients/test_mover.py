import gzip
import random
import subprocess

import pytest
from lake import ACCESS_ID, DESTINATION, SECRET, TIMEOUT

MOVER = DESTINATION.with_name("gcs-mover")


def command(lake, data, **settings):
    settings |= {
        "gcsBucket": lake.bucket,
        "gcsPrefix": "in",
        "gcsEndpoint": lake.server.endpoint,
        "hmacAccessId": ACCESS_ID,
        "hmacSecret": SECRET,
        "dataDirectory": data,
        "logFile": data.with_suffix(".log"),
    }
    data.with_suffix(".cfg").write_text("".join(f"{key} = {value}\n" for key, value in settings.items()))
    return [MOVER, data.with_suffix(".cfg")]


@pytest.mark.parametrize("zipped", [False, True])
def test_files_move_into_minio_and_are_known_again_without_a_crc32c(lake, zipped):
    (data := lake.folder / "data").mkdir()
    files = {"a b+é.dgz": b"row\n" * 1000, "empty.dgz": b"", "big.dgz": random.Random(1).randbytes(40 << 20)}
    files |= {f"t.{number}.dgz": b"%d" % number for number in range(20)}
    for name, content in {**files, "DATA.DONE": b""}.items():
        (data / name).write_bytes(content)

    def move(remove):
        return subprocess.run(
            command(lake, data, gzipFiles=zipped, removeFiles=remove), capture_output=True, timeout=TIMEOUT
        )

    assert move(remove=False).returncode == 0
    assert sorted(lake.keys()) == sorted(f"in/{name}" for name in [*files, "DATA.DONE"])
    for name, content in files.items():
        stored = lake.server.client.get_object(lake.bucket, f"in/{name}").data
        assert (gzip.decompress(stored) if zipped else stored) == content, name

    (data / "t.1.dgz").write_bytes(b"x")
    again = move(remove=True)
    assert again.returncode == 1 and b"t.1.dgz" in again.stderr
    assert sorted(path.name for path in data.iterdir()) == ["DATA.DONE", "t.1.dgz"]
    assert "0 stored, 22 already in the bucket, 1 failed" in data.with_suffix(".log").read_text()


@pytest.mark.parametrize(("count", "size"), [(100, 10), (4, 16 << 20)], ids=["in one request", "in parts"])
def test_two_movers_on_one_prefix_keep_each_file_in_the_bucket_or_on_disk(lake, count, size):
    folders, names = [lake.folder / side for side in "AB"], [f"{number}.dkt" for number in range(count)]
    for folder in folders:
        folder.mkdir()
        for name in names:
            (folder / name).write_bytes(folder.name.encode() * size)
        (folder / "DATA.DONE").touch()

    for mover in [subprocess.Popen(command(lake, folder), stderr=subprocess.DEVNULL) for folder in folders]:
        mover.wait(TIMEOUT)

    assert set(lake.keys()) - {"in/DATA.DONE"} == {f"in/{name}" for name in names}
    for name in names:
        stored = lake.server.client.get_object(lake.bucket, f"in/{name}").data[:1].decode()
        assert sorted([stored, *(folder.name for folder in folders if (folder / name).exists())]) == ["A", "B"], name
