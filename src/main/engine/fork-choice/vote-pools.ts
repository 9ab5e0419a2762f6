import { LRUCache } from "lru-cache";
import { toHex } from "../../../shared/bytes.js";
import { MIB } from "../../../shared/constants.js";
import type { PoolLimit } from "../../../shared/fair-share.js";
import type {
  AttestationData,
  SignedAggregatedAttestation,
  SignedAttestation,
} from "../../../shared/ssz/containers.js";
import type { BlockNode } from "./block-tree.js";
import type { Vote } from "./latest-votes.js";

/** The pooled signatures of one vote. */
export interface SignatureGroup {
  /** The vote that they sign. */
  readonly data: AttestationData;
  /** Ascending by validator. */
  readonly signatures: readonly { readonly validator: number; readonly signature: Uint8Array }[];
}

/** Four slots of signatures from a full registry. */
export const DEFAULT_SIGNATURE_POOL: PoolLimit = { entries: 16_384, bytes: 48 * MIB };
export const DEFAULT_AGGREGATE_POOL: PoolLimit = { entries: 512, bytes: 32 * MIB };

/** What an entry costs beyond its signature or proof: its objects, its data and its voters. */
const ENTRY_OVERHEAD_BYTES = 1024;

interface Entry<Message> {
  readonly vote: Vote;
  readonly message: Message;
  readonly sizeBytes: number;
}

interface Group extends SignatureGroup {
  readonly signatures: SignatureGroup["signatures"][number][];
}

type Pool<Message> = LRUCache<string, Entry<Message>>;

function createPool<Message>({ entries, bytes }: PoolLimit): Pool<Message> {
  return new LRUCache({
    max: entries,
    maxSize: bytes,
    sizeCalculation: ({ sizeBytes }) => sizeBytes + ENTRY_OVERHEAD_BYTES,
  });
}

const messagesOf = <Message>(pool: Pool<Message>): Message[] =>
  [...pool.values()].reverse().map(({ message }) => message);

function dropFrom<Message>(pool: Pool<Message>, isDropped: (head: BlockNode) => boolean): void {
  if (pool.size === 0) return;
  for (const [key, { vote }] of [...pool.entries()]) if (isDropped(vote.head)) pool.delete(key);
}

/** Inputs for aggregating and for building blocks. Fork choice never reads them. A full pool drops its oldest. */
export class VotePools {
  readonly #signatures: Pool<SignedAttestation>;
  readonly #pending: Pool<SignedAggregatedAttestation>;
  readonly #known: Pool<SignedAggregatedAttestation>;

  constructor(signatures: PoolLimit, aggregates: PoolLimit) {
    this.#signatures = createPool(signatures);
    this.#pending = createPool(aggregates);
    this.#known = createPool(aggregates);
  }

  get sizes(): { signatures: number; pending: number; known: number } {
    return {
      signatures: this.#signatures.size,
      pending: this.#pending.size,
      known: this.#known.size,
    };
  }

  addSignature(vote: Vote, message: SignedAttestation): void {
    const entry = { vote, message, sizeBytes: message.signature.length };
    this.#signatures.set(`${vote.root} ${message.validatorIndex}`, entry);
  }

  addAggregate(vote: Vote, message: SignedAggregatedAttestation): void {
    const { participants, proof } = message.proof;
    this.#pending.set(`${vote.root} ${toHex(participants.uint8Array)}`, {
      vote,
      message,
      sizeBytes: proof.length,
    });
  }

  drainSignatures(): SignatureGroup[] {
    const groups = new Map<string, Group>();
    for (const { vote, message } of [...this.#signatures.values()].reverse()) {
      const group: Group = groups.get(vote.root) ?? { data: message.data, signatures: [] };
      groups.set(vote.root, group);
      group.signatures.push({
        validator: Number(message.validatorIndex),
        signature: message.signature,
      });
    }
    this.#signatures.clear();
    for (const { signatures } of groups.values())
      signatures.sort((a, b) => a.validator - b.validator);
    return [...groups.values()];
  }

  /** Oldest first. */
  aggregates(stage: "pending" | "known"): SignedAggregatedAttestation[] {
    return messagesOf(stage === "pending" ? this.#pending : this.#known);
  }

  /** Proofs move along with their votes. */
  acceptPending(): void {
    for (const [key, entry] of [...this.#pending.entries()].reverse()) this.#known.set(key, entry);
    this.#pending.clear();
  }

  dropWhere(isDropped: (head: BlockNode) => boolean): void {
    dropFrom(this.#signatures, isDropped);
    dropFrom(this.#pending, isDropped);
    dropFrom(this.#known, isDropped);
  }
}
