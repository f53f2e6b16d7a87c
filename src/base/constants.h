/* Mathematical constants, which ISO C does not define. */
#ifndef OSC_BASE_CONSTANTS_H
#define OSC_BASE_CONSTANTS_H

#define OSC_PI 3.14159265358979323846
#define OSC_SQRT2 1.41421356237309504880

#endif
