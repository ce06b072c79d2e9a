// Around a reset, TCP's own outcome depends on the network's timing, and loopback shows only one of those that
// are possible. On RDMA a script stops at such a point. docs/differences.md lists them.

const unreadBy = (reader, writer) => (writer?._bytesDispatched ?? 0) - (reader?.bytesRead ?? 0);

export function watchForRaces(end) {
  const { socket } = end;
  const { _destroy, _writeGeneric } = socket;

  socket._destroy = (...args) => {
    const peer = end.peer.socket;
    if (socket.resetAndClosing || unreadBy(socket, peer) > 0) {
      const followsData = unreadBy(peer, socket) > 0;
      const followsEndAtOnce = socket.writableEnded && !socket.writableFinished;
      end.raced ||= followsData || followsEndAtOnce;
      end.resetAfterEnd = socket.writableEnded;
    }
    _destroy.apply(socket, args);
  };

  socket._writeGeneric = (...args) => {
    // The first write to a closed socket draws a reset, which the second may or may not have seen.
    if (end.peer.socket?.destroyed) end.raced ||= ++end.writesThisStep > 1 || end.peer.resetAfterEnd;
    // Across a network two writes may come as one chunk or two, which shows if the reader acts at the first.
    if (end.peer.reactions.has('data') && end.peer.socket?.readableFlowing)
      end.raced ||= ++end.writesAwaited > 1;
    _writeGeneric.apply(socket, args);
  };
}
