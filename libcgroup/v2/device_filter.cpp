#include "libcgroup/v2/device_filter.hpp"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <cstring>

#include "arch/linux/error.hpp"

namespace sampan::cgroup::v2 {
namespace {

constexpr std::string_view program_name = "sampan_devices";

// The context's first word holds the device's type in its low half, and the access in its high.
constexpr std::uint32_t type_bits = 0xffff;
constexpr unsigned access_shift = 16;

class Assembler {
public:
    // Goes on to the next rule if the masked field compares with `value` as `jump` says.
    void skip_if(std::size_t field, std::uint32_t mask, int jump, std::uint32_t value) {
        emit(BPF_LDX | BPF_MEM | BPF_W, BPF_REG_2, 0);
        code_.back().src_reg = BPF_REG_1;
        code_.back().off = static_cast<std::int16_t>(field);
        if (mask != UINT32_MAX) emit(BPF_ALU64 | BPF_AND | BPF_K, BPF_REG_2, mask);
        skips_.push_back(code_.size());
        emit(BPF_JMP | jump | BPF_K, BPF_REG_2, value);
    }

    void end_rule(bool allow) {
        emit(BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, allow ? 1 : 0);
        emit(BPF_JMP | BPF_EXIT, BPF_REG_0, 0);
        for (const std::size_t skip : std::exchange(skips_, {})) {
            code_[skip].off = static_cast<std::int16_t>(code_.size() - skip - 1);
        }
    }

    std::vector<bpf_insn> take() { return std::move(code_); }

private:
    void emit(int operation, unsigned target, std::uint32_t value) {
        bpf_insn& instruction = code_.emplace_back();
        instruction.code = static_cast<std::uint8_t>(operation);
        instruction.dst_reg = target & 0xfU;
        instruction.imm = static_cast<std::int32_t>(value);
    }

    std::vector<bpf_insn> code_;
    std::vector<std::size_t> skips_;
};

// The kernel wants every unused byte to be zero, which initialising a union does not promise.
bpf_attr blank_request() {
    bpf_attr request;
    std::memset(&request, 0, sizeof request);
    return request;
}

long bpf(bpf_cmd command, bpf_attr& request) {
    return retry([&] { return ::syscall(SYS_bpf, command, &request, sizeof request); });
}

std::uint64_t address_of(const void* data) { return reinterpret_cast<std::uintptr_t>(data); }

Fd load(const std::vector<bpf_insn>& code) {
    bpf_attr request = blank_request();
    request.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
    request.insns = address_of(code.data());
    request.insn_cnt = static_cast<std::uint32_t>(code.size());
    request.license = address_of("Apache-2.0");
    program_name.copy(request.prog_name, program_name.size());
    Fd program(bpf(BPF_PROG_LOAD, request));
    int code_of_failure = errno;
    // Before Linux 5.11, all of a user's programs together count against this small limit.
    rlimit old{};
    const rlimit ample{.rlim_cur = RLIM_INFINITY, .rlim_max = RLIM_INFINITY};
    if (!program && errno == EPERM && ::prlimit(0, RLIMIT_MEMLOCK, &ample, &old) == 0) {
        program = Fd(bpf(BPF_PROG_LOAD, request));
        code_of_failure = errno;
        check(::setrlimit(RLIMIT_MEMLOCK, &old), "restore the limit on locked memory");
    }
    if (program) return program;
    const bool is_missing = code_of_failure == ENOSYS || code_of_failure == EINVAL;
    fail_with(code_of_failure, "load the device filter{}",
              is_missing ? " (it needs CONFIG_CGROUP_BPF, or else the v1 devices controller)" : "");
}

long change_attachment(bpf_cmd command, const Fd& cgroup, const Fd& program) {
    bpf_attr request = blank_request();
    request.target_fd = static_cast<std::uint32_t>(cgroup.get());
    request.attach_bpf_fd = static_cast<std::uint32_t>(program.get());
    request.attach_type = BPF_CGROUP_DEVICE;
    // Cgroups below may add filters of their own, and every filter must agree.
    if (command == BPF_PROG_ATTACH) request.attach_flags = BPF_F_ALLOW_MULTI;
    return bpf(command, request);
}

bool is_ours(const Fd& program) {
    bpf_prog_info info{};
    bpf_attr request = blank_request();
    request.info.bpf_fd = static_cast<std::uint32_t>(program.get());
    request.info.info_len = sizeof info;
    request.info.info = address_of(&info);
    return bpf(BPF_OBJ_GET_INFO_BY_FD, request) == 0 && info.name == program_name;
}

// One that cannot be found stays attached, which can only deny more.
std::vector<Fd> earlier_filters(const Fd& cgroup) {
    std::array<std::uint32_t, 64> ids{};  // as many as a cgroup can have
    bpf_attr query = blank_request();
    query.query.target_fd = static_cast<std::uint32_t>(cgroup.get());
    query.query.attach_type = BPF_CGROUP_DEVICE;
    query.query.prog_ids = address_of(ids.data());
    query.query.prog_cnt = ids.size();
    std::vector<Fd> programs;
    if (bpf(BPF_PROG_QUERY, query) < 0) return programs;
    for (const std::uint32_t id : std::span(ids).first(query.query.prog_cnt)) {
        bpf_attr request = blank_request();
        request.prog_id = id;
        Fd program(bpf(BPF_PROG_GET_FD_BY_ID, request));
        if (program && is_ours(program)) programs.push_back(std::move(program));
    }
    return programs;
}

}  // namespace

std::vector<bpf_insn> compile_device_filter(const DevicePolicy& policy) {
    constexpr std::size_t kind = offsetof(bpf_cgroup_dev_ctx, access_type);
    Assembler program;
    for (const DeviceRule& rule : policy.exceptions) {
        const std::uint32_t type =
            rule.type == DeviceRule::Type::block ? BPF_DEVCG_DEV_BLOCK : BPF_DEVCG_DEV_CHAR;
        if (policy.allows_by_default) {
            program.skip_if(kind, rule.access << access_shift, BPF_JEQ, 0);
            program.skip_if(kind, type_bits, BPF_JNE, type);
        } else {
            const unsigned beyond = DeviceRule::any_access & ~rule.access;
            program.skip_if(kind, beyond << access_shift | type_bits, BPF_JNE, type);
        }
        if (rule.major) {
            program.skip_if(offsetof(bpf_cgroup_dev_ctx, major), UINT32_MAX, BPF_JNE, *rule.major);
        }
        if (rule.minor) {
            program.skip_if(offsetof(bpf_cgroup_dev_ctx, minor), UINT32_MAX, BPF_JNE, *rule.minor);
        }
        program.end_rule(!policy.allows_by_default);
    }
    program.end_rule(policy.allows_by_default);
    return program.take();
}

void attach_device_filter(const Node& node, const DevicePolicy& policy) {
    const Fd cgroup = node.open("", O_RDONLY | O_DIRECTORY);
    const std::vector<Fd> earlier = earlier_filters(cgroup);
    // The new before the old goes, so that there is no moment without a filter.
    if (!policy.allows_everything()) {
        const Fd program = load(compile_device_filter(policy));
        check(change_attachment(BPF_PROG_ATTACH, cgroup, program), "attach the device filter to {}",
              node.path());
    }
    for (const Fd& program : earlier) {
        check(change_attachment(BPF_PROG_DETACH, cgroup, program),
              "detach an old device filter from {}", node.path());
    }
}

}  // namespace sampan::cgroup::v2
