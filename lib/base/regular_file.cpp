#include "weir/base/regular_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <system_error>

#include "weir/base/error.h"
#include "weir/base/unique_fd.h"

namespace weir {

Bytes read_regular_file(const std::filesystem::path& file, size_t most_bytes) {
  const auto unreadable = [] {
    return InputError("cannot be read: " + std::generic_category().message(errno));
  };
  const UniqueFd fd(::open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  struct stat status {};
  if (!fd || ::fstat(fd.get(), &status) != 0) throw unreadable();
  if (!S_ISREG(status.st_mode)) throw InputError("is not a regular file");
  if (static_cast<size_t>(status.st_size) > most_bytes)
    throw InputError(fmt::format("is larger than {} MiB", most_bytes >> 20));

  Bytes content(status.st_size, '\0');
  for (size_t done = 0; done < content.size();) {
    const ssize_t count = ::read(fd.get(), content.data() + done, content.size() - done);
    if (count < 0 && errno != EINTR) throw unreadable();
    if (count == 0) throw InputError("shrank while it was being read");
    if (count > 0) done += count;
  }
  return content;
}

std::filesystem::path absolute_file_name(const std::filesystem::path& directory, const Node& name) {
  if (name.text().empty() || name.text().find('\0') != std::string_view::npos)
    name.fail("expected the name of a file");
  // ".." stays, since what it means depends on symbolic links.
  std::filesystem::path file;
  for (const std::filesystem::path& part : std::filesystem::absolute(directory / name.text())) {
    if (part != ".") file /= part;
  }
  return file;
}

}  // namespace weir
