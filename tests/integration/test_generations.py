"""The playbooks restore an earlier generation, and a stream that was saved before a delete."""

from datetime import datetime, timezone

import pytest

from tests.support.topologies import hub_and_leaves

ALL = "one/L/ALL"


@pytest.mark.matrix
@pytest.mark.parametrize("run_on", ["controller", "host"])
def test_a_purge_before_a_backup_is_undone_from_the_generation_before_it(estate, run_on):
    estate.topology = {"sites": hub_and_leaves(["one"]), "streams": {ALL: {"subjects": ["x.>"], "allow": "recreate"}}}
    estate.topology["sites"]["one"]["run_on"] = run_on
    backups = estate.directory / "backups"
    estate.variables.update(nats_backup_dir=str(backups), nats_backup_keep=1, nats_restore_streams=ALL)
    for name in ("hub", "one"):
        estate.host(name)
    estate.deploy()
    client = estate.client("one/L")
    client.publish("x.y", 500)
    estate.play("backup")
    before_the_purge = datetime.now(timezone.utc).isoformat()
    client.api("STREAM.PURGE.ALL")
    client.publish("x.y", 3, first=500)
    assert "It is yours to delete" in " ".join(estate.play("backup").output.split())

    assert "The oldest is from" in " ".join(
        estate.play("restore", ok=False, nats_restore_before="2020-01-01T00:00:00Z").output.split()
    )
    assert estate.play("restore", nats_restore_before=before_the_purge).changed
    assert client.numbers("ALL") == list(range(500))
    again = estate.play("restore", nats_restore_before=before_the_purge)
    assert not again.changed
    assert "nats_restore_force" in again.output

    (saved,) = backups.glob("one/L/ALL.deleted-*")
    estate.play("restore", nats_restore_from=str(saved), nats_backup_before_delete=False)
    assert client.numbers("ALL") == [500, 501, 502]
    assert list(backups.glob("one/L/ALL.deleted-*")) == [saved]
    assert client.api("STREAM.NAMES")["streams"] == ["ALL"]
