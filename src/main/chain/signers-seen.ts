import { readUint64 } from "../../shared/bytes.js";
import { setBitIndexes } from "../../shared/ssz/bitlist.js";
import { ATTESTATION_DATA, type AttestationBytes } from "../../shared/ssz/block-bytes.js";
import type { BlockContent } from "../../shared/transition/apply-block.js";
import type { KeyPlace, SigningRole } from "../store/keys.js";

/** The latest slot that each validator was seen to sign, of those that began after the open. */
export class SignersSeen {
  readonly #firstSlot: number;
  readonly #slots: Record<SigningRole, Float64Array>;

  constructor(validatorCount: number, firstSlot: number) {
    const none = (): Float64Array => new Float64Array(validatorCount).fill(-1);
    this.#firstSlot = firstSlot;
    this.#slots = { attestation: none(), proposal: none() };
  }

  /** -1 if there is none. */
  slotOf({ validator, role }: KeyPlace): number {
    return this.#slots[role][validator] ?? -1;
  }

  addVote({ data, voters }: AttestationBytes): void {
    const slot = readUint64(data, ATTESTATION_DATA.slot);
    if (slot < this.#firstSlot) return;
    for (const validator of setBitIndexes(voters))
      this.#raise({ validator, role: "attestation" }, slot);
  }

  addBlock({ slot, proposerIndex, attestations }: BlockContent): void {
    if (slot < this.#firstSlot) return;
    this.#raise({ validator: proposerIndex, role: "proposal" }, slot);
    for (const vote of attestations) this.addVote(vote);
  }

  #raise(place: KeyPlace, slot: number): void {
    if (slot > this.slotOf(place)) this.#slots[place.role][place.validator] = slot;
  }
}
