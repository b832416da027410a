// The size of an exported filter's state. folder.py supplies the whole filter as "generated.h".
#include "generated.h"

int64_t bytes_in_state(void) { return sizeof(Live); }
