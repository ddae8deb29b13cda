// The definitions of skipgrad::compiled, for any processor.

#include "skipgrad/skipgrad.hpp"
