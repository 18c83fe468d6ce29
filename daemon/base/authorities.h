#pragma once

/* The PEM file of the certificate authorities that this host trusts, or NULL if it has none in a usual place. */
const char *authorities_find_file(void);

/* That file, if libcurl's own is missing here; else NULL. The wheel's libcurl was built for Debian, and other
 * distributions keep their authorities elsewhere. */
const char *authorities_replacing(const char *built_in);
