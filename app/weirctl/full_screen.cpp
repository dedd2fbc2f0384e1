#include "full_screen.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "weir/base/duration.h"
#include "weir/cli/terminal.h"

namespace weirctl {
namespace {

constexpr int kEndingSignals[] = {SIGINT,  SIGTERM, SIGHUP,  SIGQUIT, SIGPIPE,
                                  SIGUSR1, SIGUSR2, SIGALRM, SIGABRT, SIGSEGV};

// For the handlers, which work even while the daemon keeps weirctl waiting.
termios terminal_before;
volatile sig_atomic_t terminal_has_modes = 0;
volatile sig_atomic_t screen_is_stale = 0;

void send_to_terminal(std::string_view codes) {
  [[maybe_unused]] const ssize_t ignored = write(STDOUT_FILENO, codes.data(), codes.size());
}

// The other screen, no cursor, and no wrapping.
void take_terminal() {
  termios modes = terminal_before;
  modes.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
  modes.c_cc[VMIN] = 1;
  if (terminal_has_modes != 0) tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  send_to_terminal("\033[?1049h\033[?25l\033[?7l");
}

void give_terminal_back() {
  send_to_terminal("\033[m\033[?7h\033[?25h\033[?1049l");
  if (terminal_has_modes != 0) tcsetattr(STDIN_FILENO, TCSAFLUSH, &terminal_before);
}

void set_signal_action(int number, void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART | SA_NODEFER;
  sigaction(number, &action, nullptr);
}

// Lets the signal do what it would have done. Only after a stop does this get further.
void step_aside_for(int number) {
  const int saved_errno = errno;
  give_terminal_back();
  set_signal_action(number, SIG_DFL);
  raise(number);
  set_signal_action(number, step_aside_for);
  take_terminal();
  screen_is_stale = 1;
  errno = saved_errno;
}

void note_new_size(int /*number*/) { screen_is_stale = 1; }

void set_screen_signals(void (*leaving)(int), void (*resized)(int)) {
  for (const int number : kEndingSignals) set_signal_action(number, leaving);
  set_signal_action(SIGTSTP, leaving);
  set_signal_action(SIGWINCH, resized);
}

}  // namespace

bool FullScreen::is_possible() {
  const char* const kind = std::getenv("TERM");
  return isatty(STDOUT_FILENO) == 1 && kind != nullptr && std::string_view(kind) != "dumb";
}

FullScreen::FullScreen() : reads_keys_(tcgetattr(STDIN_FILENO, &terminal_before) == 0) {
  terminal_has_modes = reads_keys_ ? 1 : 0;
  set_screen_signals(step_aside_for, note_new_size);
  take_terminal();
}

FullScreen::~FullScreen() {
  give_terminal_back();
  set_screen_signals(SIG_DFL, SIG_DFL);
}

weir::telemetry::ScreenSize FullScreen::size() {
  winsize window{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_col == 0 || window.ws_row == 0)
    return {80, 24};
  return {window.ws_col, window.ws_row};
}

// In one write and line by line, which does not flicker as clearing the screen would.
void FullScreen::show(std::span<const std::string> lines) {
  std::string frame;
  for (size_t row = 0; row < size().rows; ++row)
    frame += fmt::format("\033[{};1H\033[K{}", row + 1, row < lines.size() ? lines[row] : "");
  print(frame);
}

FullScreen::Event FullScreen::wait_until(std::chrono::steady_clock::time_point deadline) {
  pollfd keys{.fd = reads_keys_ ? STDIN_FILENO : -1, .events = POLLIN};
  const int ready =
      screen_is_stale != 0 ? -1 : poll(&keys, 1, static_cast<int>(weir::time_left(deadline).count()));
  screen_is_stale = 0;
  if (ready <= 0) return ready == 0 ? Event::TimeUp : Event::Redraw;
  char key = 0;
  return read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q' ? Event::Quit : Event::Redraw;
}

}  // namespace weirctl
