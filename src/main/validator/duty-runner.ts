import { setMaxListeners } from "node:events";
import type { Database, SigningRole } from "../../index.js";
import { abortable, linkAbort } from "../../shared/async/promises.js";
import { intervalMsOf } from "../../shared/clock.js";
import { MAX_LAG_SLOTS } from "../../shared/constants.js";
import { hasCode, messageOf, VerityError } from "../../shared/errors.js";
import type { DutyContext, Publisher, Signer } from "./duty-tasks.js";

export interface Duty {
  /** For the log, such as "proposal". */
  readonly name: string;
  /** After this many intervals it is logged as late. */
  readonly intervals: number;
  /** Starts its tasks, each of which may fail alone. */
  start(context: DutyContext): Promise<void>[] | Promise<Promise<void>[]>;
}

/** The refusals of `reserve` that are part of normal running. */
const SKIPS = ["SLOT_ALREADY_SIGNED", "SLOT_BEFORE_OPEN", "SLOT_NOT_DUE"] as const;

/** How long a write or a send that is under way may take to finish, once its duty has ended. */
const GRACE_MS = 1000;

/** Runs duties side by side, so that none waits for another, and logs those that are late or fail. */
export class DutyRunner {
  readonly #node: Pick<DutyContext, "db" | "network" | "signer">;
  readonly #stopping: AbortSignal;
  readonly #onFatal: (error: unknown) => void;
  readonly #running = new Set<Promise<void>>();

  constructor(
    node: { db: Database; network: Publisher; signer: Signer },
    stopping: AbortSignal,
    onFatal: (error: unknown) => void,
  ) {
    this.#node = node;
    this.#stopping = stopping;
    this.#onFatal = onFatal;
  }

  start(duty: Duty, slot: number): void {
    const running = this.#run(duty, slot).finally(() => this.#running.delete(running));
    this.#running.add(running);
  }

  /** Once `stopping` has aborted, this waits briefly for the database and the network, and not for the signer. */
  async idle(): Promise<void> {
    await Promise.all(this.#running);
  }

  async #run(duty: Duty, slot: number): Promise<void> {
    const { db } = this.#node;
    const what = `the ${duty.name} of slot ${slot}`;
    const ending = new AbortController();
    // There is a listener for each validator.
    setMaxListeners(0, ending.signal);
    const unlink = linkAbort(ending, this.#stopping);
    const dueMs = duty.intervals * intervalMsOf(db);
    const giveUp = (): void =>
      ending.abort(new VerityError("TIMEOUT", `there was no answer in ${MAX_LAG_SLOTS} slots`));
    const timers = [
      setTimeout(() => db.logger.warn(`${what} is late: it has taken over ${dueMs} ms`), dueMs),
      setTimeout(giveUp, MAX_LAG_SLOTS * db.slotMs),
    ];
    const context: DutyContext = {
      ...this.#node,
      slot,
      reserve: (validator, role) => this.#reserve(validator, role, slot),
      ask: (call) => askSigner(call, ending.signal),
    };
    try {
      const settled = (async () => Promise.allSettled(await duty.start(context)))();
      const results = await abortable(settled, ending.signal, { graceMs: GRACE_MS });
      this.#report(
        what,
        results.flatMap((result) => (result.status === "rejected" ? [result.reason] : [])),
      );
    } catch (error) {
      this.#report(what, [error]);
    } finally {
      for (const timer of timers) clearTimeout(timer);
      unlink();
    }
  }

  async #reserve(validator: number, role: SigningRole, slot: number): Promise<boolean> {
    const { signing, logger } = this.#node.db;
    if (this.#stopping.aborted) return false;
    try {
      await signing.reserve(validator, role, slot);
      return true;
    } catch (error) {
      // `BUSY` reserves no slot, and the disk may recover.
      if (hasCode(error, "BUSY")) throw error;
      if (SKIPS.some((code) => hasCode(error, code)))
        logger.debug(`validator ${validator} skips its ${role}: ${messageOf(error)}`);
      else this.#onFatal(error);
      return false;
    }
  }

  /** One line for a duty, since thousands of validators may fail for one reason. */
  #report(what: string, errors: readonly unknown[]): void {
    if (errors.length === 0 || this.#stopping.aborted) return;
    const closed = errors.find((error) => hasCode(error, "CLOSED"));
    const count = errors.length > 1 ? ` ${errors.length} times, first` : "";
    if (closed) this.#onFatal(closed);
    else this.#node.db.logger.warn(`${what} failed${count}: ${messageOf(errors[0])}`);
  }
}

/** Whatever the signer throws is wrapped, so that no code of its own can stop the node. */
async function askSigner(
  call: () => Uint8Array | Promise<Uint8Array>,
  signal: AbortSignal,
): Promise<Uint8Array> {
  signal.throwIfAborted();
  const asking = async (): Promise<Uint8Array> => {
    try {
      const answer: unknown = await call();
      if (answer instanceof Uint8Array) return answer;
      throw new Error(`it returned ${typeof answer}, and not bytes`);
    } catch (error) {
      throw new Error(`the signer failed: ${messageOf(error)}`);
    }
  };
  return abortable(asking(), signal);
}
