"""Hand-written links under an API prefix that only looks like a domain's, or that is the server's own."""

import pytest

from tests.support import ansible
from tests.support.client import LOAD

SUBJECTS = ("$JS.FC.EVENTS.*.*", "$JS.FC.*.*.EVENTS.*.*")
CREATE = "CONSUMER.CREATE.EVENTS"


def test_a_prefix_is_judged_by_what_is_behind_it(start_server, connect, tmp_path):
    exports = ", ".join(f'{{service: "{subject}"}}' for subject in (f"$JS.API.{CREATE}", *SUBJECTS))
    imports = ", ".join(f'{{service: {{account: FEED, subject: "{subject}"}}}}' for subject in SUBJECTS)
    server = start_server(
        f"""accounts {{
          FEED {{ jetstream: enabled, users: [{{user: feed, password: pw}}], exports: [{exports}, {{stream: "in.>"}}] }}
          MINE {{ jetstream: enabled, users: [{{user: mine, password: pw}}]
                  imports: [{{service: {{account: FEED, subject: "$JS.API.{CREATE}"}}, to: "$JS.feed.API.{CREATE}"}}
                            {imports}, {{stream: {{account: FEED, subject: "in.>"}}}}] }} }}""",
        domain="hub",
    )
    feed, mine = connect(server.url, "feed", "pw"), connect(server.url, "mine", "pw")
    feed.add_stream("EVENTS", subjects=["events"])
    mine.add_stream("LOCAL", subjects=["local"])
    mine.add_stream("IMPORTED", mirror={"name": "EVENTS", "external": {"api": "$JS.feed.API", "deliver": "in"}})
    mine.add_stream("OWN", sources=[{"name": "LOCAL", "external": {"api": "$JS.hub.API"}}])
    feed.publish("events")
    mine.publish("local", 5)
    mine.wait_for_count("IMPORTED", LOAD)
    origins = [{"api_prefix": "$JS.feed.API", "user": "feed", "password": "pw"}]
    step = {"servers": server.url, "user": "mine", "password": "pw", "origins": origins}
    (result,) = ansible.tasks(tmp_path, [{"leafwright.nats.source_progress": step}])
    imported, own = result["links"]
    assert (imported["verdict"], imported["history"]) == ("caught_up", "whole")
    assert (own["cause"], "$JS.hub.API" in own["reason"], mine.count("OWN")) == ("own_domain", True, 0)


@pytest.mark.parametrize("version", ["2.11.11", pytest.param("2.10.26", marks=pytest.mark.matrix)])
def test_a_stall_that_only_the_copys_login_sees_is_caught_or_warned_of(start_server, connect, tmp_path, version):
    server = start_server(
        f"""accounts {{
          FEED {{ jetstream: enabled, users: [{{user: feed, password: pw}}]
                  exports: [{{service: "$JS.API.{CREATE}"}}, {{stream: "in.>"}}] }}
          MINE {{ jetstream: enabled, users: [{{user: mine, password: pw}}]
                  imports: [{{service: {{account: FEED, subject: "$JS.API.{CREATE}"}}, to: "$JS.feed.API.{CREATE}"}}
                            {{stream: {{account: FEED, subject: "in.>"}}}}] }} }}""",
        version=version,
    )
    feed, mine = connect(server.url, "feed", "pw"), connect(server.url, "mine", "pw")
    feed.add_stream("EVENTS", subjects=["events"])
    mine.add_stream("COPY", sources=[{"name": "EVENTS", "external": {"api": "$JS.feed.API", "deliver": "in"}}])
    for number in range(LOAD):
        feed.publish("events", 1, first=number)
        if not number:
            # A source that begins behind a backlog shows its lag, and that alone would give the stall away.
            mine.wait_for_count("COPY", 1)
    step = {"servers": server.url, "user": "mine", "password": "pw", "wait": 1}
    (result,) = ansible.tasks(tmp_path, [{"leafwright.nats.source_progress": step}])
    (link,) = result["links"]
    assert 0 < mine.count("COPY") < LOAD
    if version == "2.10.26":
        assert (link["verdict"], "proves little" in link["warnings"][0]) == ("connected", True)
    else:
        assert (link["cause"], [one["purpose"] for one in link["missing"]]) == ("missing_grant", ["flow_control"])
