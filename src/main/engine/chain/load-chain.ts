import { ignore } from "../../../shared/async/promises.js";
import { type BlockRef, type Root, readRoot, rootsOf, ZERO_ROOT } from "../../../shared/bytes.js";
import { describeScheme } from "../../../shared/chain-parameters.js";
import { firstIntervalOf } from "../../../shared/clock.js";
import { present, VerityError } from "../../../shared/errors.js";
import { pagesOf } from "../../../shared/lists.js";
import { constantsOf } from "../../../shared/merkle/roots.js";
import { ATTESTATION_DATA } from "../../../shared/ssz/block-bytes.js";
import { schemeOfRegistry } from "../../../shared/ssz/registry.js";
import { readCheckpoints, splitDiff, splitState } from "../../../shared/ssz/state-bytes.js";
import { hashState, rootOfState } from "../../../shared/tasks/hash-state.js";
import { History } from "../../../shared/transition/history.js";
import { type PostState, readPostState } from "../../../shared/transition/post-state.js";
import { type BlockNode, BlockTree } from "../fork-choice/block-tree.js";
import { ForkChoice } from "../fork-choice/fork-choice.js";
import { Vote } from "../fork-choice/latest-votes.js";
import {
  type ExpectedChain,
  parametersOf,
  readMetadata,
} from "../store/format-and-chain-identity.js";
import { type Metadata, tables } from "../store/schema.js";
import { corruption, type TableReader } from "../store/tables.js";
import { type ChainInfo, chainInfoOf } from "./chain-info.js";
import { loadHistory } from "./history/load-history.js";
import type { StoredHistory } from "./history/stored-history.js";
import { readBlockRows, readProofs } from "./reads/block-rows.js";
import { rebuildState } from "./reads/rebuild-state.js";
import { nearestSnapshot } from "./state-snapshots.js";

/** A database's tables, found to agree with each other and brought into memory. */
export interface LoadedChain {
  readonly chainInfo: ChainInfo;
  readonly forkChoice: ForkChoice;
  readonly history: StoredHistory;
  readonly headState: PostState;
}

const LEAVES_PER_READ = 256;

const disagreement = (name: keyof Metadata, problem: string): VerityError =>
  corruption(tables.metadata, name, problem);

/**
 * Rows ascend by slot, so parents precede their children. The first row starts a tree, and so does each
 * with a zero parent. The last tree is that of fork choice.
 */
async function loadTrees(reader: TableReader): Promise<BlockTree[]> {
  const trees: BlockTree[] = [];
  let tree: BlockTree | undefined;
  let last: BlockNode | undefined;
  for await (const page of reader.scan(tables.parents)) {
    for (const [block, parentRoot] of page) {
      if (trees.length === 0 || parentRoot === ZERO_ROOT) {
        trees.push(new BlockTree(block));
        continue;
      }
      // The parent is usually the previous row, which saves a slow lookup in the tree.
      if (last?.root !== parentRoot) {
        tree = trees.findLast((each) => each.has(parentRoot));
        last = tree?.get(parentRoot);
      }
      if (!tree || !last || last.slot >= block.slot)
        throw corruption(tables.parents, block, `its parent, ${parentRoot}, has no row before it`);
      last = tree.add(block, last);
      if (tree.size === last.ordinal)
        throw corruption(tables.parents, block, "the block has a row at another slot");
    }
  }
  for (const { anchor } of trees) {
    if (await reader.get(tables.diffs, anchor.root))
      throw corruption(tables.parents, anchor, "it stands for an anchor, whose row is missing");
  }
  return trees;
}

async function loadChainInfo(
  reader: TableReader,
  anchor: BlockNode,
  metadata: Metadata,
): Promise<{ chainInfo: ChainInfo; anchorHistory: History }> {
  const { snapshot } = await nearestSnapshot(reader, anchor);
  const fields = splitState(snapshot);
  const constants = constantsOf(fields);
  await rebuildState(reader, anchor, (task) => rootOfState(constants, task));
  const chainInfo = chainInfoOf(constants, parametersOf(metadata));
  const anchorHistory = History.of(fields.historicalBlockHashes);
  const scheme = schemeOfRegistry(constants.validators);
  if (scheme !== chainInfo.parameters.scheme)
    throw disagreement("public_key_bytes", `the anchor has ${describeScheme(scheme)}`);
  if (anchorHistory.length !== anchor.slot)
    throw corruption(tables.parents, anchor, "the block is at another slot");
  if (chainInfo.identity.chainFingerprint !== metadata.chain_fingerprint) {
    throw disagreement(
      "chain_fingerprint",
      `the anchor belongs to ${chainInfo.identity.chainFingerprint}`,
    );
  }
  anchor.checkpoints = readCheckpoints(fields);
  return { chainInfo, anchorHistory };
}

