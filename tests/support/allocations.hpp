#pragma once

/// How many times the test program has called operator new.
long allocations();

/// How many of those it has not given back.
long live_allocations();

/// How many bytes all of those calls asked for.
long long allocated_bytes();
