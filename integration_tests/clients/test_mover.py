import gzip
import random
import subprocess

import pytest
from lake import ACCESS_ID, DESTINATION, SECRET, TIMEOUT

MOVER = DESTINATION.with_name("gcs-mover")


@pytest.mark.parametrize("zipped", [False, True])
def test_files_move_into_minio_and_are_known_again_without_a_crc32c(lake, zipped):
    (data := lake.folder / "data").mkdir()
    files = {"a b+é.dgz": b"row\n" * 1000, "empty.dgz": b"", "big.dgz": random.Random(1).randbytes(40 << 20)}
    files |= {f"t.{number}.dgz": b"%d" % number for number in range(20)}
    for name, content in {**files, "DATA.DONE": b""}.items():
        (data / name).write_bytes(content)

    def move(remove):
        settings = {
            "gcsBucket": lake.bucket,
            "gcsPrefix": "in",
            "gcsEndpoint": lake.server.endpoint,
            "hmacAccessId": ACCESS_ID,
            "hmacSecret": SECRET,
            "dataDirectory": data,
            "logFile": "mover.log",
            "gzipFiles": zipped,
            "removeFiles": remove,
        }
        (lake.folder / "mover.cfg").write_text("".join(f"{key} = {value}\n" for key, value in settings.items()))
        return subprocess.run([MOVER, "mover.cfg"], cwd=lake.folder, capture_output=True, timeout=TIMEOUT)

    assert move(remove=False).returncode == 0
    assert sorted(lake.keys()) == sorted(f"in/{name}" for name in [*files, "DATA.DONE"])
    for name, content in files.items():
        stored = lake.server.client.get_object(lake.bucket, f"in/{name}").data
        assert (gzip.decompress(stored) if zipped else stored) == content, name

    (data / "t.1.dgz").write_bytes(b"x")
    again = move(remove=True)
    assert again.returncode == 1 and b"t.1.dgz" in again.stderr
    assert sorted(path.name for path in data.iterdir()) == ["DATA.DONE", "t.1.dgz"]
    assert "0 stored, 22 already in the bucket, 1 failed" in (lake.folder / "mover.log").read_text()
