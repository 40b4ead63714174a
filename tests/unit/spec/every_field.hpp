// A config that sets every field of runtime-spec 1.3.0's schema for Linux, each to a value that is
// not its default.
#pragma once

#include <string_view>

namespace sampan::test {

inline constexpr std::string_view every_field = R"({
  "ociVersion": "1.2.1",
  "hostname": "junk",
  "domainname": "harbour.example",
  "annotations": {"a.b": "c"},
  "root": {"path": "image", "readonly": true},
  "hooks": {
    "prestart": [{"path": "/1", "args": ["a1"], "env": ["E=1"], "timeout": 1}],
    "createRuntime": [{"path": "/2", "args": ["a2"], "env": ["E=2"], "timeout": 2}],
    "createContainer": [{"path": "/3", "args": ["a3"], "env": ["E=3"], "timeout": 3}],
    "startContainer": [{"path": "/4", "args": ["a4"], "env": ["E=4"], "timeout": 4}],
    "poststart": [{"path": "/5", "args": ["a5"], "env": ["E=5"], "timeout": 5}],
    "poststop": [{"path": "/6", "args": ["a6"], "env": ["E=6"], "timeout": 6}]
  },
  "mounts": [{
    "source": "data", "destination": "/data", "type": "bind", "options": ["nosuid"],
    "uidMappings": [{"containerID": 11, "hostID": 12, "size": 13}],
    "gidMappings": [{"containerID": 14, "hostID": 15, "size": 16}]
  }],
  "process": {
    "args": ["sail"], "commandLine": "sail.exe", "cwd": "/deck", "env": ["WIND=east"],
    "terminal": true, "consoleSize": {"height": 24, "width": 80},
    "user": {"uid": 21, "gid": 22, "umask": 23, "additionalGids": [24], "username": "ann"},
    "capabilities": {
      "bounding": ["CAP_CHOWN"], "permitted": ["CAP_DAC_OVERRIDE"],
      "effective": ["CAP_DAC_READ_SEARCH"], "inheritable": ["CAP_FOWNER"], "ambient": ["CAP_FSETID"]
    },
    "apparmorProfile": "armour", "selinuxLabel": "u:r:t:s0", "oomScoreAdj": -25,
    "ioPriority": {"class": "IOPRIO_CLASS_BE", "priority": 6}, "noNewPrivileges": true,
    "scheduler": {
      "policy": "SCHED_DEADLINE", "nice": -3, "priority": 0, "flags": ["SCHED_FLAG_RECLAIM"],
      "runtime": 31, "deadline": 32, "period": 33
    },
    "rlimits": [{"type": "RLIMIT_NPROC", "soft": 34, "hard": 35}],
    "execCPUAffinity": {"initial": "1", "final": "2-3"}
  },
  "linux": {
    "devices": [
      {"type": "b", "path": "/dev/x", "fileMode": 384, "major": 41, "minor": 42, "uid": 43, "gid": 44}
    ],
    "netDevices": {"eth9": {"name": "eth0"}},
    "uidMappings": [{"containerID": 0, "hostID": 1000, "size": 100}],
    "gidMappings": [{"containerID": 0, "hostID": 2000, "size": 200}],
    "namespaces": [
      {"type": "network", "path": "/run/netns/a"},
      {"type": "user"}, {"type": "uts"}, {"type": "mount"}, {"type": "time"}
    ],
    "resources": {
      "unified": {"memory.high": "51"},
      "devices": [{"allow": true, "type": "c", "major": 52, "minor": 53, "access": "w"}],
      "pids": {"limit": 54},
      "blockIO": {
        "weight": 55, "leafWeight": 56,
        "weightDevice": [{"major": 57, "minor": 58, "weight": 59, "leafWeight": 60}],
        "throttleReadBpsDevice": [{"major": 61, "minor": 62, "rate": 63}],
        "throttleWriteBpsDevice": [{"major": 64, "minor": 65, "rate": 66}],
        "throttleReadIOPSDevice": [{"major": 67, "minor": 68, "rate": 69}],
        "throttleWriteIOPSDevice": [{"major": 70, "minor": 71, "rate": 72}]
      },
      "cpu": {
        "cpus": "0-1", "mems": "0", "period": 73, "quota": 75, "burst": 74, "realtimePeriod": 77,
        "realtimeRuntime": 76, "shares": 78, "idle": 1
      },
      "hugepageLimits": [{"pageSize": "2MB", "limit": 79}],
      "memory": {
        "kernel": 80, "kernelTCP": 81, "limit": 83, "reservation": 82, "swap": 84, "swappiness": 85,
        "disableOOMKiller": true, "useHierarchy": true, "checkBeforeUpdate": true
      },
      "network": {"classID": 86, "priorities": [{"name": "lo", "priority": 87}]},
      "rdma": {"mlx5_1": {"hcaHandles": 88, "hcaObjects": 89}}
    },
    "cgroupsPath": "/fleet/junk",
    "rootfsPropagation": "rslave",
    "seccomp": {
      "defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": 91, "flags": ["SECCOMP_FILTER_FLAG_LOG"],
      "listenerPath": "/run/agent", "listenerMetadata": "hello", "architectures": ["SCMP_ARCH_MIPSEL"],
      "syscalls": [{
        "names": ["kill"], "action": "SCMP_ACT_TRACE", "errnoRet": 92,
        "args": [{"index": 5, "value": 93, "valueTwo": 94, "op": "SCMP_CMP_MASKED_EQ"}]
      }]
    },
    "sysctl": {"net.ipv4.ip_forward": "1"},
    "maskedPaths": ["/masked"],
    "readonlyPaths": ["/fixed"],
    "mountLabel": "u:o:t:s0:c1,c2",
    "intelRdt": {
      "closID": "gold", "schemata": ["L2:0=f"], "l3CacheSchema": "L3:0=3", "memBwSchema": "MB:0=20",
      "enableMonitoring": true
    },
    "memoryPolicy": {"mode": "MPOL_BIND", "nodes": "1", "flags": ["MPOL_F_STATIC_NODES"]},
    "personality": {"domain": "LINUX32", "flags": []},
    "timeOffsets": {
      "boottime": {"secs": 95, "nanosecs": 96}, "monotonic": {"secs": -97, "nanosecs": 98}
    }
  }
})";

}  // namespace sampan::test
