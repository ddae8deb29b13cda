#pragma once

// Installing replaces this word by a hash of all the headers: see cmake/Fingerprint.cmake.
#if !defined(SKIPGRAD_FINGERPRINT)
#define SKIPGRAD_FINGERPRINT checkout
#endif
