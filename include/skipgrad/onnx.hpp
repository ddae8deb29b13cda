#pragma once

// ONNX models in and out. This header needs protozero; the CMake target is skipgrad::onnx.

#include "skipgrad/onnx/export.hpp"
#include "skipgrad/onnx/import.hpp"
