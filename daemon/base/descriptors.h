/* Getting a process's descriptors ready, at its start. */
#pragma once

/* Up to the hard limit. The usual soft one is 1,024. */
void descriptors_raise_limit(void);

/* Else a file of ours would take the number of a closed standard stream. A program that we execute finds
 * it closed again. */
void descriptors_fill_closed_streams(void);
