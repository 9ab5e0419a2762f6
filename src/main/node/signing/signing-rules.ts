// A restored or copied datadir may have old watermarks, so these rules also use the clock and the chain.

import type { ChainClock } from "../../../shared/clock.js";
import { present, VerityError } from "../../../shared/errors.js";
import { type PublicKey, SIGNING_ROLES } from "../../engine/store/key-codecs.js";
import type { ObservedSigners } from "./observed-signers.js";
import type { WatermarkTable } from "./watermark-table.js";

export class SigningRules {
  readonly #observed: ObservedSigners;
  readonly #clock: ChainClock;
  readonly #marks: WatermarkTable;
  /** The first slot to sign: an earlier process may have reserved up to one slot past the open. */
  readonly #firstSlot: number;
  /** By validator, what showed that another node has its keys. */
  readonly #usedElsewhere = new Map<number, string>();

  constructor(marks: WatermarkTable, observed: ObservedSigners, clock: ChainClock) {
    this.#observed = observed;
    this.#clock = clock;
    this.#marks = marks;
    this.#firstSlot = Math.floor(clock.elapsedMs() / clock.slotMs) + 2;
  }

  /** Throws `KEY_IN_USE` if another node was seen to sign for a validator that has this key. */
  requireUnusedElsewhere(key: PublicKey): void {
    for (const { validator } of this.#marks.placesOf(key)) {
      const evidence = this.noteUseElsewhere(validator);
      if (!evidence) continue;
      const message = `another node is using the keys of validator ${validator}: ${evidence}. Stop one of the two, and restart the other`;
      throw new VerityError("KEY_IN_USE", message);
    }
  }

  /** Records use of the keys by another node; call it before an import raises a watermark. */
  noteUseElsewhere(validator: number): string | undefined {
    for (const role of SIGNING_ROLES) {
      const slot = this.#observed.slotOf({ validator, role });
      if (slot < 0 || this.#usedElsewhere.has(validator)) continue;
      const key = present(this.#marks.keyAt({ validator, role }), "the validator's key");
      if (slot > this.#marks.slotOf(key))
        this.#usedElsewhere.set(validator, `its ${role} for slot ${slot} was not reserved here`);
      const twice = this.#observed.slotSignedTwice({ validator, role });
      if (twice >= 0) this.#usedElsewhere.set(validator, `it has two ${role}s for slot ${twice}`);
    }
    return this.#usedElsewhere.get(validator);
  }

  requireSignableSlot(slot: number): void {
    const clock = this.#clock;
    if (slot * clock.slotMs - clock.elapsedMs() > clock.slotMs) {
      const now = clock.elapsedMs() < 0 ? "before genesis" : `at slot ${clock.slot()}`;
      const message = `slot ${slot} begins more than a slot from now; the clock is ${now}`;
      throw new VerityError("SLOT_NOT_DUE", message, { slot });
    }
    if (slot < this.#firstSlot) {
      const message = `an earlier process may have signed slot ${slot}; signing starts at slot ${this.#firstSlot}`;
      throw new VerityError("SLOT_BEFORE_OPEN", message, { slot });
    }
  }
}
