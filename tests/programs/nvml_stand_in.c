/* A stand-in for libnvidia-ml.so.1, for machines with no GPU. The real pynvml drives it. */
#include <stdlib.h>

int nvmlInitWithFlags(unsigned flags) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = atoi(getenv("STAND_IN_GPUS")); return 0; }
