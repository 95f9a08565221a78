// Attaches the agent to a CUDA process for some seconds, and saves the data that it sends, for
// tests to replay where there is no GPU. tests/data/README.md has the command.
#include <fmt/format.h>

#include <csignal>

#include "gpu/session/attach.h"
#include "tests/support/files.h"

int main(int argc, char** argv) try {
  using namespace stackpoll;  // NOLINT(google-build-using-namespace)
  if (argc != 4) throw Error("usage: record_channel PID SECONDS FILE");
  sigset_t child_signals;
  sigemptyset(&child_signals);
  sigaddset(&child_signals, SIGCHLD);
  pthread_sigmask(SIG_BLOCK, &child_signals, nullptr);

  Job job({std::stoi(argv[1])});
  const Process& process = job.roots()[0]->process;
  AddressSpace& space = job.roots()[0]->space;
  Sampler sampler(job, EngineChoice::kPtrace, Plan{}.rate_hz);
  NameTable names;
  std::string bytes;
  Container container(process, space);
  AgentLink link(process, space, sampler, container, {},
                 {.names = names,
                  .message = [&](const protocol::Message& m) { protocol::Encode(m, bytes); },
                  .launch = [](const LaunchSample&) {},
                  .warning = [](const Warning& w) { fmt::print(stderr, "{}\n", w.message); }});
  AttachAgent(process, space, sampler, link, test::Built("lib/stackpoll/libstackpoll-agent.so"),
              [] { return false; });
  std::this_thread::sleep_for(FromSeconds(std::stod(argv[2])));
  link.Finish();
  std::string definitions;
  for (std::uint32_t number = 0; const std::string* name = names.Find(number); ++number) {
    protocol::Encode(protocol::Name{*name}, definitions);
  }
  test::WriteFile(argv[3], definitions + bytes);
} catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
  return 1;
}
