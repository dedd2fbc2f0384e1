#include "bench/looped_run.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <fstream>
#include <thread>

#include "bench/measure.h"
#include "bench/pipeline/clash_workload.h"
#include "weir/client/client.h"
#include "weir/packet/checksum.h"

namespace weir::bench {
namespace {

constexpr const char* kLoopedPorts = "ports: [{name: in, device: net_pcap0}]\n";

uint64_t number_behind(const std::string& json, std::string_view before) {
  const size_t at = json.find(before);
  if (at == std::string::npos) throw Error(fmt::format("no {} in the reply {:.80}", before, json));
  return std::strtoull(json.c_str() + at + before.size(), nullptr, 10);
}

std::string read_telemetry(int socket) {
  std::string reply(16 << 10, '\0');
  const ssize_t size = read(socket, reply.data(), reply.size());
  if (size <= 0) throw Error("a DPDK program has stopped answering");
  reply.resize(size);
  return reply;
}

}  // namespace

std::unique_ptr<LoopedRun> LoopedRun::weir(const Setup& setup, const std::string& policy) {
  std::unique_ptr<LoopedRun> run(new LoopedRun);
  run->is_weir_ = true;
  const std::string rules = run->directory_.path("rules.yaml");
  std::ofstream(rules) << kLoopedPorts << policy;
  run->start("weir", setup, {"--config", rules, "--control", run->directory_.path("control")});
  return run;
}

std::unique_ptr<LoopedRun> LoopedRun::testpmd(const Setup& setup, std::string_view mode, unsigned burst) {
  std::unique_ptr<LoopedRun> run(new LoopedRun);
  constexpr unsigned kBytesInCapture = 16 + 64;
  const size_t buffers = (std::filesystem::file_size(setup.capture) / kBytesInCapture + 8192) * setup.workers;
  run->start("dpdk-testpmd", setup,
             {fmt::format("--forward-mode={}", mode), fmt::format("--burst={}", burst), "--mbcache=512",
              fmt::format("--total-num-mbufs={}", buffers), fmt::format("--nb-cores={}", setup.workers),
              fmt::format("--rxq={}", setup.workers), fmt::format("--txq={}", setup.workers), "--no-flush-rx",
              "--no-mlockall", "--auto-start", "--stats-period=3600"});
  return run;
}

void LoopedRun::start(const std::string& program, const Setup& setup, const std::vector<std::string>& own) {
  std::string device = "--vdev=net_pcap0,infinite_rx=1";
  for (unsigned queue = 0; queue < setup.workers; ++queue) device += ",rx_pcap=" + setup.capture;
  std::vector<std::string> command = {
      program,
      device,
      "--no-pci",
      "--iova-mode=va",
      "--log-level=error",
      fmt::format("--lcores=0@{0},1@{1}{2}", core_number(0), core_number(1),
                  setup.workers > 1 ? fmt::format(",2@{}", core_number(0)) : "")};
  if (setup.huge_pages) {
    command.emplace_back("--in-memory");
  } else {
    command.insert(command.end(), {"--no-huge", "--no-shconf", "-m512"});
  }
  command.insert(command.end(), {"--file-prefix=bench", "--"});
  command.insert(command.end(), own.begin(), own.end());
  child_.emplace(command, "", std::vector<std::string>{"RUNTIME_DIRECTORY=" + directory_.path()});

  sockaddr_un address{.sun_family = AF_UNIX};
  directory_.path("dpdk/bench/dpdk_telemetry.v2").copy(address.sun_path, sizeof address.sun_path - 1);
  for (const Stopwatch watch; !telemetry_ || read_counters().received == 0;) {
    if (watch.seconds() > 30) throw Error(fmt::format("{} did not start: {}", program, child_->output()));
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    if (telemetry_) continue;
    UniqueFd attempt(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
    if (connect(attempt.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) continue;
    read_telemetry(attempt.get());
    telemetry_ = std::move(attempt);
  }
  take_turn();
}

// The driver's own counters, so both programs are read alike.
LoopedRun::Reading LoopedRun::read_counters() {
  constexpr std::string_view kRequest = "/ethdev/stats,0";
  if (send(telemetry_.get(), kRequest.data(), kRequest.size(), MSG_NOSIGNAL) < 0)
    throw Error("a DPDK program has ended: " + child_->output());
  const std::string reply = read_telemetry(telemetry_.get());
  if (reply.find("ipackets") == std::string::npos) return {};
  return {number_behind(reply, R"("ipackets":)"), number_behind(reply, R"("opackets":)")};
}

void LoopedRun::apply(const std::string& policy) {
  child_->signal(SIGCONT);
  client::Client(directory_.path("control"))
      .command("apply", {{"file", directory_.path("rules.yaml")}, {"text", kLoopedPorts + policy}});
  child_->signal(SIGSTOP);
}

double LoopedRun::take_turn() {
  child_->signal(SIGCONT);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  const uint64_t before = read_counters().received;
  const Stopwatch watch;
  std::this_thread::sleep_for(std::chrono::milliseconds(80));
  const uint64_t packets = read_counters().received - before;
  const double mpps = static_cast<double>(packets) / watch.seconds() / 1e6;
  child_->signal(SIGSTOP);
  return mpps;
}

std::string LoopedRun::ask(std::string_view command) {
  child_->signal(SIGCONT);
  std::string answer =
      client::Client(directory_.path("control")).command(command, {{"format", "json"}}).output;
  child_->signal(SIGSTOP);
  return answer;
}

void LoopedRun::check(bool sends) {
  child_->signal(SIGCONT);
  const Reading reading = read_counters();
  if (sends ? reading.sent < reading.received * 99 / 100 : reading.sent != 0)
    throw Error(fmt::format("{} of {} packets were sent", reading.sent, reading.received));
  if (is_weir_) {
    const std::string stats =
        client::Client(directory_.path("control")).command("stats", {{"format", "json"}}).output;
    if (number_behind(stats, R"("default":{"packets":)") != 0 ||
        number_behind(stats, sends ? R"("drop":{"packets":)" : R"("pass":{"packets":)") != 0)
      throw Error("some packets did not get their rule's verdict");
  }
  child_->signal(SIGSTOP);
}

void LoopedRun::check_answers() {
  child_->signal(SIGCONT);
  const Reading reading = read_counters();
  const std::string stats =
      client::Client(directory_.path("control")).command("stats", {{"format", "json"}}).output;
  const uint64_t dropped = number_behind(stats, R"("drop":{"packets":)");
  if (std::min(reading.sent, dropped) < reading.received * 99 / 100)
    throw Error(
        fmt::format("of {} packets, {} were dropped and {} sent", reading.received, dropped, reading.sent));
  child_->signal(SIGSTOP);
}

std::string write_capture(const std::string& file, std::span<const Header> headers, uint8_t tcp_flags) {
  std::vector<Bytes> frames;
  for (const Header& header : headers) {
    Bytes& frame =
        frames.emplace_back(clash_frame({header.src, header.dst, header.src_port, header.dst_port}, 64));
    frame[23] = static_cast<char>(header.protocol);
    if (header.protocol == IPPROTO_TCP) store_be16(&frame[46], 0x5000 | tcp_flags);
    seal_ipv4_header(reinterpret_cast<uint8_t*>(&frame[14]));
  }
  return write_frames(file, frames);
}

std::string write_frames(const std::string& file, std::span<const Bytes> frames) {
  std::ofstream out(file, std::ios::binary);
  const auto put = [&](std::initializer_list<uint32_t> words) {
    out.write(reinterpret_cast<const char*>(words.begin()), static_cast<std::streamsize>(4 * words.size()));
  };
  put({0xa1b2c3d4, 0x00040002, 0, 0, 65535, 1});
  for (const Bytes& frame : frames) {
    const auto size = static_cast<uint32_t>(frame.size());
    put({0, 0, size, size});
    out << frame;
  }
  if (!out.flush()) throw Error("cannot write " + file);
  return file;
}

TurnResults take_turns(const std::vector<LoopedRun*>& runs, unsigned rounds) {
  std::vector<std::vector<double>> rates(runs.size());
  std::vector<std::vector<double>> shares(runs.size());
  for (unsigned round = 0; round < rounds; ++round) {
    for (size_t i = 0; i < runs.size(); ++i) {
      rates[i].push_back(runs[i]->take_turn());
      shares[i].push_back(rates[i].back() / rates[0].back());
    }
  }
  TurnResults results;
  for (size_t i = 0; i < runs.size(); ++i) {
    results.mpps.push_back(median(rates[i]));
    results.shares.push_back(median(shares[i]));
  }
  return results;
}

}  // namespace weir::bench
