"""PyAirbyte, which sends its own dialect of the protocol, and another one through its cache."""

import airbyte
import pytest
from airbyte.exceptions import AirbyteConnectorCheckFailedError
from airbyte.strategies import WriteStrategy
from lake import DESTINATION, FORMATS
from rows import comparable


def faker(count):
    config = {"count": count, "seed": 1, "parallelism": 1}
    return airbyte.get_source("source-faker", config=config, local_executable="source-faker", streams=["users"])


def destination(lake, **settings):
    return airbyte.get_destination("destination-gcs", config=lake.config(**settings), local_executable=DESTINATION)


def write(lake, count, *, cached, strategy, full_refresh=True, **settings):
    # A cache that is used again would send its earlier rows again.
    cache = airbyte.new_local_cache(cache_dir=lake.folder) if cached else False
    destination(lake, **settings).write(
        faker(count), cache=cache, state_cache=False, write_strategy=strategy, force_full_refresh=full_refresh
    )


def ids(count):
    return list(range(1, count + 1))


either_way = pytest.mark.parametrize("cached", [False, True], ids=["direct", "cached"])


def test_check_passes_and_leaves_nothing(lake):
    destination(lake).check()
    assert lake.keys() == []


def test_check_names_a_bucket_that_does_not_exist(lake):
    with pytest.raises(AirbyteConnectorCheckFailedError, match="no-such-bucket"):
        destination(lake, gcs_bucket_name="no-such-bucket").check()


@either_way
def test_append_keeps_the_earlier_rows(lake, cached):
    for count in (30, 20):
        write(lake, count, cached=cached, strategy=WriteStrategy.APPEND)
    assert lake.ids("users") == sorted(ids(30) + ids(20))


@either_way
def test_each_replace_leaves_only_its_own_rows(lake, cached):
    for count in (30, 20, 25):
        write(lake, count, cached=cached, strategy=WriteStrategy.REPLACE)
        assert lake.ids("users") == ids(count)


def test_replace_of_an_incremental_read_deletes_nothing(lake):
    for count in (30, 20):
        write(lake, count, cached=False, strategy=WriteStrategy.REPLACE, full_refresh=False)
    assert lake.ids("users") == sorted(ids(30) + ids(20))


@pytest.fixture(scope="module")
def addresses():
    users = faker(10).get_records("users")  # Reading stops if this is dropped.
    return [user["address"] for user in users]


@either_way
@pytest.mark.parametrize("format", FORMATS.values(), ids=FORMATS)
def test_nested_objects_arrive_whole(lake, addresses, cached, format):
    write(lake, 10, cached=cached, strategy=WriteStrategy.AUTO, format=format)
    assert [user["address"] for user in comparable(lake.rows("users"))] == addresses
