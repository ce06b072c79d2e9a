#include "sdp/stack.h"

#include <algorithm>
#include <utility>

namespace sdp {

void Task::setAlarm(Time deadline) {
  if (alarm_ != kNever) stack_.timers_.erase(timer_);
  alarm_ = deadline;
  if (alarm_ != kNever) timer_ = stack_.timers_.emplace(alarm_, this);
}

void Task::retire() {
  retired_ = true;
  wake();
}

bool Stack::run() {
  while (deadline() <= now_) {
    Task& task = *timers_.begin()->second;
    task.setAlarm(kNever);
    task.wake();
  }
  // A program may exit from inside a round, and the rounds that then send its last bytes take over the rest.
  if (!running_.empty()) {
    std::erase(running_, nullptr);
    woken_.insert(woken_.begin(), running_.begin(), running_.end());
    running_.clear();
  }
  running_.swap(woken_);
  if (running_.empty()) return false;

  for (Task*& entry : running_) {
    Task& task = *std::exchange(entry, nullptr);
    task.woken_ = false;
    if (task.retired_) {
      task.setAlarm(kNever);
      tasks_.erase(task.owner_);
    } else {
      task.run();
    }
  }
  running_.clear();
  return true;
}

bool Stack::hasUnsent() const {
  return std::ranges::any_of(tasks_, [](const auto& task) { return task->hasUnsent(); });
}

}  // namespace sdp
