#include "weir/pmd_afxdp/tap_reader.h"

#include <rte_mbuf.h>
#include <unistd.h>

namespace weir {

bool TapReader::read_frame() noexcept {
  const ssize_t size = read(fd_, bytes_.data(), bytes_.size());
  if (size < static_cast<ssize_t>(sizeof(TapHeader))) return false;
  const std::span frame = std::span(bytes_).first(size).subspan(sizeof(TapHeader));
  if (!segmenter_.start(load_unaligned<TapHeader>(bytes_.data()), frame)) lost_.add(1);
  return true;
}

unsigned TapReader::receive(rte_mbuf** buffers, unsigned most) noexcept {
  unsigned count = 0;
  for (unsigned turn = 0; turn < most; ++turn) {
    if (segmenter_.done() && !read_frame()) break;
    if (segmenter_.done()) continue;
    rte_mbuf* const buffer = rte_pktmbuf_alloc(pool_);
    if (buffer == nullptr) break;
    if (segmenter_.next_size() > rte_pktmbuf_tailroom(buffer)) {
      rte_pktmbuf_free(buffer);
      segmenter_.give_up();
      lost_.add(1);
      continue;
    }
    segmenter_.write_next(reinterpret_cast<uint8_t*>(rte_pktmbuf_append(buffer, segmenter_.next_size())));
    buffers[count++] = buffer;
  }
  return count;
}

}  // namespace weir
