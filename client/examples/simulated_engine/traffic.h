/* Made-up clients, and the front end that takes their requests in. */
#pragma once

#include <stdint.h>

/* Queues or turns away every request that has arrived since the last call. */
void traffic_take_in(void);

uint32_t traffic_requests_begun(void);
