#pragma once

/// How many times the test program has called operator new.
long allocations();

/// How many of those it has not given back.
long live_allocations();
