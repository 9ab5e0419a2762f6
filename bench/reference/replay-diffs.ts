import { tables } from "../../src/main/engine/store/schema.js";
import type { TableReader } from "../../src/main/engine/store/tables.js";
import { type Root, toHex } from "../../src/shared/bytes.js";
import { present } from "../../src/shared/errors.js";
import { BlockHeader, State, StateDiff } from "../../src/shared/ssz/containers.js";

/**
 * Rebuilds a state the plain way: the snapshot as a tree, then each diff in turn. It is given the
 * blocks' roots, reads all their diffs at once, and hashes only at the end.
 */
export async function replayDiffs(
  reader: TableReader,
  base: Root,
  blocks: readonly Root[],
): Promise<{ root: Root; ssz: Uint8Array }> {
  const [snapshot, diffs, header] = await Promise.all([
    reader.require(tables.snapshots, base),
    reader.requireMany(tables.diffs, blocks),
    reader.require(tables.headers, present(blocks.at(-1), "the last block")),
  ]);
  const state = State.deserializeToViewDU(snapshot);
  const zero = new Uint8Array(32);
  for (const bytes of diffs) {
    const diff = StateDiff.deserializeToViewDU(bytes);
    state.historicalBlockHashes.push(diff.baseBlockRoot);
    while (state.historicalBlockHashes.length < diff.slot) state.historicalBlockHashes.push(zero);
    state.slot = diff.slot;
    state.latestJustified = diff.latestJustified;
    state.latestFinalized = diff.latestFinalized;
    state.justifiedSlots = diff.justifiedSlots;
    state.justificationsRoots = diff.justificationsRoots;
    state.justificationsValidators = diff.justificationsValidators;
  }
  state.latestBlockHeader = BlockHeader.toViewDU({
    ...BlockHeader.deserialize(header),
    stateRoot: zero,
  });
  return { root: toHex(state.batchHashTreeRoot()), ssz: state.serialize() };
}
