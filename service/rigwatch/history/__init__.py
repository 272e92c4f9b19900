"""A rig's past as named time series, whatever analysis produced them.

```text
series     which series an event holds; the only module here that knows an analysis's fields
bands      the summary of a run of windows: each series' mean, least and greatest value
protocol   `History`, and the `HistoryRange` that a query returns
memory     `MemoryHistory`, for reports. The daemon's `SqliteHistory` is in `io.state.history`
```
"""
