// Written by scripts/enums.mjs at each build. Change the headers instead.

/** Transport of native/engine/events.h. */
export enum Fabric {
  Rdma,
  Tcp,
}

/** EventType of native/engine/events.h. */
export enum Event {
  Connected,
  DialFailed,
  Accepted,
  Readable,
  End,
  ReadFailed,
  WriteReady,
  Resized,
  Moved,
  Deferred,
  Closed,
}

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
}

/** Screening of native/fabric/port_proof.h. */
export enum Screening {
  ForProgram,
  Undecided,
  Answered,
}
