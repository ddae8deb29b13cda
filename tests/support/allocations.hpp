#pragma once

/// How many times the test program has called operator new.
long allocations();
