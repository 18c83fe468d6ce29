/* What an Xid error means. */
#pragma once

/* An error that a program's own fault can cause says nothing against the card. */
enum xid_source { XID_OF_DEVICE, XID_OF_PROGRAM, XID_SOURCES };
extern const char *const XID_SOURCE_NAMES[XID_SOURCES];

enum xid_source xid_source(unsigned code);

/* A few words, or NULL for a rare one. */
const char *xid_meaning(unsigned code);
