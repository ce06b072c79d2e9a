#include "fabric/shm/memory.h"

#include "fabric/shm/links.h"

#include <algorithm>
#include <bit>
#include <string>

namespace sdp::shm {

using Type = ControlMessage::Type;

LinkMemory::LinkMemory(Links& links, const PeerProcess& peer, Layout layout)
    : links_(links), peerProcess_(peer), account_(links.budget()), layout_(layout) {}

Failure LinkMemory::open(Descriptor& file) {
  const Budget& budget = account_.budget();
  const uint64_t size = layout_.sizeOfBothSides();
  if (!links_.mayOpenStream(peerProcess_, size) || !account_.tryCharge(size, budget.memoryLimit)) {
    return {Cause::kMemoryLimit, ENOBUFS,
            std::to_string(budget.bytes) + " of " + std::to_string(budget.memoryLimit) + " bytes are in use"};
  }
  Segment first;
  if (Failure failure = first.create(layout_.segmentSize(), file)) return failure;
  own_ = {first.bytes().data(), layout_};
  pool_.enable(pool_.add(std::move(first), layout_.blocksOffset()));
  return {};
}

Failure LinkMemory::mapPeer(const Descriptor& file) {
  if (Failure failure = peers_[0].segment.map(file, layout_.segmentSize())) return failure;
  peer_ = {peers_[0].segment.bytes().data(), layout_};
  return {};
}

bool LinkMemory::tryGrowing(uint64_t size) {
  return links_.mayGrow(peerProcess_, size) && account_.tryCharge(size, account_.budget().growthLimit());
}

void LinkMemory::grow(ControlSocket& control, uint32_t size) {
  if (offered_ || refused_ || pool_.segmentCount() == kMaxSegments) return;
  const size_t wanted =
      std::min<size_t>(std::bit_ceil(2 * std::max<size_t>(pool_.capacity(), size)), kMaxSegmentSize);
  refused_ = true;
  if (!tryGrowing(wanted)) return;
  Segment segment;
  Descriptor file;
  if (segment.create(wanted, file)) return account_.refund(wanted);
  refused_ = hasWaited_ = false;
  offered_ = pool_.add(std::move(segment));
  control.send({.type = Type::kAddSegment, .to = *offered_, .value = wanted}, std::move(file));
}

void LinkMemory::trim(ControlSocket& control) {
  refused_ = false;
  for (const uint32_t index : pool_.takeUnused()) {
    account_.refund(pool_.remove(index));
    control.send({.type = Type::kRemoveSegment, .to = index});
  }
}

std::byte* LinkMemory::acquire(uint32_t segment, uint32_t offset, uint32_t length) {
  if (segment >= kMaxSegments) return nullptr;
  const MutableBytes bytes = peers_[segment].segment.bytes();
  if (offset >= bytes.size() || length > bytes.size() - offset) return nullptr;
  peers_[segment].blocks++;
  return &bytes[offset];
}

bool LinkMemory::mapSegment(uint32_t index, uint64_t size, const Descriptor& file) {
  if (!tryGrowing(size)) return false;
  if (peers_[index].segment.map(file, size)) account_.refund(size);
  return bool(peers_[index].segment);
}

bool LinkMemory::handle(ControlSocket& control, const ControlMessage& message, const Descriptor& file) {
  const uint32_t index = message.to;
  if (index == 0 || index >= kMaxSegments) return false;
  if (message.type == Type::kAddSegment) {
    // With a least size, the budget for memory is one for mappings too.
    if (peers_[index].segment || message.value < kMinSegmentSize || message.value > kMaxSegmentSize)
      return false;
    control.send(
        {.type = Type::kSegmentAnswer, .to = index, .value = mapSegment(index, message.value, file)});
  } else if (message.type == Type::kRemoveSegment) {
    if (peers_[index].blocks > 0) return false;
    account_.refund(std::exchange(peers_[index].segment, {}).bytes().size());
  } else {
    if (std::exchange(offered_, std::nullopt) != index) return false;
    refused_ = message.value == 0;
    refused_ ? account_.refund(pool_.remove(index)) : pool_.enable(index);
  }
  return true;
}

}  // namespace sdp::shm
