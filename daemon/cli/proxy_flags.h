/* The addresses of `proxy`, as people write them. */
#pragma once

#include "base/options.h"

enum { PROXY_ADDRESS_BYTES = 320 };

/* char[PROXY_ADDRESS_BYTES]: what base/address.h reads. A port alone is on loopback, and a URL loses its http://. */
option_parser proxy_parse_address;
