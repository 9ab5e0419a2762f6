import { VerityError } from "../errors.js";
import { deferred } from "./promises.js";

/** Counts work in progress, refuses more than `limit` of it with `BUSY`, and can wait for it to end. */
export class InFlight {
  count = 0;
  readonly #what: string;
  readonly #limit: number;
  #idle = deferred();

  constructor(what: string, limit = Number.POSITIVE_INFINITY) {
    this.#what = what;
    this.#limit = limit;
  }

  /** Returns the function that ends the work. Calling that again does nothing. */
  acquire(): () => void {
    if (this.count >= this.#limit)
      throw new VerityError("BUSY", `${this.#limit} ${this.#what} are in progress already`);
    if (this.count++ === 0) this.#idle = deferred();
    let isReleased = false;
    return () => {
      if (!isReleased && --this.count === 0) this.#idle.resolve();
      isReleased = true;
    };
  }

  async run<T>(work: () => Promise<T>): Promise<T> {
    const release = this.acquire();
    try {
      return await work();
    } finally {
      release();
    }
  }

  async drain(): Promise<void> {
    while (this.count > 0) await this.#idle.promise;
  }
}
