// What nearly every test file includes, and the Makefile compiles once.
#include <nlohmann/json.hpp>

#include "arch/linux/error.hpp"
#include "tests/support/test.hpp"
