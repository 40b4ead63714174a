// Writes classic BPF from its end to its start, so that the target of every jump is already known.
#pragma once

#include <linux/filter.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

namespace sampan::security {

class BpfAssembler {
public:
    // An instruction, by its place from the end. Each method returns the start of what it wrote.
    using Label = std::size_t;

    Label verdict(std::uint32_t value) {
        const auto [known, is_new] = verdicts_.try_emplace(value);
        if (is_new) known->second = emit(BPF_STMT(BPF_RET | BPF_K, value));
        return known->second;
    }

    // Loads a word of seccomp_data.
    Label load(std::uint32_t offset, Label next) {
        return emit_before(next, BPF_STMT(load_word, offset));
    }

    Label mask(std::uint32_t bits, Label next) {
        return emit_before(next, BPF_STMT(BPF_ALU | BPF_AND | BPF_K, bits));
    }

    // `test` is BPF_JEQ, BPF_JGE or BPF_JGT.
    Label branch(std::uint16_t test, std::uint32_t value, Label yes, Label no) {
        yes = within_reach(yes);
        no = within_reach(no);
        return emit({.code = static_cast<std::uint16_t>(BPF_JMP | test | BPF_K),
                     .jt = static_cast<std::uint8_t>(distance_to(yes)),
                     .jf = static_cast<std::uint8_t>(distance_to(no)),
                     .k = value});
    }

    std::vector<sock_filter> program() const { return {reversed_.rbegin(), reversed_.rend()}; }

private:
    static constexpr std::uint16_t load_word = BPF_LD | BPF_W | BPF_ABS;

    Label emit(sock_filter step) {
        reversed_.push_back(step);
        return reversed_.size();
    }

    Label emit_before(Label next, sock_filter step) {
        if (distance_to(next) > 0) jump(next);
        return emit(step);
    }

    std::uint32_t distance_to(Label target) const {
        return static_cast<std::uint32_t>(reversed_.size() - target);
    }

    Label jump(Label target) { return emit(BPF_STMT(BPF_JMP | BPF_JA, distance_to(target))); }

    // A branch skips 255 instructions at most, of which one may be the relay for its other side.
    Label within_reach(Label target) {
        Label& nearest = relays_.try_emplace(target, target).first->second;
        if (distance_to(nearest) >= UINT8_MAX) nearest = jump(target);
        return nearest;
    }

    std::vector<sock_filter> reversed_;
    std::map<std::uint32_t, Label> verdicts_;
    std::map<Label, Label> relays_;
};

}  // namespace sampan::security
