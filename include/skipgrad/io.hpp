#pragma once

// Checkpoints, PyTorch weights and .npy files. This header needs nlohmann/json.

#include "skipgrad/io/checkpoint.hpp"
#include "skipgrad/io/npy.hpp"
#include "skipgrad/io/weights.hpp"
