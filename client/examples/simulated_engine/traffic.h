/* Made-up clients, and the front end that takes their requests in. */
#pragma once

#include <stdint.h>

/* Queues or turns away every request that has arrived since the last call. */
void traffic_take_in(void);

/* One more, which arrives now. */
void traffic_send_long_prompt(uint32_t tokens);

uint32_t traffic_requests_begun(void);