/** Any leaf may become the head, and none may justify more than the node has recorded. */
async function loadLeaves(
  reader: TableReader,
  tree: BlockTree,
  justified: BlockRef,
): Promise<void> {
  const leaves = tree.nodes().filter((node) => node.parent && !node.largestChild);
  for (const page of pagesOf(leaves, LEAVES_PER_READ)) {
    const diffs = await reader.requireMany(tables.diffs, rootsOf(page));
    page.forEach((leaf, at) => {
      leaf.checkpoints = readCheckpoints(splitDiff(present(diffs[at], "a diff")));
      if (leaf.checkpoints.justified.slot <= justified.slot) return;
      throw disagreement(
        "latest_justified",
        `${tables.diffs.name}[${leaf.root}] justifies a higher slot`,
      );
    });
  }
}

async function loadVotes(
  reader: TableReader,
  forkChoice: ForkChoice,
  stage: "known" | "pending",
): Promise<void> {
  const table = stage === "known" ? tables.knownVotes : tables.pendingVotes;
  const distinct = new Map<string, Vote>();
  const votes = new Array<Vote | undefined>(forkChoice.validatorCount).fill(undefined);
  for (const [validator, data] of await reader.all(table)) {
    if (validator >= forkChoice.validatorCount)
      throw corruption(table, validator, "no such validator");
    const head = forkChoice.tree.get(readRoot(data, ATTESTATION_DATA.head));
    if (!head)
      throw corruption(table, validator, `the vote's head is not in ${tables.parents.name}`);
    const text = data.toString("latin1");
    const vote = distinct.get(text) ?? new Vote(data, head);
    distinct.set(text, vote);
    votes[validator] = vote;
  }
  forkChoice[stage].castEach(votes);
  forkChoice[stage].takeChanges(ignore);
}

function restoreForkChoice(
  tree: BlockTree,
  validatorCount: number,
  metadata: Metadata,
): ForkChoice {
  const stored = (name: keyof Metadata, root: Root, slot?: number): BlockNode => {
    const node = tree.get(root);
    if (!node) throw disagreement(name, `${root} is not in ${tables.parents.name}`);
    if (slot !== undefined && slot !== node.slot)
      throw disagreement(name, `its block is at slot ${node.slot}`);
    return node;
  };
  const { latest_justified: justified, latest_finalized: finalized } = metadata;
  if (metadata.last_processed_interval < firstIntervalOf(tree.anchor.slot))
    throw disagreement("last_processed_interval", "it lies before the anchor");
  return new ForkChoice(tree, validatorCount, {
    head: stored("head", metadata.head),
    justified: stored("latest_justified", justified.root, justified.slot),
    finalized: stored("latest_finalized", finalized.root, finalized.slot),
    // Once interval 4 has emptied the pending votes, the safe target cannot be recomputed.
    safeTarget: stored("safe_target", metadata.safe_target),
    interval: metadata.last_processed_interval,
  });
}

/** Recomputes the head under the `restrictHead` that was in force when it was stored. */
function checkHead(forkChoice: ForkChoice, { head_start: start }: Metadata): void {
  const { head, finalized } = forkChoice;
  forkChoice.headRestriction = [start];
  forkChoice.updateHead();
  forkChoice.headRestriction = [];
  if ((forkChoice.headStart?.root ?? ZERO_ROOT) !== start)
    throw disagreement("head_start", `the walk to the head cannot have started at ${start}`);
  if (forkChoice.head !== head)
    throw disagreement(
      "head",
      `the votes and the justified checkpoint give ${forkChoice.head.root}`,
    );
  if (forkChoice.finalized !== finalized)
    throw disagreement("latest_finalized", `the head's state gives ${forkChoice.finalized.root}`);
}

/** Validates a database and rebuilds what is kept in memory. It only reads. */
export async function loadChain(
  reader: TableReader,
  expected?: ExpectedChain,
): Promise<LoadedChain> {
  const metadata = await readMetadata(reader, expected);
  const olderTrees = await loadTrees(reader);
  const tree = olderTrees.pop();
  if (!tree)
    throw new VerityError(
      "DATABASE_CORRUPT",
      `${tables.parents.name}: the anchor's row is missing`,
    );
  const { chainInfo, anchorHistory } = await loadChainInfo(reader, tree.anchor, metadata);
  const forkChoice = restoreForkChoice(tree, chainInfo.validatorCount, metadata);
  const { head } = forkChoice;
  const { bytes, frontier } = await rebuildState(reader, head, (task) =>
    hashState(chainInfo.constants, task),
  );
  await loadLeaves(reader, tree, forkChoice.justified);
  await loadVotes(reader, forkChoice, "known");
  await loadVotes(reader, forkChoice, "pending");
  checkHead(forkChoice, metadata);
  forkChoice.peerReports = metadata.peer_reports;

  const history = await loadHistory({
    reader,
    forkChoice,
    chainInfo,
    metadata,
    anchorHistory,
    olderTrees,
  });
  // Tables are flushed separately, so lost log records show first as missing rows of the newest
  // block.
  if (head.parent) await readBlockRows(reader, [head]);
  await readProofs(reader, [head], history);
  return {
    chainInfo,
    forkChoice,
    history,
    headState: readPostState(splitState(bytes), head.root, frontier),
  };
}
