#pragma once

#include "fabric/budget.h"
#include "sdp/inbox.h"
#include "sdp/settings.h"

namespace sdp {

// The receiving half of zero copy: pulls what a SrcAvail offers by RDMA Read, a few buffers at a time.
class AdvertSink final : public BufferOwner {
 public:
  AdvertSink(Budget& budget, const Settings& settings) : settings_(settings), account_(budget) {}

  // Until its last answer is sent, and so long the source may send no payload.
  bool open() const { return unasked_ > 0 || inFlight_ > 0 || unreported_ > 0; }
  uint64_t bytesHeld() const { return account_.bytes(); }

  // `size` bytes at `from` remain after the inline ones. `depth` Reads may be in flight.
  void start(QueuePair& pair, RemoteRange from, uint32_t size, uint32_t depth);
  void onCancel() { declined_ = true; }
  // Call only while the reader has room.
  void pull();
  // Returns the bytes that the oldest Read brought.
  Bytes onRead(Buffer buffer);
  void takeBack(Buffer buffer) override;
  // Call before the queue pair is destroyed, with every buffer taken back.
  void close();

  // The count for a RdmaRdCompl, or 0 if none is due.
  uint32_t reportDue() const { return stopped() ? unreported_ : 0; }
  void onReportSent() { unreported_ = 0; }
  bool sendSmDue() const { return stopped() && unreported_ == 0 && unasked_ > 0; }
  void onSendSmSent() { unasked_ = 0; }

 private:
  bool stopped() const { return inFlight_ == 0 && (unasked_ == 0 || declined_); }

  const Settings& settings_;
  Account account_;
  QueuePair* pair_ = nullptr;
  RemoteRange next_;
  uint32_t unasked_ = 0;
  uint32_t inFlight_ = 0;  // bytes; every Read but an advert's last is of settings_.readSize
  uint32_t unreported_ = 0;
  uint32_t depth_ = 0;
  bool declined_ = false;
};

}  // namespace sdp
