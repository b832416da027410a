/* The bootstrap filter (Gordon, Salmond and Smith 1993). */
#include "unguided.h"

#include "causal.h"
