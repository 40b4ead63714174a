#include "runtime/cli/summary.hpp"

namespace sampan::cli {

Summary::Summary(const container::Container& container, std::string its_owner)
    : id(container.id()),
      status(container.status()),
      pid(status == container::Status::stopped ? 0 : container.record.init.pid),
      record(container.record),
      owner(std::move(its_owner)) {}

json::Data Summary::as_json() const {
    json::Data data = json::object({{"ociVersion", spec::oci_version},
                                    {"id", id},
                                    {"pid", pid},
                                    {"status", name_of(status)},
                                    {"bundle", record.bundle},
                                    {"rootfs", record.rootfs},
                                    {"created", record.created}});
    if (!record.annotations.empty()) data.add("annotations", json::object_of(record.annotations));
    data.add("owner", owner);
    return data;
}

}  // namespace sampan::cli
