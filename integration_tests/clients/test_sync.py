"""`sync` with real sources, into MinIO. test_image.py runs one in a container."""

import json

from lake import SOURCE as GCS_SOURCE
from lake import configured_stream
from shop import SOURCE as DECLARATIVE_SOURCE


def test_source_faker_goes_on_from_its_state(lake):
    for count in (30, 30, 50):
        lake.save("source.json", {"count": count, "seed": 1, "parallelism": 1, "always_updated": False})
        summary = lake.sync(["source-faker"], "--streams", "users,products")
        assert summary["succeeded"] and {stream["mode"] for stream in summary["streams"]} == {"append"}
        assert lake.ids("users") == list(range(1, 31))
    assert lake.sync(["source-faker"], "--streams", "users", "--full-refresh")["succeeded"]
    assert (lake.ids("users"), lake.ids("products")) == (list(range(1, 51)), list(range(1, 31)))


def test_source_gcs_reads_each_file_once(lake):
    lake.save("source.json", lake.source_config(format={"filetype": "jsonl"}))
    for id in range(3):
        lake.put(f"in/{id}.jsonl", b'{"id": %d}\n' % id)
        assert lake.sync([GCS_SOURCE])["succeeded"] and lake.ids("items") == list(range(id + 1))


def sync(lake, *options):
    return lake.sync([DECLARATIVE_SOURCE], *options)


def fill(lake, shop, **settings):
    shop.stock("items", 30)
    shop.stock("orders", 15)
    lake.save("source.json", shop.source_config(**settings))
    assert sync(lake)["succeeded"] and (lake.ids("items"), lake.ids("orders")) == (list(range(30)), list(range(15)))


def test_an_api_that_fails_midway_costs_no_row(lake, shop):
    fill(lake, shop)
    shop.stock("items", 25)
    shop.stock("orders", 40)

    shop.fails_at = ("orders", 10)
    assert "403" in sync(lake)["error"]["message"]
    assert lake.ids("items") == list(range(25))

    shop.fails_at = ("items", 20)
    assert "403" in sync(lake)["error"]["message"]
    assert (lake.ids("items"), set(lake.ids("orders"))) == (list(range(25)), set(range(40)))


def test_a_rotated_token_lets_the_next_run_log_in_and_stays_out_of_the_bucket(lake, shop):
    shop.stock("items", 5)
    lake.save("source.json", shop.source_config(("items",), logs_in=True))
    for _ in range(2):
        logins = shop.logins
        assert sync(lake)["succeeded"] and shop.logins > logins
        saved = json.loads((lake.folder / "source.json").read_text())
        assert saved["credentials"]["refresh_token"] == f"refresh-{shop.logins}"
    assert not any(b"refresh-" in lake.server.client.get_object(lake.bucket, key).data for key in lake.keys())


def test_a_stream_that_the_source_skips_keeps_its_rows(lake, shop):
    fill(lake, shop)
    lake.save("source.json", shop.source_config(("orders",)))
    items = configured_stream({"name": "items", "json_schema": {"properties": shop.columns}}, "overwrite")
    summary = sync(lake, "--catalog", lake.save("catalog.json", {"streams": [items]}))
    assert "`items`" in summary["error"]["message"] and lake.ids("items") == list(range(30))


def test_a_new_column_arrives_by_itself(lake, shop):
    fill(lake, shop)
    shop.columns["colour"] = {"type": "string"}
    shop.stock("orders", 16, colour="red")
    lake.save("source.json", shop.source_config())
    assert sync(lake)["succeeded"]
    assert [row["id"] for row in lake.rows("orders") if row.get("colour") == "red"] == [15]
