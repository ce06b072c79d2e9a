// Written by scripts/enums.mjs at each build. Change the headers instead.

/** Cause of native/fabric/failure.h. */
export enum Cause {
  None,
  NotBuilt,
  NoLibrary,
  NoDevice,
  NoRoute,
  NoListener,
  Timeout,
  OtherUser,
  LockedMemory,
  MemoryLimit,
  Busy,
  System,
  Broken,
  Protocol,
  ServerDescriptors,
  NotInDirectory,
  BadDirectory,
  Unproven,
  Iwarp,
  NoStream,
  ClientUsedTcp,
  PassedOn,
  Unverified,
  Descriptors,
  NotHooked,
  StaleRequest,
  Redirected,
  PortHandOver,
  NotBusy,
  GaveWay,
  Captured,
}

/** Transport of native/sdp/join/diversion.h. */
export enum Carrier {
  Shm,
  Rdma,
  Kernel,
}

/** Outcome of native/socket/event.h. */
export enum JoinOutcome {
  Waiting,
  Offered,
  Later,
  Awaited,
  Required,
  KeyFetch,
}

/** Event of native/socket/event.h. */
export enum JoinEvent {
  Joined,
  Declined,
  Left,
  Resized,
  NotAwaited,
  Moved,
  Connection,
  Asked,
}

/** Route of native/socket/route.h. */
export enum Route {
  Shm,
  LateShm,
  Rdma,
  Direct,
  WhenBusy,
}
