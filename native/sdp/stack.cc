#include "sdp/stack.h"

#include <algorithm>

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

[[gnu::hot]] bool Stack::run(Time now) {
  while (deadline() <= now) {
    Task& task = *timers_.begin()->second;
    task.setAlarm(kNever);
    task.wake();
  }
  running_.swap(woken_);
  if (running_.empty()) return false;

  for (Task* entry : running_) {
    Task& task = *entry;
    task.woken_ = false;
    if (task.retired_) {
      task.setAlarm(kNever);
      tasks_.erase(task.owner_);
    } else {
      task.run(now);
    }
  }
  running_.clear();
  return true;
}

void Stack::onExit() {
  for (const auto& task : tasks_) {
    if (!task->retired_) task->onExit();
  }
}

bool Stack::hasUnsent() const {
  return std::ranges::any_of(tasks_, [](const auto& task) { return !task->retired_ && task->hasUnsent(); });
}

}  // namespace sdp
