#pragma once

/* The PEM file of the certificate authorities that this host trusts, or NULL if it has none in a usual place. */
const char *authorities_find_file(void);
