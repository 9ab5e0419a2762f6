import { type Deferred, deferred } from "../../../../shared/async/promises.js";
import { asVerityError, type VerityError } from "../../../../shared/errors.js";
import type { Backend, Operation, Snapshot } from "../../backend/backend.js";
import type { Metrics } from "../../metrics.js";

/** The changes that are written to the backend as one batch. */
export interface WriteGroup {
  readonly operations: readonly Operation[];
  readonly needsSync: boolean;
  /** Takes over a snapshot from just after the write. Groups are published in order. */
  publish(snapshot: Snapshot): void;
}

export interface Commit {
  /** The group takes no more changes. */
  readonly sealed: Promise<void>;
  /** The backend has no more use for the proofs of this group and of all earlier groups. */
  readonly copied: Promise<void>;
  /** The backend has the group's batch. */
  readonly written: Promise<void>;
  /** Readers see the group, after any fsync that it or an earlier group needed. */
  readonly committed: Promise<void>;
}

type PendingCommit = Record<keyof Commit, Deferred<void>>;

const eachStep = <T>(make: (step: keyof Commit) => T): Record<keyof Commit, T> => ({
  sealed: make("sealed"),
  copied: make("copied"),
  written: make("written"),
  committed: make("committed"),
});

/** How far writes may run ahead of a slow fsync. More hides its jitter; fewer keeps gossip prompt. */
const MAX_UNPUBLISHED_GROUPS = 4;

/** Commits groups in order, overlapping their writes and syncs so that the disk stays busy. */
export class CommitQueue {
  failure: VerityError | undefined;
  /** The newest group's commit. */
  last: Commit = eachStep(() => Promise.resolve());
  readonly #backend: Backend;
  readonly #metrics: Metrics;
  readonly #seal: () => WriteGroup;
  readonly #onFailure: (error: VerityError) => void;
  /** The commits of the last few groups, oldest first. */
  readonly #recent: Promise<void>[] = [];
  /** Resolving it lets the open group be sealed. */
  #due: Deferred<void> | undefined;
  #beforeLast: Commit = this.last;

  constructor(
    backend: Backend,
    metrics: Metrics,
    seal: () => WriteGroup,
    onFailure: (error: VerityError) => void,
  ) {
    this.#backend = backend;
    this.#metrics = metrics;
    this.#seal = seal;
    this.#onFailure = onFailure;
  }

  /**
   * Returns the commit of the open group, which is sealed at once unless two groups are still being
   * copied, or four are unpublished.
   */
  request(): Commit {
    this.#open().resolve();
    return this.last;
  }

  /** As `request`, but the group first waits this long for more changes, or until the next `request`. */
  requestWithin(delayMs: number): void {
    if (this.#due) return;
    const due = this.#open();
    const timer = setTimeout(due.resolve, delayMs);
    void due.promise.then(() => clearTimeout(timer));
  }

  /** Seals a group that is waiting for more changes. */
  hurry(): void {
    this.#due?.resolve();
  }

  #open(): Deferred<void> {
    if (this.#due) return this.#due;
    const due = deferred();
    const pending = eachStep(() => deferred());
    const previous = this.last;
    const room = this.#beforeLast.copied;
    this.#beforeLast = previous;
    this.#due = due;
    this.last = eachStep((step) => pending[step].promise);
    this.#commit(
      pending,
      previous,
      due.promise.then(() => room),
    ).catch((error: unknown) => this.#fail(pending, previous, error));
    return due;
  }

  async #commit(pending: PendingCommit, previous: Commit, ready: Promise<void>): Promise<void> {
    await ready;
    if (this.#recent.length >= MAX_UNPUBLISHED_GROUPS) await this.#recent.shift();
    if (this.failure) throw this.failure;
    this.#recent.push(pending.committed.promise);
    this.#due = undefined;
    const group = this.#seal();
    pending.sealed.resolve();

    void this.#backend.copy?.(group.operations).then(pending.copied.resolve);
    await this.#backend.prepare?.(group.operations);
    await previous.written;
    const startedMs = performance.now();
    if (group.operations.length > 0) await this.#backend.write(group.operations);
    this.#metrics.addStageTime("write", performance.now() - startedMs);
    const snapshot = this.#backend.snapshot();
    pending.copied.resolve();
    pending.written.resolve();
    try {
      if (group.needsSync) await this.#sync();
      await previous.committed;
    } catch (error) {
      snapshot.release();
      throw error;
    }
    group.publish(snapshot);
    pending.committed.resolve();
  }

  async #sync(): Promise<void> {
    const stopTimer = this.#metrics.fsyncSeconds.startTimer();
    await this.#backend.sync();
    stopTimer();
  }

  /** After a failed commit memory no longer matches the disk, so the queue stops for good. */
  #fail(
    { sealed, copied, written, committed }: PendingCommit,
    previous: Commit,
    error: unknown,
  ): void {
    const reject = (): void => {
      for (const step of [sealed, copied, written, committed]) step.reject(this.failure);
    };
    // The group before may still be reading a slab that it shares with this one.
    previous.written.then(reject, reject);
    this.stop(error);
  }

  /** Nothing more is written. Returns the error that every later commit fails with. */
  stop(error: unknown): VerityError {
    if (this.failure) return this.failure;
    this.failure = asVerityError(error, "IO_ERROR", "a commit failed");
    this.#onFailure(this.failure);
    return this.failure;
  }

  /** Waits for every group, whatever becomes of it. */
  async drain(): Promise<void> {
    this.hurry();
    await Promise.allSettled([...this.#recent, this.last.committed]);
  }
}
