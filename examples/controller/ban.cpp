// Drops traffic from the given addresses and prefixes for ten minutes: from all of them, or from none.
#include <weir/client/client.h>

#include <cstdio>

int main(int argc, char** argv) {
  if (argc < 4) {
    std::fputs("usage: ban SOCKET STAGE PREFIX...\n", stderr);
    return 2;
  }
  char** const prefixes = argv + 3;
  try {
    weir::client::Batch batch;
    weir::client::Match match;
    for (char** prefix = prefixes; *prefix != nullptr; ++prefix) {
      match.clear().prefix(weir::Field::SrcIp, *prefix);
      // Banning a source again starts its ten minutes afresh and keeps its counters.
      batch.put(argv[2], {.name = *prefix,
                          .match = match.bytes(),
                          .verdict = weir::client::Verdict::Drop,
                          .ttl = std::chrono::minutes(10)});
    }
    const weir::client::Result result = weir::client::Client(argv[1]).commit(batch);
    for (const weir::client::ChangeError& error : result.errors) {
      std::fprintf(stderr, "%s: %s\n", prefixes[error.index], error.message.c_str());
    }
    return result.ok() ? 0 : 2;
  } catch (const weir::Error& error) {
    std::fprintf(stderr, "ban: %s\n", error.what());
    return 1;
  }
}
