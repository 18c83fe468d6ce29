#pragma once

/* The PEM file of the certificate authorities that this host trusts, if libcurl's own is missing here and the host has
 * one in a usual place; else NULL. The wheel's libcurl was built for Debian, and other distributions keep their
 * authorities elsewhere. */
const char *authorities_replacing(const char *built_in);
