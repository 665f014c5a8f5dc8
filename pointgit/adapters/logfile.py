"""Keep the line reader importable from here until `point_log` takes it from `records`."""

from pointgit.adapters.records import LogFile, LogLine

__all__ = ["LogFile", "LogLine"]
