/*
 * One direction of a shm connection (native/fabric/shm/pair.cc, inbound.cc and arena.cc), over all interleavings,
 * in the C++ memory model. That allows all that arm64 does.
 *
 * A load of an atomic word may give any value that is no older than the last which that thread knows of. A thread
 * knows only what it did itself, and what a store with release knew, if it has loaded that store with acquire.
 *
 * It holds if whoever touches a buffer, a ring's entry or an arena's record knows of the last touch. Then no read is
 * stale, and no write overtakes a read. The receiver must also have each message before it believes in the close.
 *
 * ./check defines each X_RELEASE and X_ACQUIRE as the source has it, and checks that the model fails without any one.
 */
#define SENDER 0
#define RECEIVER 1
#define RING 2
#define MESSAGES 3

/* Plain memory, and what is only loaded and stored relaxed. */
#define ENTRY(n) ((n) % RING)
#define BUFFER(n) (RING + (n) % RING)
#define RECORD (2 * RING)
/* Atomic words. Each counts up from 0, so its value is also its age. */
#define POSTED (RECORD + 1)
#define SENT (RECORD + 2)
#define DONE (RECORD + 3) /* how often the record has been marked kDone */
#define CLOSED (RECORD + 4)
#define WORDS (RECORD + 5)

/* For each word, a count of its touches or stores. */
typedef View { byte age[WORDS] }
View latest;
View known[2];
/* What each store published. */
View published[4 * (MESSAGES + RING + 1)];
#define STORE(word, value) published[4 * (value) + (word) - POSTED]

bit inArena[RING];
hidden byte each;

inline touch(thread, word) {
  d_step {
    assert(known[thread].age[word] == latest.age[word]);
    latest.age[word]++;
    known[thread].age[word]++
  }
}

inline increment(thread, word, releases) {
  d_step {
    latest.age[word]++;
    known[thread].age[word] = latest.age[word];
    for (each : 0 .. WORDS - 1) {
      STORE(word, latest.age[word]).age[each] = (releases -> known[thread].age[each] : 0)
    }
    skip
  }
}

/* The value is left in known[thread].age[word]. */
inline load(thread, word, acquires) {
  atomic {
    do
    :: known[thread].age[word] < latest.age[word] -> known[thread].age[word]++
    :: break
    od;
    skip;
    d_step {
      for (each : 0 .. WORDS - 1) {
        if
        :: acquires && STORE(word, known[thread].age[word]).age[each] > known[thread].age[each] ->
          known[thread].age[each] = STORE(word, known[thread].age[word]).age[each]
        :: else
        fi
      }
      skip
    }
  }
}

active proctype Sender() {
  byte sent, records;
  do
  :: break
  :: load(SENDER, POSTED, POSTED_ACQUIRE)
  :: load(SENDER, DONE, DONE_ACQUIRE) /* Arena::reclaim */
  :: sent < MESSAGES && sent < known[SENDER].age[POSTED] -> /* beginSend */
    touch(SENDER, ENTRY(sent));
    touch(SENDER, BUFFER(sent));
    if
    :: inArena[sent % RING] = 0
    :: known[SENDER].age[DONE] == records -> inArena[sent % RING] = 1; records++; touch(SENDER, RECORD)
    fi;
    sent++;
    increment(SENDER, SENT, SENT_RELEASE) /* commitSend */
  od;
  increment(SENDER, CLOSED, PROGRESS_RELEASE)
}

active proctype Receiver() {
  byte received, posted;
  bit holdsRecord;
  do
  :: posted < received + RING -> /* Inbound::post */
    touch(RECEIVER, BUFFER(posted));
    touch(RECEIVER, ENTRY(posted));
    posted++;
    increment(RECEIVER, POSTED, POSTED_RELEASE)
  :: holdsRecord -> /* It may have been parked, and be read long after its buffer was posted again. */
    touch(RECEIVER, RECORD);
    holdsRecord = 0;
    increment(RECEIVER, DONE, DONE_RELEASE)
  :: load(RECEIVER, CLOSED, PROGRESS_ACQUIRE); /* Link::examine, then Pair::receive */
    load(RECEIVER, SENT, SENT_ACQUIRE);
    do
    :: received < known[RECEIVER].age[SENT] ->
      touch(RECEIVER, BUFFER(received));
      if
      :: inArena[received % RING] -> touch(RECEIVER, RECORD); holdsRecord = 1
      :: else
      fi;
      received++
    :: else -> break
    od;
    if
    :: known[RECEIVER].age[CLOSED] -> break
    :: else
    fi
  od;
  assert(received == latest.age[SENT])
}
