import { setMaxListeners } from "node:events";
import { InFlight } from "../../shared/async/in-flight.js";
import { linkAbort } from "../../shared/async/promises.js";
import { VerityError } from "../../shared/errors.js";

/** The limit on one kind of call, past which a call is refused with `BUSY`. */
export interface CallLimit {
  /** Refused once the database is closing. */
  call<T>(work: () => Promise<T>): Promise<T>;
  /** Also refused if the database is read-only or its writer has stopped. */
  write<T>(work: () => Promise<T>): Promise<T>;
}

/** Limits the calls into an open database, and lets `close` wait for them. */
export class CallLimiter {
  readonly #closing = new AbortController();
  readonly #limits: InFlight[] = [];
  readonly #requireWritable: () => void;

  constructor(requireWritable: () => void) {
    this.#requireWritable = requireWritable;
    // The call limits bound the number of listeners.
    setMaxListeners(0, this.#closing.signal);
  }

  /** Aborts, with `CLOSED`, when `close` is called. */
  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  limit(what: string, limit: number): CallLimit {
    const calls = new InFlight(what, limit);
    this.#limits.push(calls);
    const call: CallLimit["call"] = async (work) => {
      this.closing.throwIfAborted();
      return calls.run(work);
    };
    const write: CallLimit["write"] = (work) =>
      call(async () => {
        this.#requireWritable();
        return work();
      });
    return { call, write };
  }

  /** Runs a long task that `close` stops, as the caller's signal does. */
  async stoppable<T>(
    signal: AbortSignal | undefined,
    task: (signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    const stop = new AbortController();
    const unlinkAbort = linkAbort(stop, signal, this.closing);
    try {
      return await task(stop.signal);
    } finally {
      unlinkAbort();
    }
  }

  /** Refuses new calls at once, and resolves when those in progress have ended. */
  async close(): Promise<void> {
    this.#closing.abort(new VerityError("CLOSED", "the database is closed"));
    await Promise.all(this.#limits.map((calls) => calls.drain()));
  }
}
