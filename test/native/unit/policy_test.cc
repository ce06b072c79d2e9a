// Options, rules and reasons, as a program without Node uses them.
#include <doctest/doctest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>

#include "fabric/os/socket_address.h"
#include "socket/memory_allowance.h"
#include "socket/profile.h"
#include "socket/reasons.h"
#include "socket/rules/file.h"
#include "socket/variables.h"

namespace sdp::sockets {
namespace {

std::optional<BadVariable> readFrom(std::map<std::string, std::string> variables, Options& options) {
  return readVariables([&](const char* name) { return variables[name]; }, options);
}

TEST_CASE("policy: variables reach the profile") {
  Options options;
  CHECK_FALSE(makeProfile(options).fallbackDelayRaised);
  REQUIRE_FALSE(readFrom({{"SDP_TRANSPORTS", " TCP, shm\r"},
                          {"SDP_FALLBACK_DELAY", "21"},
                          {"SDP_ALLOW_USERS", "1, 2"},
                          {"SDP_UNIX_PATHS", "True"},
                          {"SDP_DIRECTORY", "shared"},
                          {"SDP_TOS", " "},
                          {"SDP_RULES", "own.conf"},
                          {"LIBSDP_CONFIG_FILE", "libsdp.conf"}},
                         options));
  const Profile profile = makeProfile(options);
  CHECK(profile.transports == Transports{.shm = true, .tcp = true});
  CHECK(profile.fallbackDelay == std::chrono::milliseconds(21));
  CHECK(profile.fallbackDelayRaised);
  CHECK(profile.allowUsers == std::vector<uint32_t>{1, 2});
  CHECK(profile.unixPaths);
  CHECK(profile.directory == (std::filesystem::current_path() / "shared").string());
  CHECK(options.rules.path == "own.conf");
}

TEST_CASE("policy: a bad variable is named, with its value") {
  const auto check = [](const std::string& name, const char* text, const char* rest, bool wrongType) {
    Options options;
    const std::optional<BadVariable> bad = readFrom({{name, text}}, options);
    REQUIRE(bad);
    CHECK(bad->message == "The sdp-net option " + name + " must be " + rest);
    CHECK(bad->wrongType == wrongType);
  };
  check("SDP_TOS", "256", "an integer from 0 to 255. Received 256", false);
  check("SDP_TOS", "18446744073709551617", "an integer from 0 to 255. Received 18446744073709551617", false);
  check("SDP_TOS", "-1\x1b", "an integer from 0 to 255. Received '-1\\u{1b}'", true);
  check("SDP_UNIX_PATHS", "yes", "true or false. Received 'yes'", true);
  check("SDP_TRANSPORTS", ",", "a list of one or more of shm, rdma, tcp. Received ','", false);
  check("SDP_ALLOW_USERS", "1,no-such-user",
        "a list of users of this host, by name or id, or *. Received 'no-such-user'", false);
}

TEST_CASE("policy: rules narrow a profile's transports") {
  Profile profile = makeProfile({});
  profile.rules = parseRules("f", "use tcp client nginx *:80\nuse sdp client redis-* 192.0.2.0/25:*").rules;
  profile.programs = {"redis-cli"};
  const auto forClient = [&](const char* ip) {
    return profile.transportsFor(Role::kClient, *parseAddress(ip, 80));
  };
  CHECK(forClient("192.0.2.127") == Transports{.shm = true, .rdma = true});
  CHECK(forClient("192.0.2.128") == profile.transports);
  profile.transports = {.tcp = true};
  CHECK(forClient("192.0.2.1") == Transports{.shm = true, .rdma = true});
  profile.transports = {.shm = true};
  profile.programs = {"nginx"};
  CHECK(forClient("192.0.2.1") == Transports{.tcp = true});
}

TEST_CASE("policy: a refused rule file has no rules, and a message that is safe to print") {
  const LoadedRules loaded = parseRules("f", "use tcp client * *:80\r\nuse \x1b\xc2\x9b client * *:*");
  CHECK(!loaded.rules);
  CHECK(loaded.error == "Rule file f, line 2: expected sdp, tcp or both, found \"\\u{1b}\\u{9b}\"");
}

TEST_CASE("policy: the memory limit of either version of cgroups is found, and what is left of it") {
  const auto top = std::filesystem::temp_directory_path() / ("sdp-cgroup-" + std::to_string(getpid()));
  const auto put = [&](const char* name, const char* text) {
    std::filesystem::create_directories((top / name).parent_path());
    std::ofstream(top / name) << text;
  };
  const auto limitOf = [&](const char* membership) {
    put("cgroup", membership);
    return MemoryLimits(Cgroups((top / "cgroup").c_str(), top)).allowance();
  };
  put("app/memory.max", "max\n");
  CHECK(limitOf("0::/app\n") == limitOf(""));
  put("app/memory.high", "2000\n");
  CHECK(limitOf("0::/app\n") == 2000);
  put("memory/memory.limit_in_bytes", "5000\n");
  put("memory/app/memory.limit_in_bytes", "3000\n");
  CHECK(limitOf("5:cpu:/\n4:memory:/app\n0::/\n") == 3000);
  CHECK(limitOf("4:memory:/docker/unmounted\n") == 5000);
  put("app/memory.max", "1000\n");
  CHECK(limitOf("0::/app/worker\n") == 1000);
  put("app/memory.current", "900\n");
  put("app/memory.stat", "anon 500\ninactive_file 100\nactive_file 200\n");
  CHECK(MemoryLimits(Cgroups((top / "cgroup").c_str(), top)).room().left == 400);

  const auto hasQuota = [&](const char* membership) {
    put("cgroup", membership);
    return Cgroups((top / "cgroup").c_str(), top).hasCpuQuota();
  };
  put("app/cpu.max", "max 100000\n");
  put("cpu/app/cpu.cfs_quota_us", "-1\n");
  CHECK_FALSE(hasQuota("3:cpu,cpuacct:/app\n0::/app\n"));
  put("cpu/app/cpu.cfs_quota_us", "50000\n");
  CHECK(hasQuota("4:cpuset:/\n3:cpu,cpuacct:/app\n"));
  put("app/cpu.max", "50000 100000\n");
  CHECK(hasQuota("0::/app/worker\n"));
  std::filesystem::remove_all(top);
}

TEST_CASE("policy: a cause without words of its own is a system error") {
  CHECK(std::string(reasonFor(Cause::kPassedOn).code) == "SDP_PASSED_ON");
  CHECK(std::string(reasonFor(Cause::kProtocol).code) == "SDP_SYSTEM_ERROR");
  CHECK(std::string(reasonFor(Cause::kNone).code) == "SDP_SYSTEM_ERROR");
}

}  // namespace
}  // namespace sdp::sockets
