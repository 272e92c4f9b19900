"""The daemon: one supervising process, and the shards that it keeps running.

A shard is a group of rigs with its own process or Dask task, database and MQTT session.

```text
config              the whole configuration, and the sinks that it asks for
supervisor          locks state_dir, serves the web app, and starts the shards
  shard_supervisor    restarts one shard when it fails or stops answering
  host                where shards run: `processes` on this machine, or a Dask `cluster`
  fleet               the web app's view of all shards
  outages             `not_watched` alerts for the rigs of a shard that cannot raise them itself
  reshard             moves rigs and queued messages when the number of shards changes
shard               one shard's three stages, which share only its database
  intake              broker → journal, by `routing`
  fitting             journal → each rig's `pipeline` → outboxes and history, a `batch` at a time
  delivery            outbox → sink
check               `rigwatch check`, which tries a configuration and stores nothing
```
"""

from rigwatch.daemon.supervisor import running

__all__ = ["running"]
