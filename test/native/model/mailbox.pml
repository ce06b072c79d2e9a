/*
 * native/fabric/shm/mailbox.h and its doorbell, over all interleavings, on a processor that reorders.
 *
 * Read-modify-writes act on a word's latest value. Any other store or load may be as late or as early as C++
 * and arm64 allow: a thread's stores reach memory in any order until a release pushes them out, and its loads
 * may give any value that they could have given since its last acquire.
 *
 * It holds if the reader never sleeps for good with an update unread, and never follows a stale link.
 * ./check also checks that each -DBROKEN_... below, which weakens one step, fails.
 */
#define SLOTS 2
#define POSTS 4
#define EMPTY 0
#define SLEEPING 9

byte head = EMPTY;
bit queued[SLOTS + 1];
byte doorbells;

/* Each plain word: as memory has it, as the writer has stored it, and as the reader may still see it. */
#define UPDATE(slot) (2 * (slot) - 2)
#define NEXT(slot) (2 * (slot) - 1)
#define WORDS (2 * SLOTS)
byte memory[WORDS];
byte stored[WORDS];
byte cached[WORDS];
byte seen[SLOTS + 1];

hidden byte word;
inline release() { for (word : 0 .. WORDS - 1) { memory[word] = stored[word] }; skip }
inline acquire() { for (word : 0 .. WORDS - 1) { cached[word] = memory[word] }; skip }

inline load(into, from) {
  atomic {
    if
    :: skip
    :: cached[from] = memory[from]
    :: memory[from] = stored[from]; cached[from] = memory[from]
    fi;
    into = cached[from]
  }
}

active proctype Writer() {
  byte posts, slot, top, attempts;
  bit was;
  do
  :: break
  :: posts < POSTS ->
    atomic { posts++; select(slot : 1 .. SLOTS); stored[UPDATE(slot)]++ }
    d_step { /* queued.exchange(1, acq_rel) */
#ifndef BROKEN_QUEUED_RELEASE
      release();
#endif
      was = queued[slot]; queued[slot] = 1; top = EMPTY; attempts = 0
    }
    do
    :: was -> break
    :: else ->
      stored[NEXT(slot)] = (top == SLEEPING -> EMPTY : top);
      d_step { /* head.compare_exchange_strong(top, slot, release, relaxed) */
        if
        :: head == top ->
#ifndef BROKEN_HEAD_RELEASE
          release();
#endif
          head = slot; was = 1
        :: else -> top = head; attempts++; assert(attempts < 8) /* an honest reader never makes it give up */
        fi
      }
      if
      :: was && top == SLEEPING -> doorbells++
      :: else
      fi
    od
  od
}

active proctype Reader() {
  byte slot, link, top, own;
  bit taken[SLOTS + 1];
  do
  :: head != EMPTY && head != SLEEPING ->
    d_step { /* head.exchange(kEmpty, acquire) */
      slot = head; head = EMPTY; own = EMPTY;
#ifndef BROKEN_HEAD_ACQUIRE
      acquire();
#endif
    }
    do
    :: slot == EMPTY -> break
    :: else ->
      taken[slot] = 1;
      load(link, NEXT(slot));
      assert(link == stored[NEXT(slot)]);
      d_step { /* queued.exchange(0, acq_rel) */
        queued[slot] = 0;
#ifndef BROKEN_QUEUED_ACQUIRE
        acquire();
#endif
        slot = link
      }
    od;
    for (slot : 1 .. SLOTS) {
      if
      :: taken[slot] -> taken[slot] = 0; load(seen[slot], UPDATE(slot))
      :: else
      fi
    }
  :: true -> /* sleep(), whose relaxed load may still give what this thread last stored */
    if
    :: top = head
    :: top = own
    fi;
    if
    :: top == EMPTY ->
#ifdef BROKEN_SLEEP
      head = SLEEPING; top = SLEEPING; own = SLEEPING
#else
      d_step { top = (head == EMPTY -> SLEEPING : head); head = top; own = top }
#endif
    :: else
    fi;
    if
    :: top != SLEEPING
    :: top == SLEEPING /* something else wakes it */
    :: top == SLEEPING ->
      if
      :: doorbells > 0 -> doorbells = 0; own = head /* the system call brings this thread up to date */
      :: timeout -> break
      fi
    fi
  od;
  for (slot : 1 .. SLOTS) { assert(seen[slot] == stored[UPDATE(slot)]) }
}
