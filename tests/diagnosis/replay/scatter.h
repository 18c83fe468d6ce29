/* How much longer or shorter than usual healthy work takes. */
#pragma once

enum { MAX_SCATTERED_RANKS = 8 };

/* Draws the next step's scatter. */
void scatter_next_step(void);

/* The factor on all of a rank's work in this step. */
double scatter_of_rank(int rank);

/* A further factor, for one phase. */
double scatter_of_phase(void);
