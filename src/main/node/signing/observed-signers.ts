import { fromHex, readUint64 } from "../../../shared/bytes.js";
import type { ChainClock } from "../../../shared/clock.js";
import { setBitIndexes } from "../../../shared/ssz/bitlist.js";
import { ATTESTATION_DATA, type AttestationBytes } from "../../../shared/ssz/block-bytes.js";
import type { BlockContent } from "../../../shared/transition/apply-block.js";
import { crc32c } from "../../../shared/wire/crc.js";
import type { KeyPlace, SigningRole } from "../../engine/store/key-codecs.js";
import type { EventBus } from "../events.js";

/** What each validator was seen to sign, in the slots that began after the open. */
export class ObservedSigners {
  readonly #firstSlot: number;
  /** By validator: its latest slot, a checksum of what it signed there, and a slot that it signed twice. */
  readonly #seen: Record<SigningRole, Record<"slot" | "checksum" | "twice", Float64Array>>;

  constructor(validatorCount: number, clock: ChainClock, events: EventBus) {
    const none = (): Float64Array => new Float64Array(validatorCount).fill(-1);
    this.#firstSlot = Math.floor(clock.elapsedMs() / clock.slotMs) + 1;
    this.#seen = {
      attestation: { slot: none(), checksum: none(), twice: none() },
      proposal: { slot: none(), checksum: none(), twice: none() },
    };
    events.on("blockAdded", (block) => this.#addBlock(block));
    events.on("voteSeen", (vote) => this.#addVote(vote));
  }

  /** The latest slot that this key was seen to sign, or -1. */
  slotOf({ validator, role }: KeyPlace): number {
    return this.#seen[role].slot[validator] ?? -1;
  }

  /** A slot for which it signed two different messages, or -1. */
  slotSignedTwice({ validator, role }: KeyPlace): number {
    return this.#seen[role].twice[validator] ?? -1;
  }

  #addVote({ data, voters }: AttestationBytes): void {
    const slot = readUint64(data, ATTESTATION_DATA.slot);
    if (slot < this.#firstSlot) return;
    const checksum = crc32c(data);
    for (const validator of setBitIndexes(voters))
      this.#add({ validator, role: "attestation" }, slot, checksum);
  }

  #addBlock({ slot, root, proposerIndex, attestations }: BlockContent): void {
    if (slot < this.#firstSlot) return;
    this.#add({ validator: proposerIndex, role: "proposal" }, slot, crc32c(fromHex(root)));
    for (const vote of attestations) this.#addVote(vote);
  }

  #add(place: KeyPlace, slot: number, checksum: number): void {
    const seen = this.#seen[place.role];
    const { validator } = place;
    if (slot === this.slotOf(place) && checksum !== seen.checksum[validator])
      seen.twice[validator] = slot;
    if (slot <= this.slotOf(place)) return;
    seen.slot[validator] = slot;
    seen.checksum[validator] = checksum;
  }
}
