"""What docs/team.md says of `forget`: where it reaches, and where it does not."""

import pytest
from postgres_server import PASSWORD

from memknack import Memory
from memknack.memory import Store, StoreError, database

pytestmark = pytest.mark.extras
SECRET = "xyloquartz"


@pytest.fixture
def memory(postgres_url):
    with Memory(postgres_url) as memory:
        for _ in range(3):
            memory.append(f"{SECRET}.md", SECRET)
        memory.append("kept.md", "red fox")
        assert memory.search(SECRET)
        yield memory
        memory.verify()


def is_stored(postgres):
    return SECRET.encode() in postgres.stored_bytes()


def test_it_reaches_dead_rows_and_there_are_no_statistics_to_reach(postgres, memory):
    memory.delete(f"{SECRET}.md")
    postgres.admin("ANALYZE")
    sampled = postgres.admin(
        "SELECT attname FROM pg_stats WHERE schemaname = %s AND tablename = 'entries'", [memory.space.store.path.schema]
    )
    assert ("slot",) in sampled and ("text",) not in sampled and is_stored(postgres)
    memory.forget(f"{SECRET}.md")
    assert not is_stored(postgres)


def test_it_reaches_the_word_index(postgres, memory):
    term = memory.space.store._database._stems.of_word(SECRET).to_bytes(8, "little", signed=True)
    assert term in postgres.stored_bytes()
    memory.forget(f"{SECRET}.md")
    assert term not in postgres.stored_bytes() and memory.search("fox")


def test_it_does_not_reach_the_write_ahead_log(postgres, memory):
    memory.forget(f"{SECRET}.md")
    assert any(SECRET.encode() in file.read_bytes() for file in (postgres.data / "pg_wal").glob("0*"))


def test_no_text_is_in_a_statement_that_the_server_shows(postgres, memory):
    with memory.space.store.transaction():
        memory.space.store.execute("SELECT 1 FROM entries WHERE text = ?", (SECRET,))
        shown = str(postgres.admin("SELECT query FROM pg_stat_activity WHERE application_name = 'memknack'"))
    assert "text = $1" in shown and SECRET not in shown and SECRET not in postgres.log.read_text()


@pytest.mark.parametrize(
    ("where", "holding"),
    [("team", "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1"), ("postgres", "BEGIN; SELECT pg_current_xact_id()")],
)
def test_an_older_transaction_is_reported_and_the_next_open_finishes(postgres, memory, monkeypatch, where, holding):
    import psycopg

    monkeypatch.setattr(database, "SCRUB_TIMEOUT", 0.05)
    with psycopg.connect(postgres.url("admin", where), autocommit=True) as other:
        other.execute(holding)
        with pytest.raises(StoreError, match=r"its bytes may remain.*an older transaction"):
            memory.forget(f"{SECRET}.md")
        assert [file.path for file in memory.files()] == ["kept.md"]
        postgres.admin(f"VACUUM FULL {memory.space.store.path.schema}.entries")  # which is why it waits
        assert is_stored(postgres)
    Store(memory.space.store.path).close()
    assert not is_stored(postgres)


def test_a_role_that_owns_no_table_is_told_and_the_owner_finishes(postgres, postgres_url, memory):
    schema = memory.space.store.path.schema
    postgres.admin(
        f"""CREATE ROLE guest LOGIN PASSWORD '{PASSWORD}'; GRANT USAGE ON SCHEMA {schema} TO guest;
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO guest"""
    )
    with Memory(postgres_url.replace("team:", "guest:")) as guest:
        with pytest.raises(StoreError, match=r"its bytes may remain.*Only the owner"):
            guest.forget(f"{SECRET}.md")
        assert guest.search("fox") and is_stored(postgres)
    Store(postgres_url).close()
    assert not is_stored(postgres)


def test_a_replica_forgets_too_and_a_backup_does_not(postgres, memory):
    with postgres.copied(replica=True) as replica, postgres.copied() as backup:
        assert is_stored(replica)
        memory.forget(f"{SECRET}.md")
        replica.catch_up_with(postgres)
        assert not is_stored(replica) and is_stored(backup)
