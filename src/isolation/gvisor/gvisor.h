/* The gvisor tier: runsc, nested in the namespace tier. Its other side is in ferry/gvisor/. */
#pragma once

#define GVISOR_NAME "gVisor"
#define GVISOR_WORD "gvisor" /* the ferry's first argument */
#define RUNSC_PATH "/run/cordon/runsc"
#define MEND_PATH "/run/cordon/mend.so" /* see ferry/gvisor/mend.c */
