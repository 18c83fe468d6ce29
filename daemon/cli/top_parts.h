/* The panel of where requests' time goes. */
#pragma once

#include "cli/top_list.h"

panel panel_parts;
