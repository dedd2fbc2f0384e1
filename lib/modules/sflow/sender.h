#pragma once

#include "weir/base/unique_fd.h"
#include "weir/modules/sflow/datagram.h"

namespace weir::sflow {

// Packs samples into datagrams, and sends them through the kernel. It never waits: what the kernel does not
// take is counted. Belongs to one thread.
class Sender {
 public:
  Sender(Endpoint collector, std::optional<Address> agent) : collector_(collector), chosen_agent_(agent) {}

  template <class Sample>
  void add(const Sample& sample) {
    encoded_.clear();
    encode(sample, encoded_);
    if (samples_.size() + encoded_.size() > kMostSampleBytes) flush();
    samples_ += encoded_;
    ++header_.samples;
  }

  void flush();

  uint64_t sent() const { return sent_; }  // datagrams
  uint64_t failed() const { return failed_; }
  // The errno of a recent failure, or 0. The kernel tells of a closed port only with a later datagram.
  int error() const { return std::chrono::steady_clock::now() < error_ends_ ? error_ : 0; }

 private:
  // With its headers, a datagram fits the smallest MTU of IPv6.
  static constexpr size_t kMostSampleBytes = 1280 - 40 - 8 - 40;

  bool connect_socket();
  bool send_datagram();
  void note_error();

  const Endpoint collector_;
  const std::optional<Address> chosen_agent_;
  const Deadline started_ = std::chrono::steady_clock::now();
  UniqueFd socket_;
  DatagramHeader header_;
  Bytes samples_;
  Bytes encoded_;
  uint64_t sent_ = 0;
  uint64_t failed_ = 0;
  int error_ = 0;
  Deadline error_ends_;
};

}  // namespace weir::sflow
