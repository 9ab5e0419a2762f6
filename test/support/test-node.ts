import { BitArray } from "@chainsafe/ssz";
import type { OpenOptions } from "../../src/main/database/options.js";
import type { StorageHooks } from "../../src/main/engine/open-storage.js";
import { tables } from "../../src/main/engine/store/schema.js";
import { TableReader } from "../../src/main/engine/store/tables.js";
import {
  attestationOf,
  BlockBuilder,
  type BuiltBlock,
} from "../../src/main/testing/generate/block-builder.js";
import { generateChain } from "../../src/main/testing/generate/generate-chain.js";
import type { BlockRef } from "../../src/shared/bytes.js";
import {
  type AggregatedAttestation,
  type Block,
  SignedAggregatedAttestation,
  SignedAttestation,
  SignedBlock,
} from "../../src/shared/ssz/containers.js";
import { backendOf, open } from "./engine.js";

/** Six validators, so four are a supermajority. */
export const { genesis } = generateChain({ slots: 1, validators: 6 });
export const MAJORITY = [0, 1, 2, 3];
const PROOF = Uint8Array.of(1, 2, 3);

const builder = new BlockBuilder(genesis);
export const g = { ...builder.genesisState.block, state: builder.genesisState };
export const unknownBlock: BlockRef = { slot: 1, root: `0x${"ee".repeat(32)}` };

export const child = (
  parent: Pick<BuiltBlock, "state">,
  slot: number,
  ...votes: AggregatedAttestation[]
) => builder.build(parent.state, slot, votes, PROOF);

/** By default it is cast in its head's slot, and its target is genesis, which justifies nothing. */
export function vote(
  voters: number[],
  head: BlockRef,
  rest: { slot?: number; target?: BlockRef; source?: BlockRef } = {},
) {
  const bits = Array.from({ length: Math.max(0, ...voters) + 1 }, (_, at) => voters.includes(at));
  return attestationOf({ slot: head.slot, head, target: g, source: g, ...rest }, bits);
}

export const justify = (source: BlockRef, target: BlockRef) =>
  vote(MAJORITY, target, { source, target });

export const aggregate = ({ data, aggregationBits }: AggregatedAttestation, proof = PROOF) =>
  SignedAggregatedAttestation.serialize({ data, proof: { participants: aggregationBits, proof } });

export const single = ({ data, aggregationBits }: AggregatedAttestation, fill = 1) =>
  SignedAttestation.serialize({
    validatorIndex: BigInt(aggregationBits.getTrueBitIndexes()[0] ?? 0),
    data,
    signature: new Uint8Array(2536).fill(fill),
  });

export const noVoters = (of: AggregatedAttestation) => ({
  ...of,
  aggregationBits: BitArray.fromBitLen(1),
});

export function altered({ ssz }: BuiltBlock, changes: Partial<Block>, proof = PROOF) {
  const { block } = SignedBlock.deserialize(ssz);
  return SignedBlock.serialize({ block: { ...block, ...changes }, proof: { proof } });
}

export const ref = ({ slot, root }: BlockRef) => ({ slot, root });
export const byRoot = <T extends BlockRef>(a: T, b: T): [smaller: T, larger: T] =>
  a.root < b.root ? [a, b] : [b, a];

/** After `a3`, `a2` is justified and `a1` finalized. */
export const a1 = child(g, 1);
export const a2 = child(a1, 2, justify(g, a1));
export const a3 = child(a2, 3, justify(a1, a2));

/** A database with a clock that the test sets. It opens at interval 0, with the clock at `slot`. */
export async function startNode(slot: number, options: Partial<OpenOptions>, hooks?: StorageHooks) {
  const time = { interval: 0 };
  const clock = () => genesis.genesisTime * 1000 + time.interval * 800;
  const reopen = (more: Partial<OpenOptions> = {}) =>
    open({ genesis, clock, ...options, ...more }, hooks);
  const db = await reopen();
  time.interval = slot * 5;
  return {
    db,
    time,
    reopen,
    async add(...blocks: BuiltBlock[]) {
      for (const { ssz } of blocks) await db.importBlock(ssz, { wait: false });
    },
    /** The validators with a row in a vote table. */
    async voters(table: "knownVotes" | "pendingVotes") {
      return (await new TableReader(backendOf(db)).all(tables[table])).map(([key]) => key);
    },
  };
}

export const rejectedAs = (code: string) => ({ name: "VerityError", code });
