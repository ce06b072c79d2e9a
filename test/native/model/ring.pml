/*
 * One direction of native/fabric/shm/ring.h and its doorbell, over all interleavings, in the C++ memory model. That
 * allows all that arm64 does.
 *
 * Each word has one writer, and only counts up. A load may give any value that is no older than the last which that
 * thread knows of. It learns of the other's stores only by an acquire that meets a release, or by a fence that follows
 * the other's fence.
 *
 * It holds if each side knows of the other's last touch of an entry, a batch is seen whole, and the reader never sleeps
 * for good with news. ./check defines each step below as the source has it, and checks that the model fails without it.
 */
#define WRITER 0
#define READER 1
#define RING 2
#define STEPS 3

/* A stamp counts the laps of its entry. */
#define STAMP(n) ((n) % RING)
#define OVERFLOWS RING
#define TAKEN (RING + 1)
#define SLEEP (RING + 2)
#define WORDS (RING + 3)

/* Each thread's time counts its stores. */
typedef Word { byte latest, seen, storedAt[20] }
Word word[WORDS];
byte time[2], known[2], fenced[2];

byte filledAt[RING], emptiedAt[RING], sent, published, taken, overflowsSeen, doorbell;
bit endsBatch[STEPS + 1], writerDone;

inline store(self, w) { d_step { time[self]++; word[w].latest++; word[w].storedAt[word[w].latest] = time[self] } }
inline learn(self, moment) { known[self] = (moment > known[self] -> moment : known[self]) }
inline fence(self, on) { d_step { if :: on -> fenced[self] = time[self]; learn(self, fenced[1 - self]) :: else fi } }

/* The value is then in word[w].seen. */
inline load(self, w, synchronises) {
  atomic {
    do
    :: word[w].seen < word[w].latest -> word[w].seen++
    :: word[w].seen == word[w].latest || word[w].storedAt[word[w].seen + 1] > known[self] -> break
    od;
    if :: synchronises -> learn(self, word[w].storedAt[word[w].seen]) :: else fi
  }
}

active proctype Writer() {
  byte steps, rungFor;
  bit signalled;
  do
  :: steps < STEPS ->
    steps++;
    if :: sent - word[TAKEN].seen == RING -> load(WRITER, TAKEN, TAKEN_RELEASE && TAKEN_ACQUIRE) :: else fi;
    if
    :: sent - word[TAKEN].seen < RING ->
      d_step { assert(known[WRITER] >= emptiedAt[sent % RING]); filledAt[sent % RING] = time[WRITER] + 1 }
      if :: sent != published -> store(WRITER, STAMP(sent)) :: else fi;
      sent++
    :: else -> store(WRITER, OVERFLOWS); signalled = 1
    fi
  :: sent != published || signalled ->
    if :: sent != published -> endsBatch[sent] = 1; store(WRITER, STAMP(published)) :: else fi;
    d_step { published = sent; signalled = 0 }
    fence(WRITER, PUBLISH_FENCE);
    load(WRITER, SLEEP, 0);
    if :: word[SLEEP].seen % 2 && word[SLEEP].seen != rungFor -> rungFor = word[SLEEP].seen; doorbell++ :: else fi
  :: sent == published && !signalled -> break
  od;
  writerDone = 1
}

#define HAS_FRONT (word[STAMP(taken)].seen > taken / RING)
#define HAS_NEWS (HAS_FRONT || word[OVERFLOWS].seen != overflowsSeen)
#define ARMED (word[SLEEP].latest % 2)
inline front() { load(READER, STAMP(taken), STAMP_RELEASE && STAMP_ACQUIRE) }
inline look() { front(); load(READER, OVERFLOWS, 0) }
inline disarm() { if :: ARMED -> store(READER, SLEEP) :: else fi }

active proctype Reader() {
  do
  :: look();
    if
    :: HAS_NEWS ->
      disarm();
      do
      :: front();
        if
        :: HAS_FRONT ->
          d_step { assert(known[READER] >= filledAt[taken % RING]); emptiedAt[taken % RING] = time[READER] + 1; taken++ }
          store(READER, TAKEN)
        :: else -> assert(taken == 0 || endsBatch[taken]); break
        fi
      od;
      load(READER, OVERFLOWS, OVERFLOWS_RELEASE && OVERFLOWS_ACQUIRE);
      /* It now looks at the slots, which were written before the overflow. */
      d_step { overflowsSeen = word[OVERFLOWS].seen; assert(known[READER] >= word[OVERFLOWS].storedAt[overflowsSeen]) }
    :: else ->
      if :: !ARMED -> store(READER, SLEEP); fence(READER, ARM_FENCE) :: else fi;
      look();
      if
      :: HAS_NEWS
      :: else ->
        if
        :: doorbell > 0 -> doorbell = 0; if :: DOORBELL_DISARMS -> disarm() :: else fi
        :: skip /* another descriptor has woken it */
        :: writerDone && doorbell == 0 -> assert(taken == sent && overflowsSeen == word[OVERFLOWS].latest); break
        fi
      fi
    fi
  od
}
