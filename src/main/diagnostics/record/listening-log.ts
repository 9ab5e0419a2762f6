import type { SlotRange } from "../../../shared/bytes.js";
import type { ChainClock } from "../../../shared/clock.js";
import { printable } from "../../../shared/display/names.js";
import { VerityError } from "../../../shared/errors.js";
import { joinOverlapping } from "../slot-ranges.js";

/** Why a node cannot make progress. It keeps trying. */
export interface NetworkProblem {
  /** For programs. */
  readonly code:
    | "NO_PEERS"
    | "ANOTHER_CHAIN"
    | "UNSUPPORTED_FORK"
    | "FINALITY_CONFLICT"
    | "CLOCK_OFF"
    | "CHECKPOINT_REQUIRED"
    | "STALLED";
  /** For people. */
  readonly message: string;
}

/** What a node's network says of itself. */
export interface NetworkReport {
  /** `"idle"` while there is no peer to follow. */
  readonly syncStatus: "idle" | "syncing" | "synced";
  /** What holds the node up, if anything does. */
  readonly problem?: NetworkProblem | undefined;
}

/** Slots in which the node was in one state. Only `LISTENING` keeps every vote; `SYNCED` is that with diagnostics off. */
export interface Period {
  fromSlot: number;
  toSlot: number;
  readonly state: "LISTENING" | "SYNCED" | "CONNECTING" | "SYNCING" | NetworkProblem["code"];
  /** That of a problem. */
  message?: string | undefined;
}

export interface SavedPeriods {
  readonly periods: readonly Period[];
  /** False once the node has closed. After a kill, the last period just stops growing. */
  readonly isRunning: boolean;
}

const MAX_PERIODS = 512;
const MAX_MESSAGE_LENGTH = 400;
/** A longer time without a sign of life is downtime. */
const MAX_PAUSE_SLOTS = 2;
/** How much later than that a reader in another process may learn of one. */
const READER_DELAY_MS = 3000;
/** A peer that dies without a word is noticed within about this long. */
const DEAD_PEER_MS = 15_000;

const PROBLEM_CODES: readonly NetworkProblem["code"][] = [
  "NO_PEERS",
  "ANOTHER_CHAIN",
  "UNSUPPORTED_FORK",
  "FINALITY_CONFLICT",
  "CLOCK_OFF",
  "CHECKPOINT_REQUIRED",
  "STALLED",
];

/** The periods without some slots. The part of one that follows them keeps its identity. */
function without(periods: readonly Period[], { fromSlot, toSlot }: SlotRange): Period[] {
  return periods.flatMap((period) => {
    if (period.toSlot < fromSlot || period.fromSlot > toSlot) return period;
    const before = period.fromSlot < fromSlot ? [{ ...period, toSlot: fromSlot - 1 }] : [];
    // The first slot of a period does not count as heard.
    period.fromSlot = toSlot;
    return period.toSlot > toSlot ? [...before, period] : before;
  });
}

/** When the node listened to gossip, and why not when it did not. */
export class ListeningLog {
  isChanged = false;
  readonly #clock: ChainClock;
  readonly #syncedState: "LISTENING" | "SYNCED";
  #periods: Period[] = [];
  /** The last period, unless it is of a process that has ended. */
  #running: Period | undefined;
  #runsElsewhere = false;
  #hasNetwork = false;
  /** Since when the database has been open, and has not been catching up. */
  #readySlot: number;
  #lastSlotWithVote = -1;

  constructor(clock: ChainClock, keepsVotes: boolean) {
    this.#clock = clock;
    this.#syncedState = keepsVotes ? "LISTENING" : "SYNCED";
    this.#readySlot = clock.slot();
  }

  /** What the node is doing now, if it has given a sign of life lately. */
  get current(): Period | undefined {
    const { slot, slotMs } = this.#clock;
    const delaySlots = this.#runsElsewhere ? Math.ceil(READER_DELAY_MS / slotMs) : 0;
    const period = this.#running;
    const isRecent = period && Math.abs(slot() - period.toSlot) <= MAX_PAUSE_SLOTS + delaySlots;
    return isRecent ? period : undefined;
  }

  /** That of this process, or else of the one that ran last. */
  get last(): Period | undefined {
    return this.#periods.at(-1);
  }

  periodAt(slot: number): Period | undefined {
    return this.#periods.findLast(({ fromSlot, toSlot }) => fromSlot <= slot && slot <= toSlot);
  }

