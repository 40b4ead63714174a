// The table of commands. Each is defined in the file of its name.
#include <algorithm>
#include <array>

#include "runtime/cli/command.hpp"

namespace sampan::cli {

extern const Command check_command;
extern const Command checkpoint_command;
extern const Command completion_command;
extern const Command create_command;
extern const Command delete_command;
extern const Command events_command;
extern const Command exec_command;
extern const Command features_command;
extern const Command kill_command;
extern const Command list_command;
extern const Command pause_command;
extern const Command pool_command;
extern const Command ps_command;
extern const Command restore_command;
extern const Command resume_command;
extern const Command run_command;
extern const Command spec_command;
extern const Command start_command;
extern const Command state_command;
extern const Command update_command;

std::span<const Command* const> commands() {
    static constexpr std::array all{
        // clang-format off
        &check_command,
        &checkpoint_command,
        &completion_command,
        &create_command,
        &delete_command,
        &events_command,
        &exec_command,
        &features_command,
        &kill_command,
        &list_command,
        &pause_command,
        &pool_command,
        &ps_command,
        &restore_command,
        &resume_command,
        &run_command,
        &spec_command,
        &start_command,
        &state_command,
        &update_command,
        // clang-format on
    };
    return all;
}

const Command* find_command(std::string_view name) {
    const auto found = std::ranges::find(commands(), name, &Command::name);
    return found != commands().end() ? *found : nullptr;
}

}  // namespace sampan::cli
