"""Everything under `state_dir`.

```text
fleet.sqlite              which layout is in use; locked by the one daemon
layout-1/shard-0/
    lease-7               names the shard's present owner
    state-7.sqlite        its journal, checkpoints, history and outboxes
    fitting-0             a thread's crash marker: it names the journal entry that is being fitted
members/                  the rigs that wildcards have admitted
outages.json              the outages whose end is yet to be announced
damaged/                  files that were found damaged, each with a report of what was lost
evidence/                 raw samples from around alerts
```
"""
