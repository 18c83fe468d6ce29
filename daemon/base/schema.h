#pragma once

/* Of the JSON snapshot, which the daemon writes and the tool reads. */
enum { SNAPSHOT_SCHEMA_VERSION = 1 };
