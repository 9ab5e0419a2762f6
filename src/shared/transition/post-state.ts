import {
  type BlockRef,
  copyOf,
  fromHex,
  ROOT_BYTES,
  type Root,
  readRoot,
  readUint64,
  uint64Bytes,
  ZERO_ROOT,
} from "../bytes.js";
import type { Frontier } from "../merkle/frontier.js";
import type { ChainConstants } from "../merkle/roots.js";
import { type Bitlist, emptyBitlist, mergeBits, sliceBitlist } from "../ssz/bitlist.js";
import { checkpointBytes, HEADER, readCheckpoint, withStateRoot } from "../ssz/block-bytes.js";
import {
  countValidators,
  joinDiff,
  joinState,
  type StateFields,
  splitDiff,
} from "../ssz/state-bytes.js";
import { History } from "./history.js";

/** The votes so far for a target that is not yet justified. */
export interface Tally {
  readonly root: Root;
  readonly rootBytes: Uint8Array;
  readonly voters: Bitlist;
}

/** The part of a state that attestations change. */
export interface Justifications {
  readonly justified: BlockRef;
  readonly finalized: BlockRef;
  /** Bit `i` stands for slot `finalized.slot + 1 + i`. */
  readonly justifiedSlots: Bitlist;
  /** Ascending by root. */
  readonly tallies: readonly Tally[];
}

/** A state in the form that the transition works on. Immutable, and cheap to derive. */
export interface PostState extends Justifications {
  readonly slot: number;
  /** The block of `latest_block_header`. */
  readonly block: BlockRef;
  readonly history: History;
  readonly validatorCount: number;
}

/** The result keeps the history's bytes in `fields`, so they must not change. */
export function readPostState(
  fields: StateFields,
  blockRoot: Root,
  frontier?: Frontier,
): PostState {
  const validatorCount = countValidators(fields);
  const roots = copyOf(fields.justificationsRoots);
  const tallies = Array.from(
    { length: roots.length / ROOT_BYTES },
    (_, at): Tally => ({
      root: readRoot(roots, at * ROOT_BYTES),
      rootBytes: roots.subarray(at * ROOT_BYTES, (at + 1) * ROOT_BYTES),
      voters: sliceBitlist(fields.justificationsValidators, at * validatorCount, validatorCount),
    }),
  );
  return {
    justified: readCheckpoint(fields.latestJustified),
    finalized: readCheckpoint(fields.latestFinalized),
    justifiedSlots: copyOf(fields.justifiedSlots),
    tallies: tallies.sort((a, b) => (a.root < b.root ? -1 : 1)),
    slot: readUint64(fields.slot, 0),
    block: { slot: readUint64(fields.latestBlockHeader, HEADER.slot), root: blockRoot },
    history: History.of(fields.historicalBlockHashes, frontier),
    validatorCount,
  };
}

/** The `StateDiff` of `state`, whose block is a child of `parentRoot`. */
export function encodeDiff(state: PostState, parentRoot: Root): Buffer {
  const { tallies, validatorCount } = state;
  const roots = Buffer.allocUnsafe(tallies.length * ROOT_BYTES);
  const voters = emptyBitlist(tallies.length * validatorCount);
  tallies.forEach((tally, at) => {
    roots.set(tally.rootBytes, at * ROOT_BYTES);
    mergeBits(voters, at * validatorCount, tally.voters, 0, validatorCount);
  });
  return joinDiff({
    baseBlockRoot: fromHex(parentRoot),
    slot: uint64Bytes(state.slot),
    latestJustified: checkpointBytes(state.justified),
    latestFinalized: checkpointBytes(state.finalized),
    justifiedSlots: state.justifiedSlots,
    justificationsRoots: roots,
    justificationsValidators: voters,
  });
}

/** The whole `State` that a block with this header and diff leaves behind. */
export function encodeState(
  { config, validators }: Pick<ChainConstants, "config" | "validators">,
  header: Uint8Array,
  diff: Uint8Array,
  history: Uint8Array,
  moreHistory?: Uint8Array,
): Buffer {
  return joinState(
    {
      ...splitDiff(diff),
      config,
      validators,
      latestBlockHeader: withStateRoot(header, ZERO_ROOT),
      historicalBlockHashes: history,
    },
    moreHistory,
  );
}
