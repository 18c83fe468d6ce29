#pragma once

#include "format/body.h"

/* Takes over a body, and gives it compressed, piece by piece. */
struct body *gzip_body(struct body *plain);
