/* Things that go wrong now and then, for `infermeter explain` to find. */
#pragma once

/* There are none unless this is called. */
void incidents_start(void);

/* Lets one happen, if it is due. Call it between steps. */
void incidents_happen(void);
