// System calls later than Linux 4.19. Whether the kernel has one is learnt by trying it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

#include "arch/later_calls.hpp"

namespace sampan {

// Names a call of arch/later_calls.hpp; any other name does not compile.
class LaterCall {
public:
    consteval LaterCall(const char* name) : number_(arch::later_call_number(name)) {
        if (number_ == 0) throw "not a later system call";
    }
    std::uint32_t number() const { return number_; }

private:
    std::uint32_t number_;
};

namespace detail {
std::optional<long> make_later_call(LaterCall call, const std::array<long, 6>& arguments);

template <typename Argument>
long as_register(Argument argument) {
    if constexpr (std::is_pointer_v<Argument> || std::is_null_pointer_v<Argument>) {
        return reinterpret_cast<long>(argument);
    } else {
        return static_cast<long>(argument);
    }
}
}  // namespace detail

// The call's result, with errno set if it is negative. Nothing if the kernel lacks the call or an
// outer seccomp filter forbids it: only then may the caller fall back.
template <typename... Arguments>
std::optional<long> later_call(LaterCall call, Arguments... arguments) {
    return detail::make_later_call(call, {detail::as_register(arguments)...});
}

// Asks with arguments that are sure to be refused.
bool kernel_has(LaterCall call);

}  // namespace sampan
