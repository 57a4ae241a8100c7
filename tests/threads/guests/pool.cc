// A thread pool of the usual kind, on stock libstdc++.

#include <array>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <iostream>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace {

constexpr int kThreads = 4;
constexpr int kJobs = 300;

thread_local int thread_number = 0;

class Pool {
 public:
  Pool() {
    for (int i = 1; i <= kThreads; ++i) threads_.emplace_back([this, i] { Serve(i); });
  }

  ~Pool() {
    {
      const std::lock_guard lock(mutex_);
      closing_ = true;
    }
    changed_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  std::future<uint64_t> Submit(std::function<uint64_t()> job) {
    auto task = std::make_shared<std::packaged_task<uint64_t()>>(std::move(job));
    std::future<uint64_t> result = task->get_future();
    {
      const std::lock_guard lock(mutex_);
      jobs_.emplace_back([task] { (*task)(); });
    }
    changed_.notify_one();
    return result;
  }

 private:
  void Serve(int number) {
    thread_number = number;
    while (true) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return closing_ || !jobs_.empty(); });
      if (jobs_.empty()) return;
      const std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      job();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> jobs_;
  bool closing_ = false;
  std::vector<std::thread> threads_;
};

template <int kWhich>
int FirstToCall() {
  static const int first = [] {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    return thread_number;
  }();
  return first;
}

uint64_t Job(int number, const std::shared_ptr<const std::string>& text) {
  constexpr std::array kStatics = {FirstToCall<0>, FirstToCall<1>, FirstToCall<2>};
  const int first = kStatics[number * kStatics.size() / kJobs]();
  if (number % 5 == 0) std::this_thread::yield();
  if (number % 10 == 3) throw std::runtime_error(*text + std::to_string(thread_number));
  return first * 8 + thread_number;
}

}  // namespace

int main() {
  uint64_t trail = 0;
  int thrown = 0;
  std::weak_ptr<const std::string> watcher;
  {
    Pool pool;
    const auto text = std::make_shared<const std::string>("too long to fit in the string itself: ");
    watcher = text;
    std::vector<std::future<uint64_t>> results;
    results.reserve(kJobs);
    for (int i = 0; i < kJobs; ++i) results.push_back(pool.Submit([=] { return Job(i, text); }));
    for (std::future<uint64_t>& result : results) {
      try {
        trail = trail * 31 + result.get();
      } catch (const std::runtime_error& error) {
        trail = trail * 31 + std::string(error.what()).back();
        ++thrown;
      }
    }
  }
  if (thrown != kJobs / 10 || !watcher.expired()) return 1;
  std::cout << "trail " << std::hex << trail << "\nok\n";
}
