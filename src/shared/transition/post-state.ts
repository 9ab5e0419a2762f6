import {
  type BlockRef,
  copyOf,
  ROOT_BYTES,
  type Root,
  readRoot,
  readUint64,
  writeRoot,
  writeUint32,
  writeUint64,
  ZERO_ROOT,
} from "../bytes.js";
import { VerityError } from "../errors.js";
import type { Frontier } from "../merkle/incremental-root.js";
import { type ChainConstants, headerRoot, stateRoot } from "../merkle/roots.js";
import { type Bitlist, bitCount, mergeBits, setBit, sliceBitlist } from "../ssz/bitlist.js";
import { HEADER, readCheckpoint, withStateRoot, writeCheckpoint } from "../ssz/block-bytes.js";
import { OFFSET_BYTES } from "../ssz/layout.js";
import { countValidators } from "../ssz/registry.js";
import { joinState, type StateFields, splitDiff } from "../ssz/state-bytes.js";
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
  /** Rejects any block on this state, once the transition comes to the attestations. */
  readonly tallyError?: VerityError;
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

/** Only a state from outside can break these rules: the transition keeps them. */
export function findTallyError(fields: StateFields): VerityError | undefined {
  const { justificationsRoots: roots, justificationsValidators: voters } = fields;
  const tallies = roots.length / ROOT_BYTES;
  const validators = countValidators(fields);
  if (bitCount(voters) !== tallies * validators) {
    const message = `the state has ${bitCount(voters)} justifications_validators for ${tallies} roots and ${validators} validators`;
    return new VerityError("JUSTIFICATION_VOTES_LENGTH_MISMATCH", message);
  }
  for (let at = 0; at < tallies; at++) {
    if (readRoot(roots, at * ROOT_BYTES) !== ZERO_ROOT) continue;
    return new VerityError(
      "ZERO_HASH_JUSTIFICATION_ROOT",
      `the state's justifications_roots[${at}] is zero`,
    );
  }
  return undefined;
}

/** Reads any `State` as a block's parent. The state root in its header may be zero or filled in. */
export function readPreState(fields: StateFields, constants: ChainConstants): PostState {
  const latest = fields.latestBlockHeader;
  const isFilledIn = readRoot(latest, HEADER.stateRoot) !== ZERO_ROOT;
  const header = isFilledIn ? latest : withStateRoot(latest, stateRoot(fields, constants));
  return { ...readPostState(fields, headerRoot(header)), tallyError: findTallyError(fields) };
}

/** Where the fields of a `StateDiff` lie. Its three lists have their offsets there. */
const DIFF = { base: 0, slot: 32, justified: 40, finalized: 80, offsets: 120, lists: 132 };

/** Encodes the `StateDiff` of a state by hand, since this runs on the main thread for every block. */
export function encodeDiff(state: PostState, parentRoot: Root): Buffer {
  const { justifiedSlots, tallies, validatorCount } = state;
  const rootsAt = DIFF.lists + justifiedSlots.length;
  const votersAt = rootsAt + tallies.length * ROOT_BYTES;
  const endBit = 8 * votersAt + tallies.length * validatorCount;
  const diff = Buffer.allocUnsafe((endBit >> 3) + 1).fill(0, votersAt);
  writeRoot(diff, DIFF.base, parentRoot);
  writeUint64(diff, DIFF.slot, state.slot);
  writeCheckpoint(diff, DIFF.justified, state.justified);
  writeCheckpoint(diff, DIFF.finalized, state.finalized);
  writeUint32(diff, DIFF.offsets, DIFF.lists);
  writeUint32(diff, DIFF.offsets + OFFSET_BYTES, rootsAt);
  writeUint32(diff, DIFF.offsets + 2 * OFFSET_BYTES, votersAt);
  diff.set(justifiedSlots, DIFF.lists);
  tallies.forEach(({ rootBytes, voters }, at) => {
    diff.set(rootBytes, rootsAt + at * ROOT_BYTES);
    mergeBits(diff, 8 * votersAt + at * validatorCount, voters, 0, validatorCount);
  });
  setBit(diff, endBit);
  return diff;
}

/** The whole `State` that a block with this header and diff leaves behind. */
export function encodeState(
  { config, validators }: Pick<ChainConstants, "config" | "validators">,
  header: Uint8Array,
  diff: Uint8Array,
  ...history: Uint8Array[]
): Buffer {
  return joinState({
    ...splitDiff(diff),
    config,
    validators,
    latestBlockHeader: withStateRoot(header, ZERO_ROOT),
    historicalBlockHashes: history,
  });
}
