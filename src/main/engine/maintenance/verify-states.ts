import { pagesInTurns } from "../../../shared/async/event-loop.js";
import { forEachAhead } from "../../../shared/async/promises.js";
import { ROOT_BYTES, type Root, readRoot } from "../../../shared/bytes.js";
import { present } from "../../../shared/errors.js";
import { pagesOf } from "../../../shared/lists.js";
import { merkle } from "../../../shared/merkle/batch-hasher.js";
import {
  extendFrontier,
  type Frontier,
  frontierOf,
  historyNode,
} from "../../../shared/merkle/incremental-root.js";
import { splitState } from "../../../shared/ssz/state-bytes.js";
import { type PostStateParts, packPostStates } from "../../../shared/tasks/check-roots.js";
import { hashInWorker, rebuildState } from "../chain/reads/rebuild-state.js";
import { hasSnapshot, nearestSnapshot } from "../chain/state-snapshots.js";
import type { BlockNode } from "../fork-choice/block-tree.js";
import { tables } from "../store/schema.js";
import { corruption, missingRow } from "../store/tables.js";
import { orphanRow, type VerifyContext } from "./stored-blocks.js";
import type { StoredHeaders } from "./verify-blocks.js";

/** A diff is small, but a long stall with a full registry can take it to some hundred kB. */
const BLOCKS_PER_PAGE = 256;
/** A worker hashes one page while the next is read. */
const PAGES_AHEAD = 2;

/** Gives each block's history frontier, parents first, and holds one for each open branch only. */
function walkFrontiers(
  nodes: readonly BlockNode[],
  first: Frontier,
): (node: BlockNode) => Frontier {
  /** By ordinal. The anchor's ordinal is 0, and it has no parent. */
  const lastChild = new Uint32Array(nodes.length);
  for (const { parent, ordinal } of nodes) if (parent) lastChild[parent.ordinal] = ordinal;
  const open = new Map<BlockNode, Frontier>();
  return (node) => {
    const parent = present(node.parent, "the parent");
    const before = parent.parent ? present(open.get(parent), "the parent's frontier") : first;
    const frontier = extendFrontier(before, parent.slot, parent.root, node.slot);
    if (lastChild[parent.ordinal] === node.ordinal) open.delete(parent);
    if (lastChild[node.ordinal]) open.set(node, frontier);
    return frontier;
  };
}

/** The root of each block's history, by number. With these at hand, the diffs can be checked in any order. */
async function historyRootsOf({ commit, blocks }: VerifyContext): Promise<Buffer> {
  const roots = Buffer.alloc(blocks.nodes.length * ROOT_BYTES);
  for (const { tree, blockCount, first } of blocks.trees) {
    const nodes = tree.nodes(blockCount);
    const { snapshot } = await nearestSnapshot(commit.reader, tree.anchor);
    const frontierAt = walkFrontiers(nodes, frontierOf(splitState(snapshot).historicalBlockHashes));
    for await (const page of pagesInTurns(nodes.slice(1), BLOCKS_PER_PAGE)) {
      const hashed = merkle.roots((batch) =>
        page.map((node) => historyNode(batch, frontierAt(node), node.slot)),
      );
      roots.set(hashed, (first + present(page[0], "a block").ordinal) * ROOT_BYTES);
    }
  }
  return roots;
}

/** Every block of a tree but its anchor has a diff that hashes to its state root. Returns how many there are. */
export async function verifyDiffs(context: VerifyContext, headers: StoredHeaders): Promise<number> {
  const { commit, blocks, pool, advance } = context;
  const historyRoots = await historyRootsOf(context);
  const seen = new Uint8Array(blocks.count);
  const partsOf = ([root, diff]: [Root, Buffer]): PostStateParts => {
    const number = blocks.numberOf(root) ?? -1;
    const node = blocks.nodes[number];
    if (!node?.parent) throw orphanRow(tables.diffs, root);
    if (readRoot(diff, 0) !== node.parent.root)
      throw corruption(tables.diffs, root, "its base is not the block's parent");
    const at = number * ROOT_BYTES;
    seen[number] = 1;
    return {
      header: headers.at(number),
      history: historyRoots.subarray(at, at + ROOT_BYTES),
      diff,
    };
  };
  await forEachAhead(commit.reader.scan(tables.diffs), PAGES_AHEAD, async (rows) => {
    for (const page of pagesOf(rows, BLOCKS_PER_PAGE)) {
      const wrong = await pool.run("checkRoots", packPostStates(page.map(partsOf)), "background");
      if (wrong)
        throw corruption(tables.diffs, present(page[wrong.index], "a row")[0], wrong.error.message);
    }
    advance(tables.diffs.name, rows.length);
  });
  const lost = blocks.findUnseen(seen, (_, number) => blocks.nodes[number]?.parent !== undefined);
  if (lost) throw missingRow(tables.diffs, lost.root);
  return blocks.nodes.length - blocks.trees.length;
}

/** Every block that is due a snapshot has one that gives its state root, and no other has. Returns how many there are. */
export async function verifySnapshots(context: VerifyContext): Promise<number> {
  const { commit, blocks, advance } = context;
  const due = blocks.nodes.filter(hasSnapshot);
  for await (const roots of commit.reader.scanKeys(tables.snapshots)) {
    for (const root of roots) {
      const node = commit.nodeWithState(root);
      if (!node || !hasSnapshot(node)) throw orphanRow(tables.snapshots, root);
    }
  }
  await forEachAhead(due, PAGES_AHEAD, async (node) => {
    await rebuildState(commit.reader, node, (task) =>
      hashInWorker(context, "rootOfState", task, "background"),
    );
    advance(tables.snapshots.name, 1);
  });
  return due.length;
}