  /** Ascending, and cut off at `lastSlot`. The slot in which the node began to listen is left out. */
  listenedUpTo(lastSlot: number): SlotRange[] {
    const ranges = this.#periods
      .filter(({ state }) => state === "LISTENING")
      .map(({ fromSlot, toSlot }) => ({
        fromSlot: fromSlot + 1,
        toSlot: Math.min(toSlot, lastSlot),
      }))
      .filter(({ fromSlot, toSlot }) => fromSlot <= toSlot);
    // Periods overlap after the clock was set back.
    return joinOverlapping(ranges);
  }

  report({ syncStatus, problem }: NetworkReport): void {
    const states = { idle: "CONNECTING", syncing: "SYNCING", synced: this.#syncedState } as const;
    if (!Object.hasOwn(states, syncStatus))
      throw new VerityError("INVALID_ARGUMENT", 'syncStatus must be "idle", "syncing" or "synced"');
    if (problem && !(PROBLEM_CODES.includes(problem.code) && problem.message)) {
      const message = `a problem has a message, and one of the codes ${PROBLEM_CODES.join(", ")}`;
      throw new VerityError("INVALID_ARGUMENT", message);
    }
    this.#hasNetwork = true;
    const state = problem?.code ?? states[syncStatus];
    const last = this.current;
    if (last?.state === this.#syncedState) {
      // A node is behind for a moment whenever a block follows some empty slots.
      if (state === "SYNCING" && this.#clock.slot() - last.toSlot < MAX_PAUSE_SLOTS) return;
      // What seemed the validators' silence may have been that of the last peer.
      const surelyHeard = last.toSlot - Math.ceil(DEAD_PEER_MS / this.#clock.slotMs);
      if (syncStatus === "idle")
        last.toSlot = Math.max(last.fromSlot, this.#lastSlotWithVote, surelyHeard);
    }
    this.#extend(state, problem && printable(problem.message, MAX_MESSAGE_LENGTH));
  }

  heardVote(voteSlot: number): void {
    const slot = this.#clock.slot();
    if (voteSlot < slot - 1 || slot === this.#lastSlotWithVote) return;
    this.#lastSlotWithVote = slot;
    // A fresh vote shows that the clock is right, so later periods are of a clock that ran ahead.
    this.forget({ fromSlot: slot + 1, toSlot: Number.POSITIVE_INFINITY });
    // Without a network that reports, only such a vote shows that the node is listening.
    if (this.#hasNetwork) return;
    const isFirst = !this.#running;
    const period = this.#extend("LISTENING");
    if (isFirst) period.fromSlot = Math.min(period.fromSlot, this.#readySlot);
  }

  storedOldBlock(currentSlot: number): void {
    this.#readySlot = currentSlot;
  }

  stop(): void {
    this.isChanged ||= this.#running !== undefined;
    this.#running = undefined;
  }

  /** For slots whose votes are not kept. */
  forget(slots: SlotRange): void {
    this.#periods = without(this.#periods, slots);
    this.isChanged = true;
    if (!this.#running || this.#periods.includes(this.#running)) return;
    this.#running = undefined;
    this.#readySlot = this.#clock.slot();
  }

  /** Only a reader can have the node running beside it. `lost` are slots whose votes are not kept. */
  restore(
    { periods, isRunning }: SavedPeriods,
    lost: readonly SlotRange[],
    isReader: boolean,
  ): void {
    const own = this.#periods;
    const saved = lost.reduce(without, [...periods]);
    this.#periods = [...saved, ...own].slice(-MAX_PERIODS);
    this.#runsElsewhere = isReader && isRunning && own.length === 0;
    if (this.#runsElsewhere) this.#running = saved.at(-1);
  }

  toJSON(): SavedPeriods {
    return { periods: this.#periods, isRunning: this.#running !== undefined };
  }

  #extend(state: Period["state"], message?: string): Period {
    const slot = this.#clock.slot();
    const last = this.#runsElsewhere ? undefined : this.current;
    const goesOn = last?.state === state && slot >= last.toSlot;
    const period: Period = goesOn ? last : { fromSlot: slot, toSlot: slot, state };
    if (!goesOn) this.#periods = [...this.#periods.slice(1 - MAX_PERIODS), period];
    this.isChanged ||= !goesOn || period.toSlot !== slot || period.message !== message;
    period.toSlot = slot;
    period.message = message;
    this.#running = period;
    this.#runsElsewhere = false;
    return period;
  }
}
