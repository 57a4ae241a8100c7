#include "proto/transport/channel_contract.h"

#include <fcntl.h>
#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <filesystem>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "base/files.h"

namespace mvx {
namespace {

// Reached only when a test fails.
constexpr absl::Duration kPatience = absl::Seconds(50);

Channel::Message Message(std::string text) {
  return std::make_shared<const std::string>(std::move(text));
}

std::string Pattern(size_t size) {
  std::string text(size, '\0');
  for (size_t i = 0; i < size; ++i) text[i] = static_cast<char>(i % 251);
  return text;
}

// One end of a channel, and all that it has received.
class End {
 public:
  explicit End(std::unique_ptr<Channel> channel) : channel_(std::move(channel)) {}

  Channel* operator->() { return channel_.get(); }
  void Drop() { channel_.reset(); }

  void Start(bool echo = false) {
    channel_->Start({[this, echo, channel = channel_.get()](std::string message) {
                       if (echo) channel->Send(Message(message));
                       const std::lock_guard lock(mutex_);
                       EXPECT_FALSE(closed_.has_value());
                       messages_.push_back(std::move(message));
                       changed_.notify_all();
                     },
                     [this](absl::Status reason) {
                       const std::lock_guard lock(mutex_);
                       EXPECT_FALSE(closed_.has_value());
                       closed_ = std::move(reason);
                       changed_.notify_all();
                     }});
  }

  std::vector<std::string> AwaitMessages(size_t count) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return messages_.size() >= count || closed_.has_value(); });
    return messages_;
  }

  absl::Status AwaitClosed() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return closed_.has_value(); });
    return closed_.value_or(absl::UnknownError(""));
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::string> messages_;
  std::optional<absl::Status> closed_;
  std::unique_ptr<Channel> channel_;  // Last, so that its callbacks end first.
};

// The two ends may be built differently, so most promises are checked each way round.
void EachWay(const std::function<ChannelPair()>& connect,
             const std::function<void(End& near, End& far)>& check) {
  for (const bool from_leader : {true, false}) {
    SCOPED_TRACE(from_leader ? "from the leader" : "from the follower");
    ChannelPair pair = connect();
    End leader(std::move(pair.leader));
    End follower(std::move(pair.follower));
    from_leader ? check(leader, follower) : check(follower, leader);
  }
}

std::set<int> NumbersIn(const char* folder) {
  std::set<int> numbers;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    numbers.insert(std::stoi(entry.path().filename()));
  }
  return numbers;
}

std::set<int> InheritableDescriptors() {
  std::set<int> descriptors = NumbersIn("/proc/self/fd");
  std::erase_if(descriptors, [](int fd) { return fcntl(fd, F_GETFD) != 0; });
  return descriptors;
}

const std::set<int> kInheritedAtStart = InheritableDescriptors();

TEST_P(ChannelContract, EchoesMessagesOfEverySizeWholeAndInOrder) {
  EachWay(GetParam(), [](End& near, End& far) {
    near.Start();
    far.Start(/*echo=*/true);
    std::vector<std::string> sent;
    for (const size_t size :
         {0, 1, 0, 4, 65536, (1 << 20) - 1, 1 << 20, (1 << 20) + 1, 2 << 20, 20'000'001, 7}) {
      sent.push_back(Pattern(size));
      near->Send(Message(sent.back()));
    }
    EXPECT_TRUE(near.AwaitMessages(sent.size()) == sent);
  });
}

TEST_P(ChannelContract, KeepsEachThreadsOrder) {
  EachWay(GetParam(), [](End& near, End& far) {
    constexpr size_t kThreads = 3;
    constexpr size_t kEach = 3000;
    near.Start();
    far.Start(/*echo=*/true);
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (size_t thread = 0; thread < kThreads; ++thread) {
      threads.emplace_back([&near, thread] {
        for (size_t i = 0; i < kEach; ++i)
          near->Send(Message(std::to_string(i * kThreads + thread)));
      });
    }
    std::vector<size_t> counts(kThreads);
    for (const std::string& message : near.AwaitMessages(kThreads * kEach)) {
      const size_t number = std::stoul(message);
      ASSERT_EQ(number / kThreads, counts[number % kThreads]++);
    }
    EXPECT_EQ(counts, std::vector<size_t>(kThreads, kEach));
  });
}

TEST_P(ChannelContract, QueuesWhatAnIdlePeerDoesNotTakeAndCloseDeliversIt) {
  EachWay(GetParam(), [](End& near, End& far) {
    constexpr size_t kCount = 64;
    const Channel::Message message = Message(Pattern(1 << 20));
    near.Start();
    for (size_t i = 0; i < kCount; ++i) near->Send(message);
    EXPECT_GT(near->Backlog(), 0);

    far.Start();
    near->Close(kPatience);
    EXPECT_EQ(near->Backlog(), 0);
    near.Drop();
    EXPECT_EQ(far.AwaitClosed(), absl::OkStatus());
    EXPECT_EQ(far.AwaitMessages(kCount).size(), kCount);
  });
}

TEST_P(ChannelContract, CloseGivesUpOnAnIdlePeer) {
  EachWay(GetParam(), [](End& near, End& far) {
    near.Start();
    near->Send(Message(std::string(64 << 20, 'x')));
    near->Close(absl::ZeroDuration());
    near.Drop();
    far.Start();
    EXPECT_FALSE(far.AwaitClosed().ok());
  });
}

TEST_P(ChannelContract, BothEndsMayCloseAtOnce) {
  EachWay(GetParam(), [](End& near, End& far) {
    near.Start();
    far.Start();
    const std::jthread other([&far] { far->Close(kPatience); });
    near->Close(kPatience);
    EXPECT_EQ(near.AwaitClosed(), absl::OkStatus());
    EXPECT_EQ(far.AwaitClosed(), absl::OkStatus());
  });
}

TEST_P(ChannelContract, ReportsAPeerThatDiesAndThenDropsMessages) {
  EachWay(GetParam(), [](End& near, End& far) {
    near.Start();
    near->Send(Message(std::string(32 << 20, 'x')));
    far.Drop();
    EXPECT_FALSE(near.AwaitClosed().ok());
    near->Send(Message("late"));
    EXPECT_EQ(near->Backlog(), 0);
    near->Close(absl::InfiniteDuration());
  });
}

TEST_P(ChannelContract, LeavesSignalsAndInheritedDescriptorsToTheMonitor) {
  EachWay(GetParam(), [](End& near, End& far) {
    near.Start();
    far.Start(/*echo=*/true);
    near->Send(Message("ping"));
    near.AwaitMessages(1);

    EXPECT_EQ(InheritableDescriptors(), kInheritedAtStart);
    for (const int thread : NumbersIn("/proc/self/task")) {
      const absl::StatusOr<std::string> status =
          ReadFile("/proc/self/task/" + std::to_string(thread) + "/status");
      // A thread that has ended shows no signal state.
      if (thread == gettid() || !status.ok() || status->find("Threads:\t0") != std::string::npos) {
        continue;
      }
      const uint64_t blocked =
          std::stoull(status->substr(status->find("SigBlk:") + 7), nullptr, 16);
      for (const int signal : {SIGCHLD, SIGTERM, SIGINT}) {
        EXPECT_NE(blocked & (uint64_t{1} << (signal - 1)), 0) << *status;
      }
    }
  });
}

}  // namespace
}  // namespace mvx
