import type { SlotRange } from "../../../shared/bytes.js";
import type { ChainClock } from "../../../shared/clock.js";
import { printable } from "../../../shared/display/names.js";
import { VerityError } from "../../../shared/errors.js";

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

/** Slots in which the node was in one state. Only `LISTENING` hears every vote. */
export interface Period {
  fromSlot: number;
  toSlot: number;
  readonly state: "LISTENING" | "CONNECTING" | "SYNCING" | NetworkProblem["code"];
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

const PROBLEM_CODES: readonly NetworkProblem["code"][] = [
  "NO_PEERS",
  "ANOTHER_CHAIN",
  "UNSUPPORTED_FORK",
  "FINALITY_CONFLICT",
  "CLOCK_OFF",
  "CHECKPOINT_REQUIRED",
  "STALLED",
];
const STATES = { idle: "CONNECTING", syncing: "SYNCING", synced: "LISTENING" } as const;

/** When the node listened to gossip, and why not when it did not. */
export class ListeningLog {
  isChanged = false;
  readonly #clock: ChainClock;
  #periods: Period[] = [];
  /** The last period, unless it is of a process that has ended. */
  #running: Period | undefined;
  #runsElsewhere = false;
  #hasNetwork = false;
  /** Since when the database has been open, and has not been catching up. */
  #readySlot: number;

  constructor(clock: ChainClock) {
    this.#clock = clock;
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

  periodAt(slot: number): Period | undefined {
    return this.#periods.findLast(({ fromSlot, toSlot }) => fromSlot <= slot && slot <= toSlot);
  }

  /** Ascending, and cut off at `lastSlot`. The slot in which the node began to listen is left out. */
  listenedUpTo(lastSlot: number): SlotRange[] {
    return this.#periods
      .filter(({ state }) => state === "LISTENING")
      .map(({ fromSlot, toSlot }) => ({
        fromSlot: fromSlot + 1,
        toSlot: Math.min(toSlot, lastSlot),
      }))
      .filter(({ fromSlot, toSlot }) => fromSlot <= toSlot);
  }

  report({ syncStatus, problem }: NetworkReport): void {
    if (!Object.hasOwn(STATES, syncStatus))
      throw new VerityError("INVALID_ARGUMENT", 'syncStatus must be "idle", "syncing" or "synced"');
    if (problem && !(PROBLEM_CODES.includes(problem.code) && problem.message)) {
      const message = `a problem has a message, and one of the codes ${PROBLEM_CODES.join(", ")}`;
      throw new VerityError("INVALID_ARGUMENT", message);
    }
    this.#hasNetwork = true;
    const state = problem?.code ?? STATES[syncStatus];
    const last = this.current;
    // A node is behind for a moment whenever a block follows some empty slots.
    const isBrief =
      last?.state === "LISTENING" && this.#clock.slot() - last.toSlot < MAX_PAUSE_SLOTS;
    if (state === "SYNCING" && isBrief) return;
    this.#extend(state, problem && printable(problem.message, MAX_MESSAGE_LENGTH));
  }

  /** Without a network that reports, only a fresh vote shows that the node is listening. */
  heardVote(voteSlot: number): void {
    if (this.#hasNetwork || voteSlot < this.#clock.slot() - 1) return;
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

  forgetCurrent(): void {
    this.#periods = this.#periods.filter((period) => period !== this.#running);
    this.#running = undefined;
  }

  /** For slots whose votes are no longer kept. */
  forgetBefore(slot: number): void {
    this.#periods = this.#periods.filter(({ toSlot }) => toSlot >= slot);
    for (const period of this.#periods) period.fromSlot = Math.max(period.fromSlot, slot - 1);
    this.isChanged = true;
  }

  /** Only a reader can have the node running beside it. */
  restore({ periods, isRunning }: SavedPeriods, isReader: boolean): void {
    const own = this.#periods;
    this.#periods = periods.map((period) => ({ ...period }));
    this.#runsElsewhere = isReader && isRunning && own.length === 0;
    if (this.#runsElsewhere) this.#running = this.#periods.at(-1);
    for (const period of own) this.#append(period);
  }

  toJSON(): SavedPeriods {
    return { periods: this.#periods, isRunning: this.#running !== undefined };
  }

  #extend(state: Period["state"], message?: string): Period {
    const slot = this.#clock.slot();
    const last = this.#runsElsewhere ? undefined : this.current;
    const goesOn = last?.state === state && slot >= last.toSlot;
    const period = goesOn ? last : this.#append({ fromSlot: slot, toSlot: slot, state });
    this.isChanged ||= !goesOn || period.toSlot !== slot || period.message !== message;
    period.toSlot = slot;
    period.message = message;
    this.#running = period;
    this.#runsElsewhere = false;
    return period;
  }

  /** What a clock that ran ahead has left in later slots is dropped. */
  #append(period: Period): Period {
    const earlier = this.#periods.filter(({ fromSlot }) => fromSlot <= period.fromSlot);
    for (const other of earlier) other.toSlot = Math.min(other.toSlot, period.fromSlot);
    this.#periods = [...earlier.slice(1 - MAX_PERIODS), period];
    return period;
  }
}
