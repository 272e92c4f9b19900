"""The daemon: a supervisor, and the shards that it keeps running.

```text
config       the whole configuration, and the sinks that it asks for
supervisor   holds state_dir, serves the web app, and replaces a shard that stops answering
  reshard      moves rigs and queued messages when the number of shards changes
  fleet        the web app's view of all shards
  outages      `not_watched` for the rigs of a shard that cannot say so itself
  host         where shards run: `processes` on this machine, or a Dask `cluster`
shard        some rigs, with a database and an MQTT session. Its parts meet only in the database:
  intake       broker → journal, by `routing`
  fitting      journal → each rig's `pipeline` → outboxes, a `turn` at a time from the `line`
  delivery     outbox → sink
```
"""

from rigwatch.daemon.supervisor import running

__all__ = ["running"]
