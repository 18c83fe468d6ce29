/* The step loop. Both calls return when the process is asked to stop. */
#pragma once

/* The part of each request that this process serves. */
enum role { WHOLE, PREFILL, DECODE };

/* For rank 0, or an engine with no ranks. It cancels the requests that are left. */
void engine_serve(enum role role);

/* For the other ranks, which record no requests and no scheduler state. */
void engine_follow(void);
